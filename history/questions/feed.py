"""The question of what is new in the journal."""

from typing import Annotated

from history.answers.feed import Feed
from history.questions.common import ListQuery, Query, Question, about

NOW = "now"

After = Annotated[
    str | None, about(f"An entry's cursor, or `{NOW}` for the journal's end. By default its start.")
]


class JournalQuery(ListQuery, kw_only=True, frozen=True):
    after: After = None


class StreamQuery(Query, kw_only=True, frozen=True):
    after: After = None


JOURNAL = Question(
    "readJournal",
    "/journal",
    "The journal in order of commit; /journal/stream has it as server-sent events",
    JournalQuery,
    Feed,
)
JOURNAL_STREAM = Question(
    "streamJournal", "/journal/stream", "The journal as server-sent events", StreamQuery, Feed
)

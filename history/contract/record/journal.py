"""The journal as other programs read it. This envelope is stable, whatever the stored form."""

from datetime import datetime
from typing import Annotated

from history.contract.question import ListQuery, Query, Question, about
from history.contract.wire import ConditionSummary, Page, Wire

NOW = "now"

After = Annotated[
    str | None, about(f"An entry's cursor, or `{NOW}` for the journal's end. By default its start.")
]


class JournalQuery(ListQuery, kw_only=True, frozen=True):
    after: After = None


class StreamQuery(Query, kw_only=True, frozen=True):
    after: After = None


class Subject(Wire):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class FeedEntry(Wire, kw_only=True, omit_defaults=True):
    """`type` is `added`, `modified` or `deleted` for a state of an object; `event`; `action` (a write in an
    audit log); `absent` (a list no longer had it); `present` (a list had it); `coverage`; `missed` (a
    namespace could not be watched); `filter` (only some were recorded);
    `pruning`; or `hidden` (not yours to see).
    `source` is `watch`, `list`, `dump`, `log`, `audit` or `self`."""

    # Pass it as `after` to go on from this entry.
    cursor: str = ""
    cluster: str
    seq: int
    link: str
    observed_at: datetime
    source: str
    type: str
    object: Subject | None = None
    resource_version: str = ""
    labels: dict[str, str] = {}
    conditions: list[ConditionSummary] = []
    reason: str = ""
    message: str = ""
    count: int | None = None
    actor: str = ""
    # For `coverage`, `missed` and `filter`: the kinds, the time, and the namespace if it is about only one.
    # For `pruning`, `until` is how far it reached.
    kinds: list[str] = []
    namespace: str = ""
    since: datetime | None = None
    until: datetime | None = None


class Feed(Page[FeedEntry]):
    # Where to go on from later. Unlike `nextCursor`, it is there even when no more entries are.
    last_cursor: str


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

"""The journal as other programs read it. This envelope is stable, whatever the stored form."""

from datetime import datetime

from history.answers.common import Page, Wire
from history.answers.lives import ConditionSummary


class Subject(Wire):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class FeedEntry(Wire, kw_only=True, omit_defaults=True):
    """`type` is `added`, `modified` or `deleted` for a state of an object; `event`; `action` (a write in an
    audit log); `absent` (a list no longer had it); `coverage`; `pruning`; or `hidden` (not yours to see).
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
    # For `coverage`, the kinds and the time covered. For `pruning`, `until` is how far it reached.
    kinds: list[str] = []
    since: datetime | None = None
    until: datetime | None = None


class Feed(Page[FeedEntry]):
    # Where to go on from later. Unlike `nextCursor`, it is there even when no more entries are.
    last_cursor: str

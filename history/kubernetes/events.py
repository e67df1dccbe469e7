"""An Event, as it is kept."""

from datetime import datetime

from msgspec.structs import replace

from history.kubernetes.objects import Instant, Kept, Ref
from history.times import credible


class Event(Kept, tag="event", tag_field="shape"):
    """An Event from either API, or a line of Kueue's log that stands for one."""

    uid: str
    regarding: Ref
    first_at: Instant
    name: str = ""
    resource_version: str = ""
    type: str = "Normal"
    reason: str = ""
    message: str = ""
    reporter: str = ""
    host: str = ""
    related: Ref | None = None
    repeated_at: Instant | None = None
    count: int = 1
    # The newer recorder counts repeats whose text may differ, and keeps only the first text.
    series: bool = False

    @property
    def last_at(self) -> datetime:
        return self.repeated_at or self.first_at

    def credible_at(self, observed_at: datetime) -> "Event":
        """With the time of its observation in place of any that no working clock can have given."""
        first, last = credible(self.first_at, observed_at), credible(self.last_at, observed_at)
        if (first, last) == (self.first_at, self.last_at):
            return self
        return replace(self, first_at=first, repeated_at=self.repeated_at and last)

"""What comes out of an envelope."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from history.times import EPOCH

Fields = dict[str, Any]


class Content(NamedTuple):
    # A record, or a line of a log.
    value: Any
    # When the shipper read it, if the envelope says.
    shipped_at: datetime | None = None


def since_epoch(nanoseconds: int | str) -> datetime:
    return EPOCH + timedelta(microseconds=int(nanoseconds) // 1000)

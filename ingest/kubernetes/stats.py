"""What a watcher counts about itself."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Stats:
    leader: bool = False
    batches: int = 0
    batch_seconds: float = 0
    changes_recorded: int = 0
    # Objects that could not be read or stored.
    malformed_objects: int = 0
    relists: int = 0
    # Changes in hand that are not yet committed.
    buffered: int = 0
    # By kind and reason. The reason is an HTTP status, `unreachable` or `database`.
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)

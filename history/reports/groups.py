"""The keys by which a report's rows are grouped."""

from collections.abc import Sequence
from typing import Any

# A LocalQueue's name, or a Workload's, means nothing without these.
_COLUMNS = {
    "localQueue": ("namespace", "localQueue"),
    "workload": ("namespace", "workload", "workloadUid", "ownerKind", "ownerName"),
    "resource": (),
}


def columns_of(groups: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(column for group in groups for column in _COLUMNS.get(group, (group,))))


def in_order(key: Sequence[Any]) -> list[tuple[bool, Any]]:
    """Sorts groups, with missing values last."""
    return [(value is None, value or "") for value in key]

"""Drops watch events that changed nothing we keep, such as heartbeats and queue counters."""

from math import log

import msgspec
from msgspec.structs import replace

from history.kubernetes.objects import USAGE_STEP, Config, FairSharing, State
from history.kubernetes.quantities import parse_quantities

_encode = msgspec.json.Encoder().encode
# At about 100 bytes each. Forgetting an object only stores one state that was not needed.
_REMEMBERED = 250_000


class UnchangedFilter:
    """Serves one unbroken stream. Against anything else, a skipped state could be a real change."""

    def __init__(self) -> None:
        self._contents: dict[int, int] = {}

    def repeats(self, state: State, *, deleted: bool) -> bool:
        metadata = state.metadata
        key = hash(metadata.uid)
        if deleted:
            self._contents.pop(key, None)
            return False
        version, metadata.resource_version = metadata.resource_version, ""
        if isinstance(state, Config) and state.fair_sharing:
            content = hash((_encode(replace(state, fair_sharing=None)), _roughly(state.fair_sharing)))
        else:
            content = hash(_encode(state))
        metadata.resource_version = version
        if self._contents.get(key) == content:
            return True
        if len(self._contents) >= _REMEMBERED:
            self._contents.clear()
        self._contents[key] = content
        return False


def _roughly(reported: FairSharing) -> frozenset[tuple[str, int]]:
    """A share changes with every admission, and is kept only with another change. Usage is kept in steps."""
    usage = reported.admission_fair_sharing_status
    consumed = parse_quantities(usage.consumed_resources) if usage else {}
    return frozenset(
        (resource, int(log(amount, USAGE_STEP))) for resource, amount in consumed.items() if amount >= 0.001
    )

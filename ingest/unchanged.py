"""Drops watch events that changed nothing we keep, such as heartbeats and queue counters."""

import msgspec

from history.kubernetes.objects import State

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
        content = hash(_encode(state))
        metadata.resource_version = version
        if self._contents.get(key) == content:
            return True
        if len(self._contents) >= _REMEMBERED:
            self._contents.clear()
        self._contents[key] = content
        return False

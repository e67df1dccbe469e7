"""What differs between two specs."""

from collections.abc import Iterator
from typing import Any

import msgspec

from history.contract.objects.changes import FieldChange

_LONGEST_VALUE = 120


def differences(before: Any, after: Any, path: str = "") -> Iterator[FieldChange]:
    """Entries of a list go by their names where they have them, as in flavors[a100]."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            step = f"[{key}]" if not key.isidentifier() else f".{key}" if path else key
            yield from differences(before.get(key), after.get(key), path + step)
    elif (old := _entries(before)) and (new := _entries(after)):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), f"{path}[{key}]")
        # The order of flavors is the order in which Kueue tries them.
        if [key for key in old if key in new] != [key for key in new if key in old]:
            yield FieldChange(path, list(old), list(new))
    else:
        yield FieldChange(path, before, after)


def _entries(value: Any) -> dict[str, Any]:
    """A list of objects by name or else by position. Anything else gives none."""
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        return {}
    named = {each["name"]: each for each in value if isinstance(each.get("name"), str)}
    return named if len(named) == len(value) else {str(place): each for place, each in enumerate(value)}


def describe_change(change: FieldChange) -> str:
    return f"{change.path}: {_value(change.before)} -> {_value(change.after)}"


def _value(value: object) -> str:
    if value is None:
        return "(unset)"
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."

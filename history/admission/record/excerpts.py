"""Picks from a life's entries, without decoding them, the few that a sweep of some window needs."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

import msgspec
from msgspec import Raw

from history.kubernetes.messages.pending import parse_victim_count
from history.kubernetes.objects import Instant, Kept


class _Metadata(Kept):
    resource_version: str = ""


class _Status(Kept):
    admission: Raw = Raw()
    conditions: Raw = Raw()


class _Object(Kept):
    shape: str
    metadata: _Metadata | None = None
    status: _Status | None = None


class _Outline(Kept):
    """A part of an Observation."""

    source: str
    observed_at: Instant
    object: _Object
    type: str = "MODIFIED"
    epoch: int = 0


_decode = msgspec.json.Decoder(_Outline).decode
_EVENT = b'"object":{"shape":"event"'


class Excerpts:
    """Of one Workload's entries, given in any order."""

    def __init__(self, entries: Sequence[bytes]) -> None:
        # No Event bears on a sweep.
        self._entries = [each for each in entries if each.find(_EVENT, 0, 100) < 0]
        self._versions = _in_order(self._entries)
        # The indexes for which `_sticking_from` found no earlier version.
        self._unstuck: set[int] = set()

    def around(self, since: datetime, until: datetime) -> list[bytes]:
        """From `since` to `until`, these entries give the same updates as all of them."""
        versions = self._versions
        if not versions:
            return self._entries
        first, last = (
            bisect_right(versions, each, key=lambda version: version[0].observed_at)
            for each in (since, until)
        )
        first = self._sticking_from(max(first - 1, 0))
        # A version from a list tells of the time before it, and so does the very first.
        if last < len(versions) and (last == 0 or not _is_watched(versions[last][0])):
            last += 1
        if not all(_is_watched(outline) for outline, _ in versions[first + 1 : last]):
            first = max(first - 1, 0)
        return [entry for _, entry in versions[first:last]]

    def _sticking_from(self, index: int) -> int:
        """The index, or that of an earlier version which shows that the Workload had begun to preempt."""
        for earlier in range(index, -1, -1):
            if earlier in self._unstuck:
                break
            status = self._versions[earlier][0].object.status
            if status and len(status.admission):
                break
            if status and parse_victim_count(str(status.conditions, "utf-8")):
                return max(earlier - 1, 0)
        self._unstuck.update(range(earlier, index + 1))
        return index


def _is_watched(outline: _Outline) -> bool:
    return outline.source == "watch" and outline.type != "ADDED"


def _in_order(entries: Sequence[bytes]) -> list[tuple[_Outline, bytes]]:
    """Empty unless the life is plain: one epoch, no absence, and each version seen once and in its turn."""
    try:
        outlines = list(map(_decode, entries))
    except ValueError:
        return []
    keyed = []
    for outline, entry in zip(outlines, entries, strict=True):
        seen = outline.object
        if seen.shape in ("action", "presence"):
            continue
        version = seen.metadata.resource_version if seen.metadata else ""
        if seen.shape != "workload" or not (version.isascii() and version.isdigit() and len(version) < 19):
            return []
        keyed.append(((int(version), outline.type == "DELETED"), outline, entry))
    keyed.sort(key=lambda each: each[0])
    for (key, outline, _), (next_key, following, _) in pairwise(keyed):
        if key[1] or key == next_key or outline.epoch != following.epoch:
            return []
        if outline.observed_at > following.observed_at:
            return []
    return [(outline, entry) for _, outline, entry in keyed]

"""The hash chain over a cluster's journal, and the check of it.

An entry's digest is its time of observation followed by the SHA-256 of its JSON. Its link is the SHA-256
of the link before it and its digest. With the time in the digest, an entry that `prune` or `export` left
out still shows when it was made, so neither can be used to hide an entry from a time that they kept.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

import msgspec

from history.errors import HistoryError
from history.journal.observations import Observation, Pruning
from history.times import EPOCH, TICK

DIGEST_SIZE = 40
LINK_SIZE = 32
_TIME_SIZE = 8

_decode = msgspec.json.Decoder(Observation).decode


class Head(NamedTuple):
    seq: int
    link: bytes


class FullEntry(NamedTuple):
    """An entry that is there in full. A sealed one has only the start of its link."""

    seq: int
    link: bytes
    text: bytes


class LeftOut(NamedTuple):
    """Consecutive entries of which only the digests are there."""

    seq: int
    digests: bytes
    # The entry that records their pruning. None if an export left them out.
    pruned_by: int | None

    @property
    def size(self) -> int:
        return len(self.digests) // DIGEST_SIZE


class TamperingError(HistoryError):
    """`kind` is `altered`, `missing`, `inserted`, `rewritten`, `shortened`, `signature` or `projection`."""

    exit_code = 3

    def __init__(self, kind: str, seq: int | None, detail: str) -> None:
        super().__init__(detail)
        self.kind, self.seq = kind, seq


def _ticks(moment: datetime) -> int:
    return (moment - EPOCH) // TICK


def digest(observed_at: datetime, text: bytes) -> bytes:
    return _ticks(observed_at).to_bytes(_TIME_SIZE, signed=True) + sha256(text).digest()


def first_link(cluster: str) -> bytes:
    return sha256(f"kueue-history journal of {cluster}".encode()).digest()


def next_link(link: bytes, entry_digest: bytes) -> bytes:
    return sha256(link + entry_digest).digest()


class Positions:
    """Sums up which entries one pruning removed, so that no other entry can pass for pruned."""

    def __init__(self) -> None:
        self._hash = sha256()
        self.count = 0

    def add(self, run: LeftOut) -> None:
        self._hash.update(f"{run.seq}+{run.size} ".encode())
        self.count += run.size

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()


@dataclass
class _Pruned:
    """What is claimed for a pruning whose own entry is still to come."""

    first_seq: int
    positions: Positions = field(default_factory=Positions)
    # The time and the position of its newest entry.
    newest: tuple[int, int] = (-(2**63), 0)


class ChainCheck:
    """Follows a chain from its start, and raises `TamperingError` at the first thing wrong."""

    def __init__(
        self,
        cluster: str,
        checkpoints: Sequence[Head] = (),
        window: tuple[datetime, datetime] | None = None,
        stored_links: Iterable[Head] = (),
    ) -> None:
        """No entry of an export's `window` may be left out, unless it was pruned.

        `stored_links` are the whole links that are kept beside the entries, in order.
        """
        self._stored_links = iter(stored_links)
        self._stored_link = next(self._stored_links, None)
        self.head = Head(0, first_link(cluster))
        self.held = 0
        self.prunings: list[tuple[datetime, Pruning]] = []
        self._earlier_link = self.head.link
        self._checkpoints = sorted(checkpoints, reverse=True)
        self._window = range(_ticks(window[0]), _ticks(window[1]) + 1) if window else range(0)
        self._pruned: dict[int, _Pruned] = {}
        self._pass_checkpoints()

    def follow(self, parts: Iterator[FullEntry | LeftOut]) -> Iterator[Observation]:
        """Yields each entry that is there, once its link holds."""
        for part in parts:
            expected = self.head.seq + 1
            if part.seq < expected:
                raise TamperingError("inserted", part.seq, f"entry {part.seq} was inserted: it has no place")
            if part.seq > expected:
                raise _missing(expected, part.seq - 1)
            if isinstance(part, LeftOut):
                self._skip(part)
            else:
                yield self._take(part, lambda: next(parts, None))

    def finish(self, head: Head) -> None:
        """`head` is where the journal or the export says that it ends."""
        if self.head.seq < head.seq:
            raise _missing(self.head.seq + 1, head.seq)
        if self.head.seq > head.seq:
            raise TamperingError(
                "inserted", head.seq + 1, f"entry {head.seq + 1} was inserted after the head"
            )
        if self.head.link != head.link:
            raise TamperingError("altered", head.seq, f"entry {head.seq}, the last, or the head was altered")
        for pruned in self._pruned.values():
            raise _never_pruned(pruned.first_seq)
        if self._checkpoints:
            detail = f"the chain ends at entry {head.seq}, but a checkpoint saw {self._checkpoints[0].seq}"
            raise TamperingError("shortened", head.seq + 1, detail)

    def _take(self, entry: FullEntry, following: Callable[[], FullEntry | LeftOut | None]) -> Observation:
        observation = _read(entry)
        if observation is None:
            raise TamperingError("altered", entry.seq, f"entry {entry.seq} was altered: it cannot be read")
        link = next_link(self.head.link, digest(observation.observed_at, entry.text))
        if not link.startswith(entry.link):
            raise self._broken_link(entry, following())
        self._advance(link)
        self.held += 1
        if isinstance(observation.object, Pruning):
            self._settle(entry.seq, observation.object)
            self.prunings.append((observation.observed_at, observation.object))
        return observation

    def _broken_link(self, entry: FullEntry, following: FullEntry | LeftOut | None) -> TamperingError:
        """Someone who inserts an entry has to renumber the rest, but their links still skip it."""
        for seq, link, after in (
            (entry.seq - 1, self._earlier_link, entry),
            (entry.seq, self.head.link, following),
        ):
            if isinstance(after, FullEntry) and _follows(after, link):
                return TamperingError("inserted", seq, f"entry {seq} was inserted: the chain skips it")
        detail = f"entry {entry.seq} was altered, or what stood just before it: its link does not match"
        return TamperingError("altered", entry.seq, detail)

    def _skip(self, run: LeftOut) -> None:
        if not run.digests or len(run.digests) % DIGEST_SIZE:
            raise TamperingError("altered", run.seq, f"the digests from entry {run.seq} on were altered")
        pruned = None if run.pruned_by is None else self._pruned.setdefault(run.pruned_by, _Pruned(run.seq))
        if pruned:
            pruned.positions.add(run)
        for start in range(0, len(run.digests), DIGEST_SIZE):
            one = run.digests[start : start + DIGEST_SIZE]
            self._advance(next_link(self.head.link, one))
            ticks, seq = int.from_bytes(one[:_TIME_SIZE], signed=True), self.head.seq
            if pruned:
                pruned.newest = max(pruned.newest, (ticks, seq))
            elif ticks in self._window:
                raise TamperingError("missing", seq, f"entry {seq} is in the window, but was left out")

    def _settle(self, seq: int, pruning: Pruning) -> None:
        pruned = self._pruned.pop(seq, _Pruned(seq))
        if pruned.newest[0] >= _ticks(pruning.before):
            raise _never_pruned(pruned.newest[1])
        if pruned.positions.digest != pruning.positions_digest:
            detail = (
                f"{pruned.positions.count} entries from {pruned.first_seq} on pass for pruned, "
                f"and are not the {pruning.entries} that the pruning at entry {seq} removed"
            )
            raise TamperingError("missing", pruned.first_seq, detail)

    def _advance(self, link: bytes) -> None:
        self._earlier_link, self.head = self.head.link, Head(self.head.seq + 1, link)
        if self._stored_link and self._stored_link.seq <= self.head.seq:
            if self._stored_link != self.head:
                detail = (
                    f"entry {self.head.seq} was altered, or one not long before it: its link does not match"
                )
                raise TamperingError("altered", self.head.seq, detail)
            self._stored_link = next(self._stored_links, None)
        if self._checkpoints:
            self._pass_checkpoints()

    def _pass_checkpoints(self) -> None:
        while self._checkpoints and self._checkpoints[-1].seq == self.head.seq:
            if self._checkpoints.pop().link != self.head.link:
                detail = f"the chain was rewritten: at entry {self.head.seq} it is not what a checkpoint saw"
                raise TamperingError("rewritten", self.head.seq, detail)


def _read(entry: FullEntry) -> Observation | None:
    try:
        return _decode(entry.text)
    except (ValueError, RecursionError):
        return None


def _follows(entry: FullEntry, link: bytes) -> bool:
    observation = _read(entry)
    if observation is None:
        return False
    return next_link(link, digest(observation.observed_at, entry.text)).startswith(entry.link)


def _missing(first: int, last: int) -> TamperingError:
    which = f"entry {first} is" if first == last else f"entries {first} to {last} are"
    return TamperingError("missing", first, f"{which} missing")


def _never_pruned(seq: int) -> TamperingError:
    return TamperingError(
        "missing", seq, f"entry {seq} is missing: it passes for pruned, and no pruning took it"
    )

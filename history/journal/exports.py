"""The form of an export: JSON lines that hold a whole chain, with digests for the entries left out."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Raw

from history.errors import HistoryError
from history.journal.chain import ChainCheck, FullEntry, Head, LeftOut, TamperingError
from history.journal.checkpoints import Anchor, Link, Seq, check_not_cut_short
from history.journal.observations import Observation, Pruning, Span, subject_of
from history.kubernetes.objects import Instant, Kept

_encode = msgspec.json.Encoder().encode


class Header(Kept):
    """The first line."""

    kueue_history_export: Literal[1]
    cluster: str
    head_seq: Seq
    head_link: Link
    since: Instant | None = None
    until: Instant | None = None
    pruned_before: Instant | None = None
    # Release 0.1 did not write it.
    exported_at: Instant | None = None
    # It holds only what `is_for` this namespace.
    namespace: str | None = None


class _Line(Kept):
    seq: Seq
    link: Link | None = None
    entry: Raw = Raw()
    digests: bytes = b""
    pruned_by: Seq | None = None
    # How many of these entries are the namespace's own, but name another tenant's object.
    withheld: Seq = 0


def is_for(observation: Observation, namespace: str) -> bool:
    """Whether a namespace's export holds it. Prunings and most spans are no tenant's, and each needs them."""
    seen, about = observation.object, subject_of(observation)
    return (
        isinstance(seen, Pruning)
        or (isinstance(seen, Span) and seen.namespace in ("", namespace) and not seen.namespace_filter)
        or about.namespace == namespace
        or (about.kind, about.name) == ("Namespace", namespace)
    )


def write_header(header: Header) -> bytes:
    return _encode(header) + b"\n"


def write_part(part: FullEntry | LeftOut, withheld: int = 0) -> bytes:
    if isinstance(part, FullEntry):
        return b'{"seq":%d,"link":"%s","entry":%s}\n' % (part.seq, part.link.hex().encode(), part.text)
    return _encode(_Line(part.seq, digests=part.digests, pruned_by=part.pruned_by, withheld=withheld)) + b"\n"


class Export:
    """An export being read. Its observations can be trusted only once all of them have been read."""

    def __init__(self, lines: Iterable[bytes], anchors: Sequence[Anchor] = ()) -> None:
        self._lines = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        try:
            self.header = msgspec.json.decode(next(self._lines, (0, b""))[1], type=Header)
        except (ValueError, RecursionError):
            raise HistoryError(
                "this is not a file that this release of `kueue-history export` writes"
            ) from None
        cluster, since, until = self.header.cluster, self.header.since, self.header.until
        window = since or datetime.min.replace(tzinfo=UTC), until or datetime.max.replace(tzinfo=UTC)
        self.anchors = [each for each in anchors if each.cluster == cluster]
        within = [each.head for each in self.anchors if each.head.seq <= self.header.head_seq]
        self.check = ChainCheck(cluster, within, None if self.header.namespace else window)
        self.withheld = 0

    def observations(self) -> Iterator[Observation]:
        namespace = self.header.namespace
        for observation in self.check.follow(self._parts()):
            # Or else a whole export could be relabelled, to excuse the entries that were cut from it.
            if namespace and not is_for(observation, namespace):
                seq = self.check.head.seq
                raise TamperingError(
                    "altered", seq, f"entry {seq} is not of namespace {namespace}, as the header says"
                )
            yield observation
        self.check.finish(Head(self.header.head_seq, bytes.fromhex(self.header.head_link)))
        check_not_cut_short(self.anchors, self.header.head_seq, self.header.exported_at)

    def _parts(self) -> Iterator[FullEntry | LeftOut]:
        decode = msgspec.json.Decoder(_Line).decode
        for number, text in self._lines:
            try:
                line = decode(text)
            except (ValueError, RecursionError):
                detail = f"line {number} was altered: it cannot be read"
                raise TamperingError("altered", self.check.head.seq + 1, detail) from None
            if line.link:
                yield FullEntry(line.seq, bytes.fromhex(line.link), bytes(line.entry))
            else:
                self.withheld += line.withheld
                yield LeftOut(line.seq, line.digests, line.pruned_by)

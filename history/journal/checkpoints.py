"""A checkpoint: the heads of the chains at one moment, for an auditor to keep."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from history.contract.wire import Wire
from history.journal.chain import Head, TamperingError
from history.kubernetes.objects import Instant

if TYPE_CHECKING:
    from history.journal.signatures import PublicKey, SigningKey

Seq = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Link = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]


class ClusterHead(Wire):
    cluster: str
    seq: Seq
    link: Link


class Checkpoint(Wire, omit_defaults=True):
    kueue_history_checkpoint: Literal[1]
    taken_at: Instant
    clusters: list[ClusterHead]
    # Ed25519, over `signed_text`.
    signature: bytes = b""

    @property
    def signed_text(self) -> bytes:
        """With a prefix, so that nothing else that the key has signed can pass for a checkpoint."""
        return b"kueue-history checkpoint\n" + msgspec.json.encode(replace(self, signature=b""))


class SignatureError(TamperingError):
    def __init__(self, checkpoint: Checkpoint, fault: str) -> None:
        taken_at = checkpoint.taken_at.isoformat(timespec="seconds")
        super().__init__("signature", None, f"the checkpoint of {taken_at} {fault}")
        self.clusters = [each.cluster for each in checkpoint.clusters]


class Anchor(NamedTuple):
    """What one checkpoint saw of one cluster."""

    cluster: str
    head: Head
    taken_at: datetime


def write_checkpoint(heads: Mapping[str, Head], now: datetime, key: "SigningKey | None" = None) -> bytes:
    """One line, so that checkpoints can be appended to one file."""
    clusters = [ClusterHead(cluster, head.seq, head.link.hex()) for cluster, head in heads.items()]
    checkpoint = Checkpoint(1, now, clusters)
    if key:
        checkpoint.signature = key.sign(checkpoint.signed_text)
    return msgspec.json.encode(checkpoint) + b"\n"


def read_checkpoints(text: str, keys: "Sequence[PublicKey]" = ()) -> list[Anchor]:
    """Any number of them, on a line each or spread over several. Raises ValueError for anything else.

    With `keys`, it raises `SignatureError` unless one of them signed each.
    """
    checkpoints = msgspec.json.Decoder(Checkpoint).decode_lines(text)
    if not checkpoints:
        raise ValueError("it is empty")
    for one in checkpoints if keys else ():
        if not one.signature:
            raise SignatureError(one, "is not signed")
        if not any(key.made(one.signature, one.signed_text) for key in keys):
            raise SignatureError(one, "was altered, or signed with another key")
    return [
        Anchor(each.cluster, Head(each.seq, bytes.fromhex(each.link)), checkpoint.taken_at)
        for checkpoint in checkpoints
        for each in checkpoint.clusters
    ]


def check_not_cut_short(anchors: Sequence[Anchor], length: int, exported_at: datetime | None) -> None:
    """A chain grows on after an export, so only a checkpoint from before the export can show it too short.

    The export's own date is only a claim. It is also no older than a checkpoint that saw less than it holds.
    """
    moments = [each.taken_at for each in anchors if each.head.seq < length]
    made_at = max([*moments, exported_at] if exported_at else moments, default=None)
    for each in anchors:
        if made_at and each.head.seq > length and each.taken_at < made_at:
            detail = (
                f"the export ends at entry {length}, but a checkpoint from before it was made "
                f"({each.taken_at.isoformat(timespec='seconds')}) saw {each.head.seq}"
            )
            raise TamperingError("shortened", length + 1, detail)

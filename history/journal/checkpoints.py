"""A checkpoint: the heads of the chains at one moment, for an auditor to keep."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from history.contract.wire import Wire
from history.journal.chain import Head

Seq = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Link = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]


class ClusterHead(Wire):
    cluster: str
    seq: Seq
    link: Link

    @property
    def head(self) -> Head:
        return Head(self.seq, bytes.fromhex(self.link))


class Checkpoint(Wire):
    kueue_history_checkpoint: Literal[1]
    taken_at: datetime
    clusters: list[ClusterHead]


def write_checkpoint(heads: Mapping[str, Head], now: datetime) -> bytes:
    """One line, so that checkpoints can be appended to one file."""
    clusters = [ClusterHead(cluster, head.seq, head.link.hex()) for cluster, head in heads.items()]
    return msgspec.json.encode(Checkpoint(1, now, clusters)) + b"\n"


def read_checkpoints(text: str) -> list[ClusterHead]:
    """Any number of them, on a line each or spread over several. Raises ValueError for anything else."""
    checkpoints = msgspec.json.Decoder(Checkpoint).decode_lines(text)
    if not checkpoints:
        raise ValueError("it is empty")
    return [head for checkpoint in checkpoints for head in checkpoint.clusters]

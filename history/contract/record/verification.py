"""What `verify` found."""

from datetime import datetime

from history.contract.wire import Wire


class Tampering(Wire):
    """`kind` is `altered`, `missing`, `inserted`, `rewritten`, `shortened`, `projection` or `signature`."""

    kind: str
    seq: int | None
    detail: str


class PruningSummary(Wire):
    at: datetime
    before: datetime
    entries: int


class CheckpointSummary(Wire):
    taken_at: datetime
    seq: int


class ClusterVerification(Wire, kw_only=True):
    """The fields after `finding` are filled only if there is none."""

    cluster: str
    finding: Tampering | None = None
    # Entries that are there in full, and the length of the chain.
    entries: int = 0
    seq: int = 0
    link: str = ""
    checkpoints: int = 0
    projections_checked: bool = False
    prunings: list[PruningSummary] = []
    # Those that the chain passes through, which `checkpoints` counts. They vouch up to `anchored_seq`.
    checkpoints_checked: list[CheckpointSummary] = []
    anchored_seq: int = 0
    # Those that saw more than an export holds. They neither vouch for it nor accuse it.
    checkpoints_beyond_end: list[CheckpointSummary] = []
    # An export's own word, which no hash covers.
    exported_at: datetime | None = None
    signatures_checked: bool = False
    # Of an export for one namespace, and by its own word how many of that namespace's entries it leaves out.
    namespace: str | None = None
    withheld: int = 0


class Verification(Wire):
    intact: bool
    clusters: list[ClusterVerification]

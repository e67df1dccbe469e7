"""What the check of a chain found, and which checkpoints vouch for it."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from history.contract.record.verification import (
    CheckpointSummary,
    ClusterVerification,
    PruningSummary,
    Tampering,
)
from history.errors import HistoryError
from history.journal.chain import ChainCheck, TamperingError
from history.journal.checkpoints import Anchor
from history.journal.exports import Export


def verify_export(
    lines: Iterator[bytes], anchors: list[Anchor], *, must_be_anchored: bool
) -> ClusterVerification:
    export = Export(lines, anchors)
    cluster = export.header.cluster
    if must_be_anchored and not export.anchors:
        raise HistoryError(f"the export is of cluster {cluster!r}, and no checkpoint is")

    def check() -> ChainCheck:
        for _ in export.observations():
            pass
        return export.check

    outcome = verification_of(cluster, check, export.anchors, projections=False)
    if outcome.finding:
        return outcome
    if not outcome.seq:
        raise HistoryError("the export holds no entry, so there is nothing to verify")
    if must_be_anchored and not outcome.anchored_seq:
        beyond = outcome.checkpoints_beyond_end
        raise HistoryError(
            f"no checkpoint vouches for this export, which ends at entry {outcome.seq:,}. "
            + (f"Beyond its end: {name_checkpoints(beyond)}. " if beyond else "")
            + "Give one that was taken before the export, or export again."
        )
    return replace(
        outcome,
        exported_at=export.header.exported_at,
        namespace=export.header.namespace,
        withheld=export.withheld,
    )


def verification_of(
    cluster: str, run: Callable[[], ChainCheck], anchors: list[Anchor], *, projections: bool
) -> ClusterVerification:
    try:
        check = run()
    except TamperingError as error:
        return ClusterVerification(cluster=cluster, finding=Tampering(error.kind, error.seq, str(error)))
    given = [CheckpointSummary(each.taken_at.astimezone(UTC), each.head.seq) for each in anchors]
    checked = [each for each in given if each.seq <= check.head.seq]
    return ClusterVerification(
        cluster=cluster,
        entries=check.held,
        seq=check.head.seq,
        link=check.head.link.hex(),
        checkpoints=len(checked),
        checkpoints_checked=checked,
        anchored_seq=max((each.seq for each in checked), default=0),
        checkpoints_beyond_end=[each for each in given if each.seq > check.head.seq],
        projections_checked=projections,
        prunings=[PruningSummary(at, each.before, each.entries) for at, each in check.prunings],
    )


def name_checkpoints(checkpoints: list[CheckpointSummary]) -> str:
    """Daily ones are too many to name."""
    names = [f"{format_utc(each.taken_at)} at entry {each.seq:,}" for each in checkpoints]
    return ", ".join(names if len(names) <= 3 else [names[0], f"{len(names) - 2} more", names[-1]])


def format_utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

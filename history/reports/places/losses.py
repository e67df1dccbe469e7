"""Who was hit in a place, and how much time that lost. No second of a Pod's counts twice."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from history.contract.decisions.evictions import LostTime
from history.contract.objects.places import PlaceSummary
from history.reports.lost_time import total_of
from history.reports.wording.amounts import format_lost, scarcest_first
from history.times import NEVER
from history.words import counted


class Blow(NamedTuple):
    """An eviction."""

    # The Workload, or the Pod if it has none.
    job_uid: str
    reason: str
    lost: LostTime | None
    # Of Kueue's eviction, when the attempt began and ended.
    attempt: tuple[datetime, datetime | None] | None = None
    # Of a Pod's, when it was scheduled.
    scheduled_at: datetime | None = None


class Losses(NamedTuple):
    job_uid: str
    eviction_count: int
    reasons: list[str]
    lost: LostTime | None
    failed: LostTime | None


def losses_by_job(blows: Iterable[Blow], failed: Mapping[str, LostTime | None]) -> list[Losses]:
    """`failed` is by job. Those that lost most of the scarcest resource come first."""
    by_job: dict[str, list[Blow]] = defaultdict(list, {uid: [] for uid in failed})
    for blow in blows:
        by_job[blow.job_uid].append(blow)
    losses = []
    for uid, own in by_job.items():
        lost = [each.lost for each in own if each.lost and not _is_part_of_an_attempt(each, own)]
        reasons = [*dict.fromkeys(each.reason for each in own), *(["Failed"] if uid in failed else [])]
        losses.append(Losses(uid, len(own), reasons, total_of(lost) if lost else None, failed.get(uid)))
    sizes = {
        each.job_uid: total_of(filter(None, (each.lost, each.failed))).resource_seconds for each in losses
    }
    resources = scarcest_first(resource for size in sizes.values() for resource in size)
    return sorted(
        losses, key=lambda each: ([-sizes[each.job_uid].get(name, 0) for name in resources], each.job_uid)
    )


def _is_part_of_an_attempt(blow: Blow, all_of_the_job: Sequence[Blow]) -> bool:
    at = blow.scheduled_at
    attempts = (
        each.attempt for each in all_of_the_job if each.attempt and each.lost and each.lost.resource_seconds
    )
    return at is not None and any(
        start.replace(microsecond=0) <= at <= (end or NEVER) for start, end in attempts
    )


def in_sentences(summary: PlaceSummary, kind: str) -> list[str]:
    ran = f"{counted(summary.ran_count, 'job')} {'ran' if kind == 'Node' else 'held quota'} here"
    if not summary.hit_count:
        return [f"{ran}. No eviction or failure is on record."]
    sentences = [f"{ran}, and {summary.hit_count:,} {'was' if summary.hit_count == 1 else 'were'} hit."]
    if measured := summary.eviction_count - summary.unmeasured_count:
        sentences.append(
            f"{counted(measured, 'eviction')} lost {format_lost(summary.lost, 2)}, "
            "less whatever the jobs had saved in checkpoints."
        )
    if summary.unmeasured_count:
        sentences.append(f"What {counted(summary.unmeasured_count, 'eviction')} lost is not on record.")
    if summary.failed.resource_seconds:
        sentences.append(f"Jobs that failed had held {format_lost(summary.failed, 2)}.")
    return sentences

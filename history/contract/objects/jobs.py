"""A job's Workloads side by side, in the words that the command line and the pages share."""

from typing import NamedTuple

from history.contract.objects.topology import described, some
from history.contract.objects.workloads import Attempt, JobPart, PhaseSummary, WorkloadDetail


class AttemptOfJob(NamedTuple):
    # Which of the job's Workloads made it. Empty if there is only one.
    whose: str
    cluster: str
    attempt: Attempt
    phases: list[PhaseSummary]


def part_name(part: JobPart) -> str:
    if part.role in ("copy", "original"):
        return f"{'worker' if part.role == 'copy' else 'manager'} {part.workload.cluster}"
    return f"{part.role} {part.workload.name}"


def attempts_of_job(lead: WorkloadDetail) -> list[AttemptOfJob]:
    """Oldest first. A variant's are its parent's too, so they are left out."""
    others = [each for each in lead.parts if each.role != "variant"]
    own = f"slice {lead.name}" if lead.slices else f"manager {lead.cluster}" if others else ""
    found = [AttemptOfJob(own, lead.cluster, each, lead.phases) for each in lead.attempts]
    for part in others:
        found += [
            AttemptOfJob(part_name(part), part.workload.cluster, each, part.phases) for each in part.attempts
        ]
    return sorted(found, key=lambda each: each.attempt.reserved_at)


def placement(attempt: Attempt) -> str:
    failures = [
        f"{each.node} failed" + f", replaced by {some(each.replacements)}" * bool(each.replacements)
        for each in attempt.failed_nodes
    ]
    return "; ".join(filter(None, [described(attempt.domains), *failures]))

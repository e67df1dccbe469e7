"""A Workload's explanation: where it stands, what holds it, and what held or stopped it before."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from history.kubernetes.messages.pending import wait_cause
from history.kubernetes.quantities import format_quantity
from history.lifecycle.workload.facts import outcome_of
from history.lifecycle.workload.rows import Phase
from history.times import SECOND, Period
from history.why.admission import explain_wait, missing_pods
from history.why.evictions import explain_evictions
from history.why.findings import Finding, Inquiry, When
from history.why.pods import PodInquiry
from history.why.records import Pods, Queued
from history.why.startup import explain_creation
from history.why.summary import Account, waited
from history.why.waits import WAITING, admission_spells, current_wait, earlier_waits
from history.why.words import amount, between, is_gpu, quoted, sentences

_ENDINGS = {
    "succeeded": "succeeded",
    "failed": "failed",
    "replaced": "was replaced by a larger slice of the same job",
    "finished": "finished",
}


def explain_workload(inquiry: Inquiry, queued: Queued, pods: Pods) -> Account:
    return _WorkloadInquiry(inquiry, queued, pods).account()


class _WorkloadInquiry:
    def __init__(self, inquiry: Inquiry, queued: Queued, pods: Pods) -> None:
        self.inquiry, self.queued, self.pods, self.story = inquiry, queued, pods, queued.story
        self.label = self.story.reference.label
        self.end = next((each for each in self.story.facts if each.type in ("finished", "deleted")), None)
        self.phase = queued.phases[-1] if queued.phases else None
        self.state = self.end.type if self.end else self.phase.state if self.phase else "unknown"
        self.attempt = queued.attempts[-1] if queued.attempts else None
        self.failed = bool(self.end and self.end.type == "finished" and outcome_of(self.end) == "failed")

    def account(self) -> Account:
        inquiry, queued = self.inquiry, self.queued
        of_pods = PodInquiry(inquiry, self.pods)
        admitted = self.state in ("admitted", "running")
        creation = explain_creation(
            inquiry,
            self.pods,
            self.attempt.reserved_at if self.attempt else inquiry.at,
            wanted=admitted and len(of_pods.live) < self._admitted_pods(),
        )
        holdups = [creation] if creation else []
        holdups += of_pods.holdups(wanted=admitted, running=self.state == "running")
        evictions, mishaps = explain_evictions(inquiry, queued, self.state), of_pods.mishaps()
        wait = None if self.end else current_wait(inquiry, queued)
        waits = earlier_waits(inquiry, queued) if self.phase else self._wait_by_hearsay()
        leading = [each for each in [wait, *evictions, *holdups, *mishaps] if each and each.current]
        ran = bool(self.attempt and self.attempt.running_at)
        if self.state == "admitted" and not leading and not of_pods.live and not ran:
            leading = self._no_pods()
        if self.failed:
            leading = self._failure(mishaps)
        delays = sorted(
            holdups + waits, key=lambda each: each.began_at - (each.causes[0].until or inquiry.at)
        )
        past = [each for each in evictions if not each.current]
        # Who preempted it is worth telling even if another eviction followed.
        first = past[:1] + [each for each in past[1:] if each.causes[0].kind == "preempted"]
        others = [each for each in past[1:] if each.causes[0].kind != "preempted"]
        rest = [*first, *delays[:1], *mishaps, *others, *delays[1:], *self._partial()]
        earlier = [each for each in rest if all(each is not lead for lead in leading)]
        stage = self._stage(leading)
        status = self._status(stage, quiet=not leading and not earlier)
        return Account(
            stage, self.state, status, leading, earlier, waited(self._spells(of_pods.unschedulable()))
        )

    def _admitted_pods(self) -> int:
        workload = self.story.asked(self.inquiry.at)
        if not workload:
            return 0
        admission = workload.status.admission
        counts = {each.name: each.count for each in admission.pod_set_assignments} if admission else {}
        return sum(counts.get(each.name) or each.count for each in workload.spec.pod_sets)

    def _stage(self, leading: list[Finding]) -> str:
        if self.end:
            return "ended"
        if self.state == "running":
            return (
                "scheduling" if any(each.causes[0].stage == "scheduling" for each in leading) else "running"
            )
        if self.state == "admitted" and not leading and self.attempt and self.attempt.running_at:
            return "running"
        if self.state == "admitted":
            return "scheduling" if self.queued.pods_known or leading else "unknown"
        if leading and leading[0].causes[0].kind == "requeue-limit":
            return "admission" if self.attempt and not self.attempt.admitted_at else "scheduling"
        return "unknown" if self.state == "unknown" else "admission"

    def _status(self, stage: str, *, quiet: bool) -> str:
        label, at, attempt = self.label, self.inquiry.at, self.attempt
        smooth = "Nothing on record held it up or stopped it." if quiet else ""
        if self.end:
            outcome = outcome_of(self.end) if self.end.type == "finished" else "withdrawn"
            if outcome in _ENDINGS:
                return sentences(f"{label} {_ENDINGS[outcome]}.", self._given_back() or smooth)
            actor = f" by {self.end.actor}" if self.end.actor else ""
            return f"{label} was deleted{actor} {self._deleted_when()}."
        if self.state in WAITING:
            return f"{label} has waited {between(self._wait_began(), at)} for Kueue to admit it."
        if self.state == "evicted":
            return f"{label} has been evicted, and keeps its quota until its Pods have stopped."
        if self.state == "deactivated":
            return f"{label} is deactivated, so Kueue will not admit it."
        if self.state == "unknown" or not attempt:
            return f"What became of {label} is not on record."
        if stage == "running" and self.state == "admitted" and self.phase:
            ago = between(self.phase.started_at, at)
            return f"{label} is still admitted. Its last running Pod ended {ago} ago."
        if stage == "running":
            return sentences(f"{label} is running.", self._given_back() or smooth)
        admitted = f"Kueue admitted {label} {between(attempt.admitted_at or attempt.reserved_at, at)} ago"
        if stage == "unknown":
            return f"{admitted}. Whether its Pods are running is not on record."
        pods = "some of its Pods are" if self.state == "running" else "its Pods are"
        return f"{admitted}, but {pods} not running. Kueue's quota is not the problem."

    def _deleted_when(self) -> str:
        owner = self.story.reference.owner
        if owner and owner.kind == "Pod" and self.queued.evictions:
            return "on its eviction: Kueue does not requeue a single Pod"
        return "while it waited" if self.phase and self.phase.state in WAITING else "before it finished"

    def _wait_began(self) -> datetime:
        began = self.inquiry.at
        for phase in reversed(self.queued.phases):
            if phase.state not in WAITING:
                break
            began = phase.started_at
        return began

    def _given_back(self) -> str:
        since = self.attempt.reserved_at if self.attempt else self.inquiry.at
        held: dict[str, list[float]] = {}
        for each in self.queued.charges:
            if each.started_at >= since:
                held.setdefault(each.resource, []).append(each.amount)
        shrunk = any(each.state.status.reclaimable_pods for each in self.story.versions)
        for resource in sorted(held, key=lambda each: (not is_gpu(each), each)) if shrunk else ():
            first, last = held[resource][0], held[resource][-1]
            if last < first:
                return (
                    f"It gave quota back as its Pods finished, from {amount(resource, first)} down to "
                    f"{format_quantity(resource, last)}."
                )
        return ""

    def _no_pods(self) -> list[Finding]:
        state = self.story.seen(self.inquiry.at)
        if state and state.status.cluster_name:
            self.inquiry.note_unknown(
                f"Its Pods run in the MultiKueue worker cluster {state.status.cluster_name}."
            )
        if not self.queued.pods_known or not self.pods.visible or not self.phase:
            return []
        when = When("scheduling", True, self.inquiry.at, self.phase.started_at)
        if missing := missing_pods(self.story, when):
            return [Finding.of(missing)]
        if owner := self.story.reference.owner:
            summary = f"Its {owner.kind} has no Pod at the moment."
            advice = f"If this lasts, check that the {owner.kind}'s controller is running."
        else:
            summary, advice = "It has no Pod, and no job to create one.", "Create its Pods, or delete it."
        return [Finding.of(when.cause("no-pods", summary, [], advice))]

    def _failure(self, mishaps: list[Finding]) -> list[Finding]:
        """What happened to its Pods in the last attempt, or else what Kueue was told."""
        since = self.attempt.reserved_at - SECOND if self.attempt else self.story.created_at
        last = [each for each in mishaps if each.began_at >= since]
        if last or not self.end:
            return last
        summary = quoted("Its job", self.end.message) or "Its job gave no reason."
        when = When("running", False, self.end.at)
        return [
            Finding.of(when.cause("job-failed", summary, [], "Read the job's status and its Pods' logs."))
        ]

    def _partial(self) -> list[Finding]:
        reserved = self.story.last("quota-reserved")
        workload = reserved.workload if reserved else None
        if not reserved or not workload or not workload.status.admission:
            return []
        wanted = {each.name: each.count for each in workload.spec.pod_sets if each.min_count}
        for each in workload.status.admission.pod_set_assignments:
            if each.count is not None and each.count < wanted.get(each.name, 0):
                cause = When("admission", False, reserved.at).cause(
                    "partial-admission",
                    f"Kueue admitted {each.count} of its {wanted[each.name]} Pods, as many as fitted.",
                    [f"Pod set {each.name} allows partial admission."],
                    "To wait for all of them, remove the annotation kueue.x-k8s.io/job-min-parallelism.",
                )
                return [Finding.of(cause)]
        return []

    def _wait_by_hearsay(self) -> list[Finding]:
        """For a Workload that is known only from Events or from Kueue's log."""
        self.inquiry.note_unknown("It is known only from Events or from Kueue's log, which leave much out.")
        said = [
            each
            for each in self.story.facts
            if each.type == "pending" and wait_cause(each.reason, each.message)
        ]
        if not said:
            return []
        at = said[-1].at
        finding = explain_wait(
            self.inquiry, self.queued, Phase("pending", "", "", at), When("admission", False, at)
        )
        return [finding]

    def _spells(self, unschedulable: list[Period]) -> Iterator[tuple[str, str, float]]:
        at = self.inquiry.at
        yield from admission_spells(self.queued, at)
        for start, end in unschedulable:
            yield "scheduling", "unschedulable", (end - start).total_seconds()
        for phase in self.queued.phases if self.queued.pods_known and self.pods.visible else ():
            start, end = phase.started_at, phase.ended_at or at
            # Between two Pods, or after the last, a job is no longer starting.
            runs = [
                (each.running_at, each.ended_at or at) for each in self.queued.attempts if each.running_at
            ]
            if phase.state == "admitted" and not any(since <= start <= until for since, until in runs):
                refused = sum(
                    (max(timedelta(), min(end, to) - max(start, since)) for since, to in unschedulable),
                    timedelta(),
                )
                yield "scheduling", "starting", (end - start - refused).total_seconds()

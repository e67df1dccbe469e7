"""Why Kueue had not admitted a Workload at one moment."""

from datetime import datetime

from history.contract.why import Cause
from history.kubernetes.messages.eviction import original
from history.kubernetes.messages.pending import (
    Obstacle,
    parse_obstacles,
    parse_queue_trouble,
    parse_victim_count,
    wait_cause,
)
from history.kubernetes.objects import Workload, by_type
from history.kubernetes.specs import stop_policy_of, text
from history.lifecycle.facts import Fact
from history.lifecycle.revisions import Revision
from history.lifecycle.workload.rows import Phase
from history.times import EPOCH
from history.why.findings import Finding, Inquiry, When
from history.why.quota import shortages
from history.why.records import Queued, Story
from history.why.words import between, counted, led_by, listed, quoted, resource_name, sentences

_COMPLAINTS = ("Inadmissible", "Misconfigured")
# For causes that Kueue's own words explain: what they mean, and what to do.
_PLAIN = {
    "pods-ready": (
        "Kueue {be} admitting nothing until an earlier workload's Pods become ready.",
        "Find the admitted workload whose Pods are stuck, with `kueue-history ls --state admitted`.",
    ),
    "gated": (
        "A gate or a hold {be} keeping it from Kueue's scheduler.",
        "Whatever set the gate or the hold must remove it.",
    ),
    "misconfigured": (
        "Kueue {be} refusing it as it stands.",
        "Waiting will not help. Change the job, or the queue's namespaceSelector, as the message says.",
    ),
    "admission-check": (
        "An admission check had failed.",
        "Read the check's message, and the log of the controller that runs it.",
    ),
    "other": (
        "Kueue {be} holding it for a reason of its own.",
        "Search Kueue's log for the Workload's name.",
    ),
}


def explain_wait(inquiry: Inquiry, queued: Queued, phase: Phase, when: When) -> Finding:
    return _Wait(inquiry, queued, phase, when).explain()


def missing_pods(story: Story[Workload], when: When) -> Cause | None:
    state = story.seen(when.at)
    waiting = by_type(state.status.conditions).get("WaitingForReplacementPods") if state else None
    # A StatefulSet or a LeaderWorkerSet replaces its own.
    if not waiting or not waiting.holds or story.reference.owner:
        return None
    return when.cause(
        "missing-pods",
        f"It is a group of plain Pods, and those that were stopped "
        f"{when.tense('have', 'had')} not been replaced.",
        [f"Its WaitingForReplacementPods condition {when.be} True."],
        "Nothing recreates plain Pods: create them again, or delete the Workload.",
    )


class _Wait:
    def __init__(self, inquiry: Inquiry, queued: Queued, phase: Phase, when: When) -> None:
        self.inquiry, self.records, self.phase, self.when = inquiry, inquiry.records, phase, when
        self.story = queued.story
        self.workload: Workload | None = self.story.asked(when.at)
        self.said = self._last_word()
        self.message = original(self.said.message) if self.said else ""
        self.obstacles = parse_obstacles(self.message)
        self.local_name = self.workload.spec.queue_name if self.workload else ""
        namespace = self.story.reference.namespace or ""
        self.local = self.records.setting("LocalQueue", self.local_name, when.at, namespace)
        self.queue_name = text(self.local.spec, "clusterQueue") if self.local else phase.cluster_queue
        self.queue = self.records.setting("ClusterQueue", self.queue_name, when.at)

    def _last_word(self) -> Fact | None:
        """Kueue's latest message of this wait that says anything."""
        for fact in reversed(self.story.facts):
            if fact.at > self.when.at:
                continue
            if fact.type in ("released", "requeued", "reactivated") or fact.reason == "QueueChanged":
                return None
            if fact.type == "pending" and wait_cause(fact.reason, fact.message):
                return fact
        return None

    def explain(self) -> Finding:
        if self.phase.state == "quota-reserved":
            return Finding.of(self._checks())
        if self.phase.cause == "backoff":
            return Finding.of(self._backoff())
        finding = self._find()
        finding.causes[0].message = self.message or None
        if missing := missing_pods(self.story, self.when):
            if finding.causes[0].kind == "unevaluated":
                return Finding.of(missing)
            # Afterwards it is no reason for the wait, only for what followed.
            headline = sentences(finding.headline, missing.summary * self.when.current)
            return Finding(headline, [*finding.causes, missing])
        return finding

    def _find(self) -> Finding:
        kind = wait_cause(self.said.reason, self.said.message) if self.said else None
        if trouble := self._queue_trouble(kind):
            return Finding.of(trouble)
        if kind in _PLAIN:
            summary, advice = _PLAIN[kind]
            summary = sentences(summary.format(be=self.when.be), quoted("It", self.message))
            return Finding.of(self.when.cause(kind, summary, [], advice))
        short = shortages(self.inquiry, self.when, self.workload, self.queue_name, self.obstacles)
        unsuited = [
            self._unsuited(each) for each in self.obstacles if each.cause in ("no-flavor", "topology")
        ]
        others = [*(short.causes if short else []), *unsuited]
        if kind == "preemption":
            return self._victims_stopping(others)
        if kind in ("no-flavor", "topology"):
            return self._no_place(kind, others)
        if (not short or short.causes[0].kind == "quota") and (behind := self._behind_the_head()):
            return Finding(behind.summary, [behind, *others])
        if short:
            return Finding(short.headline, others)
        if kind in ("quota", "exceeds-quota"):
            summary = f"It {self.when.be} short of quota, by how much Kueue did not say."
            return Finding.of(
                self.when.cause(kind, summary, [], "Compare its request with its queue's quota.")
            )
        return Finding.of(self._unevaluated())

    def _queue_trouble(self, kind: str | None) -> Cause | None:
        """The record decides where it can, since Kueue's message may be stale or name no queue."""
        at, told = self.when.at, parse_queue_trouble(self.message)
        # Kueue always complains of a missing queue. Without that, the queue may only be unrecorded.
        said = [each for each in self.story.facts if each.type == "pending" and each.at <= at]
        complained = kind == "missing-queue" or any(each.reason in _COMPLAINTS for each in said[-1:])
        for queue_kind, name, found in (
            ("LocalQueue", self.local_name, self.local),
            ("ClusterQueue", self.queue_name, self.queue),
        ):
            if found and (stopped := self._stopped(queue_kind, found)):
                return stopped
            if complained and not found and name and self.records.watched(queue_kind, at):
                return self._missing(queue_kind, name)
        if kind not in ("missing-queue", "stopped-queue") and self.phase.cause != "stopped-queue":
            return None
        if self.local and self.queue and self.records.watched("ClusterQueue", at):
            return None
        if told and kind == "missing-queue":
            return self._missing(*told)
        which = " ".join(told) if told else "Its queue"
        return self.when.cause(
            kind or "stopped-queue",
            f"{which} {self.when.be} {'missing' if kind == 'missing-queue' else 'stopped or inactive'}.",
            [],
            "Ask an administrator to check the queue's stopPolicy and its Active condition.",
        )

    def _missing(self, kind: str, name: str) -> Cause:
        absent = self.when.tense("does not exist", "did not exist")
        if kind == "LocalQueue":
            summary = f"Its LocalQueue, {name}, {absent} in namespace {self.story.reference.namespace}."
            advice = "Correct the job's kueue.x-k8s.io/queue-name label, or have that LocalQueue created."
        else:
            summary = f"Its LocalQueue points to ClusterQueue {name}, which {absent}."
            advice = "Use another LocalQueue, or have an administrator create that ClusterQueue."
        return self.when.cause("missing-queue", summary, [], advice)

    def _stopped(self, kind: str, queue: Revision) -> Cause | None:
        policy, active = stop_policy_of(queue.spec), queue.conditions.get("Active", {})
        # A state that was only found later says nothing of this moment.
        if queue.inferred and not self.records.watched(kind, self.when.at):
            return None
        if policy != "None":
            namespace = (self.story.reference.namespace or "") if kind == "LocalQueue" else ""
            edit = self.records.last_edit(kind, queue.name, self.when.at, stop_policy_of, namespace)
            return self.when.cause(
                "stopped-queue",
                f"{kind} {queue.name} {self.when.be} stopped"
                + (f" by {edit.actor}." if edit and edit.actor else "."),
                [f"Its stopPolicy {self.when.be} {policy}."],
                "It is admitted again once an administrator sets the queue's stopPolicy to None.",
            )
        if kind == "ClusterQueue" and active.get("status") == "False" and active.get("reason") != "Stopped":
            return self.when.cause(
                "stopped-queue",
                sentences(
                    f"{kind} {queue.name} {self.when.be} inactive.", quoted("Kueue", active["message"])
                ),
                [f"Its Active condition {self.when.be} False, for the reason {active['reason']}."],
                "An administrator must repair the queue, or what it refers to.",
            )
        return None

    def _unsuited(self, obstacle: Obstacle) -> Cause:
        figures = {"flavor": obstacle.flavor or None, "resource": obstacle.resource or None}
        if obstacle.cause == "topology":
            summary = (
                f"The topology {self.when.have} no room for pod set {obstacle.pod_set}: {obstacle.text}."
            )
            advice = (
                "Wait for a domain to empty, ask for fewer Pods, or make the topology preferred rather than "
                "required."
            )
        elif obstacle.resource:
            summary = (
                f"It asks for {obstacle.resource}, for which its ClusterQueue {self.when.have} no quota."
            )
            advice = f"Use a queue that has {resource_name(obstacle.resource)}, or drop the request."
        elif obstacle.text.startswith("untolerated"):
            summary = f"Pod set {obstacle.pod_set} does not tolerate the taint of flavor {obstacle.flavor}."
            advice = "To use that flavor, add a toleration for its taint to the Pod template."
        elif obstacle.text.endswith("node affinity"):
            summary = f"The node selector of pod set {obstacle.pod_set} rules out flavor {obstacle.flavor}."
            advice = "To use that flavor, make the selector agree with its nodeLabels."
        else:
            summary = f"Flavor {obstacle.flavor} cannot take pod set {obstacle.pod_set}: {obstacle.text}."
            advice = "Ask an administrator which flavor is meant for it."
        return self.when.cause(obstacle.cause, summary, [], advice, **figures)

    def _no_place(self, kind: str, causes: list[Cause]) -> Finding:
        causes.sort(key=lambda each: each.kind != kind)
        lead = (
            f"No flavor of its queue {self.when.tense('suits', 'suited')} it." if kind == "no-flavor" else ""
        )
        if not causes or causes[0].kind != kind:
            summary = lead or f"The topology {self.when.have} no room for it."
            advice = "Compare its selectors, tolerations and topology request with its queue's flavors."
            return Finding.of(self.when.cause(kind, summary, [], advice))
        return Finding(sentences(lead, causes[0].summary), causes)

    def _victims_stopping(self, others: list[Cause]) -> Finding:
        count = parse_victim_count(self.message)
        whom = counted(count, "workload") if count else "the workloads"
        cause = self.when.cause(
            "preemption",
            f"It {self.when.be} waiting for {whom} that it preempted to stop and give up quota.",
            [],
            "A wait for victims needs nothing: their terminationGracePeriodSeconds bounds it.",
        )
        if others:
            cause.holders, cause.holder_count = others[0].holders, others[0].holder_count
            cause.resource, cause.flavor, cause.short = others[0].resource, others[0].flavor, others[0].short
            cause.evidence = [others[0].summary, *others[0].evidence]
        return Finding.of(cause)

    def _behind_the_head(self) -> Cause | None:
        if not self.queue or text(self.queue.spec, "queueingStrategy") != "StrictFIFO":
            return None
        uid = self.records.head_of(self.queue_name, self.when.at)
        if uid is None or uid == self.story.reference.uid:
            return None
        head = self.records.references([uid])[uid]
        advice = (
            "Ask an administrator what holds that workload"
            if head.resolution == "hidden"
            else f"See what holds that one, with `kueue-history why {head.label}`"
        )
        return self.when.cause(
            "strict-fifo",
            f"It {self.when.be} behind {head.label} in ClusterQueue {self.queue_name}, which is StrictFIFO: "
            "nothing passes the first in line, even if it would fit.",
            [],
            f"{advice}. A higher priority would put this one first; BestEffortFIFO would let it pass.",
            blocked_by=head,
        )

    def _checks(self) -> Cause:
        state = self.story.seen(self.when.at)
        checks = [each for each in state.status.admission_checks if each.state != "Ready"] if state else []
        evidence = [
            sentences(f"Check {each.name} {self.when.be} {each.state}.", quoted("It", each.message))
            for each in checks
        ]
        which = (
            f"admission check {listed([each.name for each in checks])}" if checks else "an admission check"
        )
        admitted = by_type(state.status.conditions).get("Admitted") if state else None
        if not checks and admitted and admitted.reason == "PendingDelayedTopologyRequests":
            summary = (
                f"It {self.when.have} its quota, and {self.when.be} waiting for a place in the topology."
            )
            return self.when.cause("topology", summary, [], "Check that the provisioned nodes have joined.")
        check = self.records.setting("AdmissionCheck", checks[0].name, self.when.at) if checks else None
        controller = text(check.spec, "controllerName") if check else ""
        return self.when.cause(
            "admission-check",
            f"It {self.when.have} its quota, but {which} {self.when.have} not passed.",
            evidence,
            f"That is up to the check's controller{f', {controller}' if controller else ''}. Read its log if "
            "this lasts.",
        )

    def _backoff(self) -> Cause:
        state = self.story.seen(self.when.at)
        requeue = state.status.requeue_state if state else None
        evidence = []
        if requeue and requeue.count:
            evidence.append(f"This {self.when.be} retry {requeue.count}.")
        due: datetime = (requeue.requeue_at if requeue else None) or EPOCH
        left = f" It goes back in the queue in {between(self.when.at, due)}." if due > self.when.at else ""
        return self.when.cause(
            "backoff",
            f"Kueue {self.when.be} making it wait before another try." + left * self.when.current,
            evidence,
            "Fix what caused the eviction, or the next try will end the same way.",
        )

    def _unevaluated(self) -> Cause:
        watched = self.records.watched("Workload", self.when.at)
        summary = f"Kueue {self.when.have} given no reason"
        summary += ", and the record shows no lack of quota." if self.queue else "."
        advice = "If this lasts, check that Kueue's controller is running, and read its log."
        if not watched:
            summary = "The reason is not on record."
            advice = "Kueue's log of that time may tell the reason: `kueue-history import` reads it."
        elif self.message:
            summary = led_by("Its queue was back in order, but", summary)
        return self.when.cause("unevaluated", summary, [], advice)

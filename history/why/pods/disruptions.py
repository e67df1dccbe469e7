"""How Pods were stopped by something other than Kueue."""

from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Interruption
from history.kubernetes.constraints import Taint, taints_in
from history.kubernetes.messages.nodes import (
    AUTOSCALER,
    KARPENTER,
    is_rejection,
    parse_karpenters_reason,
    parse_scarce_resource,
)
from history.kubernetes.objects import Pod, PodSpec
from history.kubernetes.quantities import pod_requests
from history.lifecycle.revisions import Revision
from history.lifecycle.view import LifeView
from history.times import SECOND
from history.why.evictions.aftermath import add_aftermath, work_lost
from history.why.evictions.preemption import ask_who, priorities
from history.why.parts.diagnoses import Chapter, Diagnosis, When
from history.why.parts.phrases import IT, Name, Phrase, as_text
from history.why.parts.records import Inquiry
from history.why.pods.autoscalers import autoscaler_name
from history.words import counted, listed

_IGNORE = "A podFailurePolicy that ignores DisruptionTarget keeps this from counting as the Job's failure."
_LOST = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
_KEEP_NODE = {
    KARPENTER: 'karpenter.sh/do-not-disrupt: "true"',
    AUTOSCALER: 'cluster-autoscaler.kubernetes.io/safe-to-evict: "false"',
}


def explain_disruption(
    inquiry: Inquiry, eviction: Eviction, count: int, view: LifeView, who: Phrase
) -> Chapter:
    """`eviction` is the latest of `count` for one reason."""
    disruption = _Disruption(inquiry, eviction, view, who)
    diagnosis = disruption.diagnose()
    cause = diagnosis.cause
    cause.pod, cause.pod_count, cause.node = view.reference, count, disruption.node or None
    cause.message = None if ask_who(eviction.preemptor) else eviction.message or None
    cause.interruption = disruption.interruption
    cause.evidence[:0] = filter(None, [as_text(work_lost(disruption.interruption))])
    if count > 1:
        diagnosis.details.append(f"the same happened to {counted(count - 1, 'other Pod')}")
    return Chapter.of(diagnosis, sort="interruption", gist=[IT, " lost a Pod"])


class _Disruption:
    def __init__(self, inquiry: Inquiry, eviction: Eviction, view: LifeView, who: Phrase) -> None:
        self.inquiry, self.eviction, self.who = inquiry, eviction, who
        self.when = When("running", False, eviction.at)
        pod: Pod | None = view.asked(eviction.at)
        self.spec = pod.spec if pod else PodSpec()
        self.node = "".join(eviction.nodes[:1])
        self.where = f"node {self.node}" if self.node else "its node"
        self.bad_node = (
            f"See whether the node has done this before, with `kueue-history evictions --node {self.node}`."
            * bool(self.node)
        )
        self.interruption = Interruption(eviction_id=eviction.id)
        if (running := view.last("running")) and not eviction.not_before:
            seconds = self.interruption.run_seconds = max(0.0, (eviction.at - running.at).total_seconds())
            requests = pod_requests(self.spec)
            self.interruption.resource_seconds = {
                name: round(each * seconds, 3) for name, each in requests.items()
            }

    def _node(self) -> Revision | None:
        """Its own change can be observed a moment after the Pod's."""
        return self.inquiry.revision("Node", self.node, min(self.eviction.at + SECOND, self.inquiry.at))

    def diagnose(self) -> Diagnosis:
        eviction, who, where, when = self.eviction, self.who, self.where, self.when
        if eviction.preemptor:
            return self._preempted()
        match eviction.by:
            case "taint":
                return self._by_a_taint()
            case "kubelet":
                return self._by_the_kubelet()
            case "karpenter" | "cluster-autoscaler":
                reason = parse_karpenters_reason(self.inquiry.records.shown(eviction.message))
                why = f"to remove the node ({reason})" if reason else "to scale the cluster down"
                if eviction.by == KARPENTER and not reason:
                    why = "to remove the node"
                clause: Phrase = [f"{autoscaler_name(eviction.by)} evicted ", who, f" from {where} {why}"]
                keep = f"The Pod annotation {_KEEP_NODE[eviction.by]} asks it to leave the node alone."
                return when.diagnose("scale-down", clause, keep, _IGNORE)
            case "eviction-api":
                node = self._node()
                how = (
                    "in a drain: the node was cordoned"
                    if node and node.spec.get("unschedulable")
                    else "as a drain does"
                )
                actor: Phrase = Name(eviction.actor) if eviction.actor else "someone"
                clause = [actor, " evicted ", who, f" from {where} through the eviction API, {how}"]
                return when.diagnose("drain", clause, "A PodDisruptionBudget makes a drain wait.", _IGNORE)
            case "pod-gc":
                clause = ["Kubernetes removed ", who, f" because {where} no longer existed"]
                advice = "Ask an administrator why the node went: a spot instance, a scale-down or a fault."
                return when.diagnose("lost-node", clause, advice, _IGNORE)
        clause = ["something stopped ", who, f" on {where}, giving the reason {eviction.reason}"]
        return when.diagnose("disrupted", clause, self.bad_node, _IGNORE)

    def _preempted(self) -> Diagnosis:
        eviction, preemptor = self.eviction, self.eviction.preemptor
        by = "the scheduler, not Kueue," if eviction.by == "scheduler" else "the kubelet"
        return self.when.diagnose(
            "scheduler-preemption",
            [
                f"{by} preempted ",
                self.who,
                f" on {self.where} for ",
                preemptor or "",
                f", which had a higher Pod priority{priorities(eviction)}",
            ],
            "Give the Pod a higher PriorityClass. Kueue's quota and WorkloadPriorityClass do not count here.",
            ask_who(preemptor),
            evidence=add_aftermath(self.inquiry, eviction, self.interruption),
        )

    def _by_a_taint(self) -> Diagnosis:
        node = self._node()
        lasting = [each for each in self.spec.tolerations if each.toleration_seconds is None]
        taints: list[Taint] = [
            each
            for each in (taints_in(node.spec, "taints") if node else [])
            if each.effect == "NoExecute" and not any(map(each.tolerated_by, lasting))
        ]
        names = list(map(str, taints))
        taint = f"the taint {listed(names)}" if names else "a NoExecute taint"
        kind, why = "taint-eviction", f"when {self.where} got {taint}"
        if taints and all(each.key in _LOST for each in taints):
            kind, why = "lost-node", f"because {self.where} had stopped responding"
        return self.when.diagnose(
            kind, ["Kubernetes removed ", self.who, f" {why}"], self.bad_node, _IGNORE, taints=names
        )

    def _by_the_kubelet(self) -> Diagnosis:
        reason, message = self.eviction.reason, self.eviction.message
        if is_rejection(reason, message):
            return self.when._replace(stage="scheduling").diagnose(
                "kubelet-rejection",
                [f"the kubelet of {self.where} refused to start ", self.who, f" ({reason})"],
                "The scheduler and the node disagreed, which is not the job's fault: tell an administrator.",
                self.bad_node,
                details=[self.inquiry.quote(message, "the kubelet said ")],
            )
        kind, why, advice = "node-pressure", "for a reason of its own", [self.bad_node, _IGNORE]
        if resource := parse_scarce_resource(message):
            why = f"because the node was low on {resource}"
            advice = [
                f"Request as much {resource} as the Pod really uses: those that exceed their "
                "request go first."
            ]
        elif "node shutdown" in message:
            kind, why = "node-shutdown", "because the node was shutting down"
        elif "ephemeral" in message or "EmptyDir" in message:
            kind, why = "storage-limit", "for using more local storage than its limit"
            advice = ["Raise the limit, or write to a volume."]
        return self.when.diagnose(
            kind, [f"the kubelet of {self.where} stopped ", self.who, f" {why}"], *advice
        )

"""How Pods were stopped by something other than Kueue, and how they failed."""

from history.contract.evictions import Eviction
from history.contract.why import Interruption
from history.kubernetes.objects import Pod, PodSpec, Terminated
from history.kubernetes.quantities import pod_requests
from history.lifecycle.facts import Fact
from history.times import SECOND
from history.why import nodes
from history.why.findings import Finding, Inquiry, When
from history.why.preemption import aftermath_of, ask_who, work_lost
from history.why.records import Disruption, Story
from history.why.words import counted, listed, quoted, sentences, times

_IGNORE = "A podFailurePolicy that ignores DisruptionTarget keeps this from counting as the Job's failure."
_LOST = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}
_REJECTIONS = (
    "UnexpectedAdmissionError",
    "OutOf",
    "NodeAffinity",
    "TopologyAffinityError",
    "Evicted",
    "NodeShutdown",
)


def _bad_node(node: str) -> str:
    return (
        f"See whether the node has done this before, with `kueue-history evictions --node {node}`."
        if node
        else ""
    )


def explain_disruption(inquiry: Inquiry, disruption: Disruption, story: Story[Pod], who: str) -> Finding:
    eviction, node = disruption.eviction, "".join(disruption.eviction.nodes[:1])
    pod = story.asked(eviction.at)
    spec = pod.spec if pod else PodSpec()
    interruption = Interruption(eviction_id=eviction.id)
    if (running := story.last("running")) and not eviction.not_before:
        seconds = interruption.run_seconds = max(0.0, (eviction.at - running.at).total_seconds())
        interruption.resource_seconds = {
            name: round(each * seconds, 3) for name, each in pod_requests(spec).items()
        }
    where = f"node {node}" if node else "its node"
    taints: list[nodes.Taint] = []
    evidence, advice, message = [], sentences(_bad_node(node), _IGNORE), eviction.message or None
    # The Node's own change can be observed a moment after the Pod's.
    then = inquiry.records.setting("Node", node, min(eviction.at + SECOND, inquiry.at))
    if eviction.preemptor:
        kind, summary = "scheduler-preemption", _preempted(eviction, eviction.preemptor.label, who, where)
        evidence = aftermath_of(inquiry, eviction, interruption)
        advice = sentences(
            "Give the Pod a higher PriorityClass. Kueue's quota and WorkloadPriorityClass do not count here.",
            ask_who(eviction.preemptor),
        )
        message = None if ask_who(eviction.preemptor) else message
    elif eviction.by == "taint":
        taints = _evicting_taints(nodes.taints_of(then) if then else [], spec)
        kind, which = (
            "taint-eviction",
            f"the taint {listed(list(map(str, taints)))}" if taints else "a NoExecute taint",
        )
        summary = f"Kubernetes removed {who} when {where} got {which}."
        if taints and all(each.key in _LOST for each in taints):
            kind, summary = "lost-node", f"Kubernetes removed {who} because {where} had stopped responding."
    elif eviction.by == "eviction-api":
        drained = bool(then and then.spec.get("unschedulable"))
        kind = "drain"
        summary = f"{eviction.actor or 'Someone'} evicted {who} from {where} through the eviction API"
        summary += (
            ", in a drain: the node was cordoned." if drained else ", as a drain or an autoscaler does."
        )
        advice = f"A PodDisruptionBudget makes a drain wait. {_IGNORE}"
    elif eviction.by == "pod-gc":
        kind, summary = "lost-node", f"Kubernetes removed {who} because {where} no longer existed."
        advice = (
            f"Ask an administrator why the node went: a spot instance, a scale-down or a fault. {_IGNORE}"
        )
    elif eviction.by == "kubelet":
        kind, what, own_advice = _by_kubelet(eviction.message)
        summary = f"The kubelet of {where} stopped {who} {what}."
        advice = own_advice or advice
    else:
        kind, summary = (
            "disrupted",
            f"Something stopped {who} on {where}, giving the reason {eviction.reason}.",
        )
    if disruption.pods > 1:
        summary += f" The same happened to {counted(disruption.pods - 1, 'other Pod')}."
    cause = When("running", False, eviction.at).cause(
        kind,
        summary,
        [work_lost(interruption), *evidence],
        advice,
        message=message,
        pod=story.reference,
        pod_count=disruption.pods,
        node=node or None,
        taints=list(map(str, taints)),
        interruption=interruption,
    )
    return Finding.of(cause)


def _preempted(eviction: Eviction, preemptor: str, who: str, where: str) -> str:
    high, low = eviction.preemptor.priority if eviction.preemptor else None, eviction.victim.priority
    ranks = f" ({high} against {low})" if high is not None and low is not None else ""
    by = "The scheduler, not Kueue," if eviction.by == "scheduler" else "The kubelet"
    return f"{by} preempted {who} on {where} for {preemptor}, which had a higher Pod priority{ranks}."


def _evicting_taints(taints: list[nodes.Taint], spec: PodSpec) -> list[nodes.Taint]:
    lasting = [each for each in spec.tolerations if each.toleration_seconds is None]
    return [
        each for each in taints if each.effect == "NoExecute" and not any(map(each.tolerated_by, lasting))
    ]


def _by_kubelet(message: str) -> tuple[str, str, str]:
    if resource := message.partition("low on resource: ")[2].partition(". ")[0].rstrip(". ")[:80]:
        advice = (
            f"Request as much {resource} as the Pod really uses: those that exceed their request go first."
        )
        return "node-pressure", f"because the node was low on {resource}", advice
    if "node shutdown" in message:
        return "node-shutdown", "because the node was shutting down", ""
    if "ephemeral" in message or "EmptyDir" in message:
        return (
            "storage-limit",
            "for using more local storage than its limit",
            "Raise the limit, or write to a volume.",
        )
    return "node-pressure", "for a reason of its own", ""


def explain_failure(story: Story[Pod], fact: Fact, who: str, others: int) -> Finding:
    """`fact` is a `pod-failed`: the Pod's end, or a container's before a restart."""
    restarted = fact.message.endswith("was restarted")
    pod, node = story.versions[-1].state if story.versions else None, fact.node
    stopped = _stopped(pod, fact.reason) if pod else None
    code = stopped.exit_code if stopped else None
    crashing = restarted and not story.last("finished", "ended", "deleted") and bool(pod and _crashing(pod))
    where = f" on node {node}" if node else ""
    first = f"The first of {others + 1:,} to fail was {who}{where}. " if others else ""
    subject = "It" if others else f"{who[0].upper()}{who[1:]}"
    where = "" if others else where
    if fact.reason == "OOMKilled":
        kind, summary = "out-of-memory", f"{subject} ran out of memory{where} and was killed (OOMKilled)."
        advice = "Raise the container's memory request and limit, or make it use less."
    elif fact.reason.startswith(_REJECTIONS):
        kind, summary = "kubelet-rejection", f"{subject} was refused by the kubelet{where} ({fact.reason})."
        advice = sentences("This is the node's fault, not the job's: tell an administrator.", _bad_node(node))
    elif code:
        signal = f" ({_SIGNALS[code]})" if code in _SIGNALS else ""
        kind, summary = "pod-failed", f"{subject} exited with code {code}{signal}{where}."
        advice = "Read that Pod's log." + " The others may only have followed it." * bool(others)
    else:
        kind, advice = "pod-failed", "Read that Pod's log."
        summary = sentences(f"{subject} failed{where} ({fact.reason}).", quoted("Kubernetes", fact.message))
    if restarted:
        count = sum(each.count for each in story.facts if each.type == "pod-failed")
        summary += f" Its containers {'have been' if crashing else 'were'} restarted {times(count)}."
    evidence = _memory_limits(pod) if pod and kind == "out-of-memory" else []
    cause = When("running", crashing, fact.at).cause(
        kind,
        first + summary,
        evidence,
        advice,
        message=fact.message or None,
        pod=story.reference,
        pod_count=others + 1,
        node=node or None,
        exit_code=code,
    )
    return Finding.of(cause)


def _stopped(pod: Pod, reason: str) -> Terminated | None:
    """The first container to stop for this reason."""
    stops = [
        state.terminated
        for each in pod.status.init_container_statuses + pod.status.container_statuses
        for state in [each.state if each.state and each.state.terminated else each.last_state]
        if state and state.terminated and state.terminated.exit_code
        if (state.terminated.reason or "Error") == (reason or "Error")
    ]
    return min(stops, key=lambda each: each.finished_at.timestamp() if each.finished_at else 0, default=None)


def _crashing(pod: Pod) -> bool:
    statuses = pod.status.init_container_statuses + pod.status.container_statuses
    return any(each.state and each.state.waiting and each.restart_count for each in statuses)


def _memory_limits(pod: Pod) -> list[str]:
    return [
        f"Container {each.name} had a memory limit of {limit}."
        for each in pod.spec.containers
        if each.resources and (limit := each.resources.limits.get("memory"))
    ]

"""How a Pod or one of its containers failed."""

from history.kubernetes.containers import containers_of
from history.kubernetes.objects import Pod, Terminated
from history.lifecycle.facts import Fact
from history.lifecycle.view import LifeView
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Phrase
from history.why.parts.records import Inquiry
from history.words import times

_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}


def explain_failure(inquiry: Inquiry, view: LifeView, fact: Fact, who: Phrase, others: int) -> Chapter:
    """`fact` is its last `pod-failed`: the Pod's end, or a container's before a restart."""
    finished = view.last("finished")
    restarted = not (finished and finished.reason == "Failed")
    pod: Pod | None = view.seen(view.until)
    stopped = _stopped(pod, fact.reason) if pod else None
    code = stopped.exit_code if stopped else None
    crashing = (
        restarted and not view.last("finished", "ended", "deleted", "lost") and bool(pod and _crashing(pod))
    )
    kind, where = "pod-failed", f" on node {fact.node}" if fact.node else ""
    advice = ["Read that Pod's log.", "The others may only have followed it." * bool(others)]
    if fact.reason == "OOMKilled":
        kind, what = "out-of-memory", f" ran out of memory{where} and was killed (OOMKilled)"
        advice = ["Raise the container's memory request and limit, or make it use less."]
    elif code:
        what = f" exited with code {code}{f' ({_SIGNALS[code]})' if code in _SIGNALS else ''}{where}"
    else:
        what = f" failed{where} ({fact.reason}){inquiry.quote(fact.message, ': ')}"
    restarts = sum(each.count for each in view.facts if each.type == "pod-failed")
    diagnosis = When("running", crashing, fact.at).diagnose(
        kind,
        [who, f", the first of {others + 1:,} to fail," * bool(others), what],
        *advice,
        details=[
            f"its containers {'have been' if crashing else 'were'} restarted {times(restarts)}" * restarted
        ],
        evidence=_memory_limits(pod) if pod and kind == "out-of-memory" else [],
        message=fact.message or None,
        pod=view.reference,
        pod_count=others + 1,
        node=fact.node or None,
        exit_code=code,
    )
    return Chapter.of(diagnosis, sort="interruption", gist=[IT, " had a container fail"])


def _stopped(pod: Pod, reason: str) -> Terminated | None:
    """The first container to stop for this reason."""
    stops = [
        state.terminated
        for each in containers_of(pod)
        for state in [each.state if each.state and each.state.terminated else each.last_state]
        if state and state.terminated and state.terminated.exit_code
        if (state.terminated.reason or "Error") == (reason or "Error")
    ]
    return min(stops, key=lambda each: each.finished_at.timestamp() if each.finished_at else 0, default=None)


def _crashing(pod: Pod) -> bool:
    return any(each.state and each.state.waiting and each.restart_count for each in containers_of(pod))


def _memory_limits(pod: Pod) -> list[str]:
    return [
        f"Container {each.name} had a memory limit of {limit}."
        for each in pod.spec.containers
        if each.resources and (limit := each.resources.limits.get("memory"))
    ]

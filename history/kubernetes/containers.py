"""What a Pod's container statuses say of when it ran, and why it failed."""

from collections.abc import Iterator
from datetime import datetime

from history.kubernetes.objects import ContainerStatus, Pod, Terminated
from history.times import NEVER, plausible

_STARTING = ("", "ContainerCreating", "PodInitializing")
# A crash loop is told by its failures.
_ORDINARY_WAITS = (*_STARTING, "CrashLoopBackOff")
# Nothing validates a reason, and it must fit an index entry.
_LONGEST_REASON = 128
_NO_TROUBLE = (*_STARTING, "Completed", "SchedulingGated")
# The kubelet could not find the container. It makes up the exit code 137, and gives no times.
CONTAINER_LOST = "ContainerStatusUnknown"


def containers_of(pod: Pod) -> list[ContainerStatus]:
    return pod.status.init_container_statuses + pod.status.container_statuses


def start_time(pod: Pod) -> datetime | None:
    """When its first container started. One that could not start is given the time 0."""
    times = []
    for container in pod.status.container_statuses:
        for state in (container.state, container.last_state):
            started = state and (state.running or state.terminated)
            if started and (started_at := plausible(started.started_at)):
                times.append(started_at)
    return min(times, default=None)


def end_time(pod: Pod) -> datetime | None:
    """When its last container stopped, if all of them say."""
    states = [each.state for each in pod.status.container_statuses if each.state]
    if any(each.running for each in states):
        return None
    all_say = all(each.terminated and plausible(each.terminated.finished_at) for each in states)
    # An init container's end is the Pod's only if it failed, and so kept the others from starting.
    if not all_say and not _init_failed(pod):
        return None
    times = (plausible(stopped.finished_at) for _, stopped in _terminations(pod))
    return max(filter(None, times), default=None)


def _init_failed(pod: Pod) -> bool:
    stops = (each.state.terminated for each in pod.status.init_container_statuses if each.state)
    return any(each and each.exit_code and each.reason != CONTAINER_LOST for each in stops)


def stuck_containers(pod: Pod) -> Iterator[tuple[str, str]]:
    """The name of each that cannot start, and the reason, such as ErrImagePull."""
    for each in containers_of(pod):
        if each.state and each.state.waiting and each.state.waiting.reason not in _ORDINARY_WAITS:
            yield each.name, each.state.waiting.reason


def reasons_shown(pod: Pod) -> set[str]:
    """Those of its status that tell of trouble, such as OOMKilled or Unschedulable, in lower case."""
    states = (state for each in containers_of(pod) for state in (each.state, each.last_state) if state)
    reasons = {
        pod.status.reason,
        *(each.reason for each in pod.status.conditions if each.type == "PodScheduled"),
        *(stop.reason for state in states for stop in (state.waiting, state.terminated) if stop),
    }
    return {each[:_LONGEST_REASON].lower() for each in reasons.difference(_NO_TROUBLE)}


def describe_exit(container: str, stopped: Terminated) -> str:
    if stopped.reason == CONTAINER_LOST:
        return f"Container {container} was lost, with no exit code"
    killed = " (out of memory)" if stopped.reason == "OOMKilled" else ""
    return f"Container {container} exited with code {stopped.exit_code}{killed}"


def failure_of(pod: Pod) -> tuple[str, str]:
    """The reason and message for a Pod that has failed: the kubelet's, or its first failed container's."""
    if pod.status.reason:
        return pod.status.reason, pod.status.message
    failed = [(name, stopped) for name, stopped in _terminations(pod) if stopped.exit_code]
    if not failed:
        return "Failed", pod.status.message
    name, stopped = min(failed, key=lambda each: each[1].finished_at or NEVER)
    return stopped.reason or "Error", describe_exit(name, stopped)


def _terminations(pod: Pod) -> Iterator[tuple[str, Terminated]]:
    for each in containers_of(pod):
        if each.state and each.state.terminated:
            yield each.name, each.state.terminated

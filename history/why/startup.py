"""What stops Pods around the scheduler: their creation before it, and images and mounts after it."""

from datetime import datetime

from history.kubernetes.messages.scheduling import parse_quota_refusal
from history.kubernetes.objects import Pod
from history.times import SECOND
from history.why.findings import Finding, Inquiry, When
from history.why.records import Heard, Pods, PodSpan, Story
from history.why.words import between, quoted, sentences, times

_BY_WAITING_REASON = {
    **dict.fromkeys(("ErrImagePull", "ImagePullBackOff", "InvalidImageName"), "image-pull"),
    **dict.fromkeys(("ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable"), "image-pull"),
    **dict.fromkeys(
        ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"), "container-config"
    ),
}
_BY_EVENT_REASON = {
    **dict.fromkeys(("FailedMount", "FailedAttachVolume", "FailedMapVolume"), "mount"),
    **dict.fromkeys(
        ("FailedCreatePodSandBox", "NetworkNotReady", "FailedPrepareDynamicResources"), "sandbox"
    ),
    **dict.fromkeys(("InspectFailed", "ErrImageNeverPull"), "image-pull"),
}
_TROUBLES = {
    "image-pull": ("pull {image}", "Check the image's name and tag, and the Pod's imagePullSecrets."),
    "container-config": (
        "create a container",
        "Check the Secrets and ConfigMaps that the container refers to.",
    ),
    "mount": (
        "mount a volume",
        "Check that the volume, Secret or ConfigMap exists, and that no other node has the volume attached.",
    ),
    "sandbox": ("set up its network or devices", "This is the node's fault: tell an administrator."),
}


def explain_creation(inquiry: Inquiry, pods: Pods, since: datetime, *, wanted: bool) -> Finding | None:
    """Pods that the API server refused. They are `wanted` if the job should have had more from `since` on."""
    refusals = [each for owner in pods.owners for each in owner.events("FailedCreate", "FailedCreatePod")]
    if not refusals:
        return None
    last = max(refusals, key=lambda each: each.last_at)
    first_at = min(each.first_at for each in refusals)
    # Events have whole seconds, and a controller creates what it can before it reports the rest.
    relief = min(
        (each.created_at for each in pods.spans if each.created_at > last.last_at + SECOND), default=None
    )
    current = wanted and relief is None and last.last_at >= since - SECOND
    when = When("scheduling", current, last.last_at, first_at, None if current else relief or last.last_at)
    message, cannot = last.event.message, when.tense("cannot", "could not")
    evidence = [f"The API server refused {times(sum(each.times for each in refusals))}."]
    quota = parse_quota_refusal(message)
    if quota is None:
        summary = sentences(f"Its Pods {cannot} be created.", quoted("The API server", message))
        advice = "Correct what the message names, such as a missing ServiceAccount or a policy."
        return Finding.of(when.cause("pod-creation", summary, evidence, advice, message=message))
    summary = f"Its Pods {cannot} be created: the namespace's ResourceQuota {quota.name} "
    advice = (
        "A ResourceQuota is separate from Kueue's quota. Have it raised, or stop other Pods in the namespace."
    )
    if quota.unspecified:
        summary += f"demands {quota.unspecified}."
        advice = "Set those requests or limits on every container."
    elif quota.limited:
        summary += f"allows {quota.limited}, with {quota.used} in use, and a Pod needs {quota.requested}."
    else:
        summary += f"{when.be} used up."
    return Finding.of(when.cause("resource-quota", summary, evidence, advice, message=message))


def _kind_of(heard: Heard) -> str | None:
    event = heard.event
    if event.reason == "Failed":
        return "image-pull" if "image" in event.message.lower() else "container-config"
    return _BY_EVENT_REASON.get(event.reason)


def _waiting(pod: Pod) -> dict[str, tuple[str, str]]:
    """By kind of trouble, the first container that waits for it, and the kubelet's reason."""
    found: dict[str, tuple[str, str]] = {}
    for each in pod.status.init_container_statuses + pod.status.container_statuses:
        reason = each.state.waiting.reason if each.state and each.state.waiting else ""
        if reason in _BY_WAITING_REASON:
            found.setdefault(_BY_WAITING_REASON[reason], (each.name, reason))
    return found


def explain_start(inquiry: Inquiry, story: Story[Pod], span: PodSpan, who: str) -> Finding | None:
    """The last thing that kept a Pod from starting on its node, if anything did."""
    if not span.scheduled_at:
        return None
    troubled = [each for each in story.versions if _waiting(each.state)]
    heard = [each for each in story.heard if _kind_of(each)]
    if troubled:
        at, (kind, (container, reason)) = (
            troubled[-1].observed_at,
            next(iter(_waiting(troubled[-1].state).items())),
        )
    elif heard:
        at, kind, container, reason = heard[-1].last_at, _kind_of(heard[-1]) or "", "", ""
    else:
        return None
    pod = story.asked(at)
    if troubled:
        # A Pod counts as running once any container is, so the last state decides.
        fixed_at = next((each.observed_at for each in story.versions if each.observed_at > at), None)
    else:
        moved_on = [
            each.first_at for each in story.events("Pulling", "Created") if each.first_at > at + SECOND
        ]
        fixed_at = span.running_at or min(moved_on, default=None)
    until = fixed_at or span.ended_at
    when = When("scheduling", until is None, at, span.scheduled_at, until)
    containers = pod.spec.init_containers + pod.spec.containers if pod else []
    image = next((f"the image {each.image}" for each in containers if each.name == container), "an image")
    what, advice = _TROUBLES[kind]
    node = pod.spec.node_name if pod else ""
    # The longest is the one with the cause in it, rather than "Error: ErrImagePull".
    message = max((each.event.message for each in heard if _kind_of(each) == kind), key=len, default="")
    summary = f"Node {node} " if node else "Its node "
    summary += f"{when.tense('cannot', 'could not')} {what.format(image=image)} for {who}"
    summary += f", which held it up for {between(span.scheduled_at, until)}." if until else "."
    evidence = [f"Container {container} {when.be} waiting: {reason}."] if reason else []
    cause = when.cause(
        kind, summary, evidence, advice, message=message or None, pod=story.reference, node=node or None
    )
    return Finding(sentences(summary, quoted("The kubelet", message)), [cause])


def explain_slow_start(inquiry: Inquiry, story: Story[Pod], span: PodSpan, who: str) -> Finding:
    since = span.scheduled_at or span.created_at
    when = When("scheduling", True, inquiry.at, since)
    pulls = story.events("Pulling", "Pulled")
    pulling = bool(pulls) and pulls[-1].event.reason == "Pulling"
    scheduled = story.last("scheduled")
    node = scheduled.node if scheduled else None
    summary = f"The scheduler gave {who} node {node} {between(since, inquiry.at)} ago, and "
    summary += (
        "an image is still being pulled." if pulling else "it is still starting, with no error on record."
    )
    evidence = [quoted("The kubelet", pulls[-1].event.message)] if pulling else []
    advice = "Wait. A large image or an init container can take minutes."
    return Finding.of(when.cause("starting", summary, evidence, advice, pod=story.reference, node=node))

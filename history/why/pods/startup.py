"""What stops Pods around the scheduler: their creation before it, and images and mounts after it."""

from datetime import datetime

from history.kubernetes.messages.scheduling import parse_quota_refusal
from history.kubernetes.objects import Pod
from history.lifecycle.sightings import Sighting
from history.lifecycle.view import LifeView
from history.times import SECOND
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import Phrase
from history.why.parts.records import Inquiry, Pods, PodSpan
from history.words import between, times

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


def explain_creation(inquiry: Inquiry, pods: Pods, since: datetime, *, wanted: bool) -> Chapter | None:
    """Pods that the API server refused. They are `wanted` if the job should have had more from `since` on."""
    refusals = [each for owner in pods.owners for each in owner.sightings("FailedCreate", "FailedCreatePod")]
    if not refusals:
        return None
    last = max(refusals, key=lambda each: each.times[-1])
    first_at = min(each.at for each in refusals)
    # Events have whole seconds, and a controller creates what it can before it reports the rest.
    relief = min(
        (each.created_at for each in pods.spans if each.created_at > last.times[-1] + SECOND), default=None
    )
    current = wanted and relief is None and last.times[-1] >= since - SECOND
    when = When(
        "scheduling", current, last.times[-1], first_at, None if current else relief or last.times[-1]
    )
    message, cannot = last.event.message, when.tense("cannot", "could not")
    evidence = [f"The API server refused {times(sum(each.event.count for each in refusals))}."]
    quota = parse_quota_refusal(inquiry.records.shown(message))
    if quota is None:
        clause = f"its Pods {cannot} be created{inquiry.quote(message, ': the API server said ')}"
        advice = "Correct what the message names, such as a missing ServiceAccount or a policy."
        return Chapter.of(when.diagnose("pod-creation", clause, advice, evidence=evidence, message=message))
    clause = f"its Pods {cannot} be created: the namespace's ResourceQuota {quota.name} "
    advice = (
        "A ResourceQuota is separate from Kueue's quota. Have it raised, or stop other Pods in the namespace."
    )
    if quota.unspecified:
        clause += f"demands {quota.unspecified}"
        advice = "Set those requests or limits on every container."
    elif quota.limited:
        clause += f"allows {quota.limited}, with {quota.used} in use, and a Pod needs {quota.requested}"
    else:
        clause += f"{when.be} used up"
    return Chapter.of(when.diagnose("resource-quota", clause, advice, evidence=evidence, message=message))


def _kind_of(heard: Sighting) -> str | None:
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


def explain_start(inquiry: Inquiry, view: LifeView, span: PodSpan, who: Phrase) -> Chapter | None:
    """The last thing that kept a Pod from starting on its node, if anything did."""
    if not span.scheduled_at:
        return None
    troubled = [each for each in view.versions if _waiting(each.state)]
    heard = [each for each in view.events if _kind_of(each)]
    if troubled:
        at, (kind, (container, reason)) = (
            troubled[-1].observed_at,
            next(iter(_waiting(troubled[-1].state).items())),
        )
    elif heard:
        at, kind, container, reason = heard[-1].times[-1], _kind_of(heard[-1]) or "", "", ""
    else:
        return None
    pod: Pod | None = view.asked(at)
    if troubled:
        # A Pod counts as running once any container is, so the last state decides.
        fixed_at = next((each.observed_at for each in view.versions if each.observed_at > at), None)
    else:
        moved_on = [each.at for each in view.sightings("Pulling", "Created") if each.at > at + SECOND]
        fixed_at = span.running_at or min(moved_on, default=None)
    until = fixed_at or span.ended_at
    when = When("scheduling", until is None, at, span.scheduled_at, until)
    containers = pod.spec.init_containers + pod.spec.containers if pod else []
    image = next((f"the image {each.image}" for each in containers if each.name == container), "an image")
    what, advice = _TROUBLES[kind]
    node = pod.spec.node_name if pod else ""
    # The longest is the one with the cause in it, rather than "Error: ErrImagePull".
    message = max((each.event.message for each in heard if _kind_of(each) == kind), key=len, default="")
    diagnosis = when.diagnose(
        kind,
        [
            f"node {node} " if node else "its node ",
            f"{when.tense('cannot', 'could not')} {what.format(image=image)} for ",
            who,
            f", which held it up for {between(span.scheduled_at, until)}" if until else "",
        ],
        advice,
        details=[inquiry.quote(message, "the kubelet said ")],
        evidence=[f"Container {container} {when.be} waiting: {reason}."] if reason else [],
        message=message or None,
        pod=view.reference,
        node=node or None,
    )
    return Chapter.of(diagnosis)


def explain_slow_start(inquiry: Inquiry, view: LifeView, span: PodSpan, who: Phrase) -> Chapter:
    since = span.scheduled_at or span.created_at
    when = When("scheduling", True, inquiry.at, since)
    pulls = view.sightings("Pulling", "Pulled")
    pulling = bool(pulls) and pulls[-1].event.reason == "Pulling"
    scheduled = view.last("scheduled")
    node = scheduled.node if scheduled else None
    doing = "still pulling an image" if pulling else "still starting, with no error on record"
    clause: Phrase = [who, f" got node {node} {between(since, inquiry.at)} ago, and is {doing}"]
    evidence = [inquiry.quote(pulls[-1].event.message, "The kubelet said: ")] if pulling else []
    advice = "Wait. A large image or an init container can take minutes."
    return Chapter.of(
        when.diagnose("starting", clause, advice, evidence=evidence, pod=view.reference, node=node)
    )

"""Why a Pod had no node, and what got it one."""

from datetime import datetime

from history.contract.decisions.why import Scheduling
from history.kubernetes.messages.nodes import scale_up_told_by
from history.kubernetes.messages.scheduling import UNKNOWN, Refusal, Unschedulable, parse_unschedulable
from history.kubernetes.objects import Pod
from history.lifecycle.sightings import Sighting
from history.lifecycle.view import LifeView
from history.times import SECOND
from history.why.parts.diagnoses import Chapter, Diagnosis, When
from history.why.parts.phrases import Phrase
from history.why.parts.records import Inquiry
from history.why.pods import nodes
from history.why.pods.autoscalers import explain_scale_up
from history.why.pods.refusals import RefusedPod, RuledOut
from history.words import between, counted, listed

_MOST_REASONS = 50
# So few can all stand in one sentence.
_FEW_REASONS = 4


def explain_refusal(
    inquiry: Inquiry, view: LifeView, until: datetime | None, pod_count: int, who: Phrase
) -> Chapter | None:
    """The scheduler's last refusal, if any. `until` ends the wait, and `who` is the Pod in a sentence."""
    conditions = [fact for fact in view.facts if fact.type == "unschedulable" and fact.message]
    refused = view.sightings("FailedScheduling")
    others = [each for each in refused if not _is_the_schedulers(each) and not scale_up_told_by(each.event)]
    own = [each for each in refused if _is_the_schedulers(each)] or ([] if conditions else others)
    if not conditions and not own:
        return _by_an_autoscaler(inquiry, view, refused, until, who)
    # The condition has the whole text, and an Event may keep an older one.
    message = conditions[-1].message if conditions else own[-1].event.message
    at = min(max([fact.order for fact in conditions] + [each.times[-1] for each in own]), until or inquiry.at)
    since = min([at, *(fact.at for fact in conditions), *(each.at for each in own)])
    when, told = When("scheduling", until is None, at, since, until), parse_unschedulable(message)
    refusals = told.refusals[:_MOST_REASONS] or [Refusal(UNKNOWN, None, message)]
    reasons = list(map(RefusedPod(inquiry, when, view.asked(at), told).reason, refusals))
    reasons.sort(key=lambda each: (not each.decisive, not each.meant_for_it, each.diagnosis.minor))
    nominated, scale_up = view.last("nominated"), explain_scale_up(inquiry, view, when)
    scheduling = Scheduling(
        pod=view.reference,
        pod_count=pod_count,
        attempts=max(len(conditions), sum(each.event.count for each in own)),
        message=message,
        total_nodes=told.total_nodes,
        counted_nodes=told.counted_nodes,
        all_nodes_counted=told.all_nodes_counted,
        nominated_node=nominated.node if nominated else None,
    )
    diagnoses = [*(each.diagnosis for each in reasons), *filter(None, [scale_up])]
    for each in diagnoses:
        each.cause.pod, each.cause.pod_count = view.reference, pod_count
    first = diagnoses[0]
    first.minor, first.cause.message = False, message
    first.cause.evidence += _evidence(inquiry, scheduling, told, [each for each in others if each not in own])
    if pod_count > 1:
        who = [who, f" and {counted(pod_count - 1, 'other')}"]
    length = f" for {between(since, until)}" if until and view.last("queued") else ""
    matters, rest = _what_matters(reasons)
    lead: Phrase = [who, f" {when.tense('have' if pod_count > 1 else 'has', 'had')} no node{length}"]
    chapter = Chapter([lead, ": ", matters], diagnoses, scheduling=scheduling)
    chapter.details += filter(None, [_relief(inquiry, view, when), scale_up.clause if scale_up else "", rest])
    if nominated and when.current:
        chapter.details.append(f"the scheduler is making room for it on node {nominated.node}")
    chapter.bare = matters
    return chapter


def _what_matters(reasons: list[RuledOut]) -> tuple[Phrase, Phrase]:
    """Why the nodes that it could use would not do, then a sentence on those not meant for it."""
    first = reasons[0]
    if first.decisive or not first.predicate:
        return first.decisive or first.diagnosis.clause, ""
    near = [each for each in reasons if each.meant_for_it or len(reasons) <= _FEW_REASONS] or reasons
    far = [each for each in reasons if each not in near]
    counts = [f"{each.diagnosis.cause.nodes:,} {each.predicate}" for each in near[1:]]
    matters = listed(
        [f"{counted(first.diagnosis.cause.nodes or 0, 'node')} {first.predicate}", *counts],
        most=_FEW_REASONS,
        last=", and ",
    )
    others = [f"{each.diagnosis.cause.nodes:,} {each.predicate}" for each in far[:2]]
    if more := sum(each.diagnosis.cause.nodes or 0 for each in far[2:]):
        others.append(f"{more:,} more would not do either")
    rest = listed(others, last=", and ")
    return matters, f"of the other nodes, {rest}" * bool(far)


def _evidence(
    inquiry: Inquiry, scheduling: Scheduling, told: Unschedulable, others: list[Sighting]
) -> list[str]:
    lines = [f"The scheduler tried {scheduling.attempts:,} times."] * (scheduling.attempts > 1)
    total = counted(told.total_nodes or 0, "node")
    if told.counted_nodes and told.all_nodes_counted is None:
        lines.append(f"Some of the {total} count under several reasons.")
    elif told.counted_nodes and told.all_nodes_counted:
        lines.append(f"The scheduler's reasons account for all {total}.")
    elif told.counted_nodes:
        rest = counted((told.total_nodes or 0) - told.counted_nodes, "node")
        lines.append(f"The message {'is cut short, and ' * told.cut_short}says nothing of {rest}.")
    latest = {each.event.reporter or "Another controller": each.event.message for each in others}
    return lines + [inquiry.quote(said, f"{name} said: ") for name, said in latest.items() if said]


def _relief(inquiry: Inquiry, view: LifeView, when: When) -> str:
    """What had changed, in the Pod or in the node that it got, since it was last refused."""
    scheduled = view.last("scheduled")
    refused: Pod | None = view.asked(when.since or when.at)
    if not scheduled or not refused or not when.since:
        return ""
    got = f"it got node {scheduled.node}"
    placed: Pod = view.asked(min(scheduled.order + SECOND, inquiry.at))
    before, after = (inquiry.revision("Node", scheduled.node, each) for each in (when.at, scheduled.order))
    added = [each for each in placed.spec.tolerations if each not in refused.spec.tolerations]
    if after:
        taints = nodes.untolerated(after, refused.spec)
        added = [each for each in added if any(taint.tolerated_by(each) for taint in taints)]
    if added:
        names = [f"{each.key}={each.value}" if each.value else each.key or "every taint" for each in added]
        return f"{got} once it was given a toleration for {listed(names)}"
    if after and not before and not after.inferred:
        return f"{got} once that had joined the cluster"
    if after and before and nodes.is_cordoned(before, refused.spec):
        return f"{got} once that was uncordoned"
    if after and before and (taints := nodes.untolerated(before, refused.spec)):
        return f"{got} once that had lost the taint {listed([each.name for each in taints])}"
    nominated = view.last("nominated")
    return (
        f"{got}, to which the scheduler had nominated it"
        if nominated and nominated.node == scheduled.node
        else ""
    )


def _is_the_schedulers(sighting: Sighting) -> bool:
    """Autoscalers write FailedScheduling too, in their own words."""
    event = sighting.event
    return "scheduler" in event.reporter or parse_unschedulable(event.message).total_nodes is not None


def _by_an_autoscaler(
    inquiry: Inquiry, view: LifeView, refused: list[Sighting], until: datetime | None, who: Phrase
) -> Chapter | None:
    """For when the scheduler's own word is not on record."""
    said = refused or view.sightings("NotTriggerScaleUp", "TriggeredScaleUp", "FailedScaleUp")
    if not said:
        return None
    when = When("scheduling", until is None, said[-1].times[-1], said[0].at, until)
    verdict: Diagnosis | None = explain_scale_up(inquiry, view, when)
    if not verdict:
        return None
    verdict.cause.pod = view.reference
    return Chapter([who, f" {when.have} no node, and ", verdict.clause], [verdict], bare=verdict.clause)


def explain_gate(inquiry: Inquiry, view: LifeView, who: Phrase) -> Chapter:
    """For a Pod that has no node, and that the scheduler has not refused."""
    when = When("scheduling", True, inquiry.at, view.life.created_at)
    pod: Pod | None = view.asked(inquiry.at)
    if gates := [each.name for each in pod.spec.scheduling_gates] if pod else []:
        clause: Phrase = [
            "the scheduler ignores ",
            who,
            f" until its scheduling gate {listed(gates)} is removed",
        ]
        advice = "That is up to the controller that set the gate. Read its log if this lasts."
        return Chapter.of(when.diagnose("scheduling-gate", clause, advice, pod=view.reference))
    name = (pod.spec.scheduler_name if pod else "") or "default-scheduler"
    advice = f"If this lasts, check that the scheduler {name} is running."
    return Chapter.of(
        when.diagnose("unscheduled", ["the scheduler has said nothing of ", who], advice, pod=view.reference)
    )

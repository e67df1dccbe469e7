"""Why a Pod had no node."""

from datetime import datetime

from history.contract.why import Scheduling
from history.kubernetes.messages.scheduling import UNKNOWN, Refusal, Unschedulable, parse_unschedulable
from history.kubernetes.objects import Pod
from history.why.findings import Finding, Inquiry, When
from history.why.records import Heard, Story
from history.why.refusals import Placement
from history.why.words import between, counted, listed, quoted, sentences

_AUTOSCALER_REASONS = ("TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp", "Nominated")
_MOST_REASONS = 50


def explain_refusal(
    inquiry: Inquiry, story: Story[Pod], until: datetime | None, pod_count: int, who: str
) -> Finding | None:
    """The scheduler's last refusal, if any. `until` ends the wait, and `who` is the Pod in a sentence."""
    conditions = [fact for fact in story.facts if fact.type == "unschedulable" and fact.message]
    refused = story.events("FailedScheduling")
    own = [each for each in refused if _is_the_schedulers(each)] or ([] if conditions else refused)
    if not conditions and not own:
        return None
    # The condition has the whole text, and an Event may keep an older one.
    message = conditions[-1].message if conditions else own[-1].event.message
    moments = [fact.order for fact in conditions] + [each.last_at for each in own]
    at = min(max(moments), until or inquiry.at)
    since = min([fact.at for fact in conditions] + [each.first_at for each in own])
    when = When("scheduling", until is None, at, min(since, at), until)
    told = parse_unschedulable(message)
    placement = Placement(inquiry, when, story.asked(at), told)
    refusals = told.refusals[:_MOST_REASONS] or [Refusal(UNKNOWN, None, message)]
    reasons = [placement.reason(each) for each in refusals]
    nominated = story.last("nominated")
    scheduling = Scheduling(
        pod=story.reference,
        pod_count=pod_count,
        attempts=max(len(conditions), sum(each.times for each in own)),
        message=message,
        total_nodes=told.total_nodes,
        counted_nodes=told.counted_nodes,
        all_nodes_counted=told.all_nodes_counted,
        nominated_node=nominated.node if nominated else None,
    )
    causes = [each.cause for each in reasons]
    for cause in causes:
        cause.pod, cause.pod_count = story.reference, pod_count
    causes[0].message = message
    others = [each for each in refused if each not in own] + story.events(*_AUTOSCALER_REASONS)
    latest = {
        each.event.reporter: each.event.message for each in sorted(others, key=lambda each: each.last_at)
    }
    causes[0].evidence += filter(
        None, (quoted(name or "Another controller", said) for name, said in latest.items())
    )
    if pod_count > 1:
        who += f" and {counted(pod_count - 1, 'other')}"
    lead = f"The scheduler finds no node for {who}"
    if until and not story.last("queued"):
        lead = f"The scheduler found no node for {who}"
    elif until:
        lead = f"For {between(since, until)} the scheduler found no node for {who}"
    if scheduling.attempts > 1:
        lead += f", in {scheduling.attempts:,} tries"
    clauses = listed([each.clause for each in reasons], most=6, last=", and ")
    headline = sentences(
        f"{lead}." if told.counted_nodes else f"{lead}: {clauses}.",
        *[each.decisive for each in reasons if each.decisive][:2],
        f"Of {counted(told.total_nodes or 0, 'node')}, {clauses}." if told.counted_nodes else "",
        _accounting(told),
        f"It {when.be} nominated to node {nominated.node}." if nominated else "",
    )
    return Finding(headline, causes, scheduling)


def _is_the_schedulers(heard: Heard) -> bool:
    """Autoscalers write FailedScheduling too, in their own words."""
    event = heard.event
    return "scheduler" in event.reporter or parse_unschedulable(event.message).total_nodes is not None


def _accounting(told: Unschedulable) -> str:
    if not told.counted_nodes:
        return ""
    if told.all_nodes_counted is None:
        return "Some nodes count under several of these."
    if told.all_nodes_counted:
        return "That accounts for every node." if len(told.refusals) > 1 else ""
    rest = counted((told.total_nodes or 0) - told.counted_nodes, "node")
    return f"The message {'is cut short, and ' * told.cut_short}says nothing of {rest}."


def explain_gate(inquiry: Inquiry, story: Story[Pod], who: str) -> Finding:
    """For a Pod that has no node, and that the scheduler has not refused."""
    when = When("scheduling", True, inquiry.at, story.created_at)
    pod = story.asked(inquiry.at)
    if gates := [each.name for each in pod.spec.scheduling_gates] if pod else []:
        summary = f"The scheduler ignores {who} until its scheduling gate {listed(gates)} is removed."
        advice = "That is up to the controller that set the gate. Read its log if this lasts."
        return Finding.of(when.cause("scheduling-gate", summary, [], advice, pod=story.reference))
    name = (pod.spec.scheduler_name if pod else "") or "default-scheduler"
    summary = f"The scheduler has said nothing of {who} in {between(story.created_at, inquiry.at)}."
    advice = f"If this lasts, check that the scheduler {name} is running."
    return Finding.of(when.cause("unscheduled", summary, [], advice, pod=story.reference))

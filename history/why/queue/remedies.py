"""The changes that the model has confirmed, as far as the caller may know of them."""

from history.admission import advice, results
from history.admission.advice import Advice, Change, advise, changed
from history.admission.assessment import can_ever_fit
from history.admission.scheduling.nomination import nominate
from history.admission.state.snapshot import place_of
from history.contract.decisions.why import Edit, Remedy
from history.kubernetes.quantities import format_quantity
from history.why.parts.diagnoses import Chapter
from history.why.parts.phrases import Phrase, as_text, parties
from history.why.queue.hearing import Hearing
from history.words import listed, series

# Causes about which the model can be asked what would help.
_OF_THE_MODEL = (
    *("quota", "exceeds-quota", "topology", "no-flavor", "stopped-queue"),
    *("strict-fifo", "in-line", "kept-for-head", "set-aside"),
)
_MOST_VICTIMS = 3
_MOST_TRIED = 50
# Each change is tried on all that wait. With more than these, only a wait that goes on is worth the time.
_CROWD = 10


def add_remedies(hearing: Hearing, chapter: Chapter) -> None:
    """To the chapter's first cause, as values and as advice."""
    first, assessment, when = chapter.diagnoses[0], hearing.assessment, hearing.when
    if first.cause.kind not in _OF_THE_MODEL or not hearing.trusts_model:
        return
    if assessment.outcome not in ("not-now", "never") or assessment.unrecorded:
        return
    pending = sum(not each.reservation for each in hearing.snapshot.workloads.values())
    if not when.current and pending > _CROWD:
        first.advice.append(
            "For the changes that would have admitted it, ask with --at and a moment of that wait."
        )
        return
    confirmed = advise(hearing.snapshot, hearing.uid)
    shown = [each for each in confirmed if all(_may_know(hearing, change) for change in each.changes)]
    first.cause.remedies = [_remedy(hearing, each) for each in shown]
    sentences = [_sentence(hearing, each) for each in shown]
    if first.cause.kind == "stopped-queue":
        first.advice = sentences or first.advice
        return
    if not hearing.sees_queues:
        sentences.append("An administrator's `why` tells what else would admit it.")
    elif not confirmed:
        would = when.tense("would admit it now", "would have admitted it")
        sentences.append(f"No change to its priority, its size, or its queue's quota or policy {would}.")
    elif _may_not_preempt(hearing) and not any(_is_priority(each) for each in confirmed):
        sentences.append(
            "No priority helps here: without borrowWithinCohort, Kueue preempts nothing for a request above "
            "the queue's nominal quota."
        )
    if when.current and assessment.can_ever_fit is not None:
        sentences[:0] = filter(None, [_what_waiting_does(hearing)])
    # The own advice of these causes only says whether waiting helps.
    is_said = first.curable or first.cause.kind == "exceeds-quota"
    first.advice = (sentences + first.advice * (not is_said)) or first.advice


def _what_waiting_does(hearing: Hearing) -> str:
    if not hearing.assessment.can_ever_fit:
        return "Waiting will not help."
    if not (behind := hearing.obstacles(results.BehindHead)):
        return "Wait: it fits once others have finished."
    place = place_of(hearing.snapshot, hearing.uid)
    must_go_first = place.ahead if place and any(each.reason == "strict-fifo" for each in behind) else []
    if all(can_ever_fit(hearing.snapshot, uid) for uid in must_go_first[:_MOST_TRIED]):
        return "Wait for its turn."
    return (
        "Waiting may not help: one of those ahead of it cannot fit, and must go first." * hearing.sees_queues
    )


def _may_not_preempt(hearing: Hearing) -> bool:
    short = hearing.obstacles(results.Shortfall)
    return bool(short) and not any(each.may_preempt for each in short)


def _is_priority(option: Advice) -> bool:
    return any(isinstance(each, advice.RaisePriority) for each in option.changes)


def _may_know(hearing: Hearing, change: Change) -> bool:
    """A priority would tell the policy, and a size what is free, unless Kueue's message already does."""
    records = hearing.records
    if isinstance(change, advice.AskForFewerPods | advice.AskForLess):
        in_full = hearing.sees_queues and (records.may_list("Node") or not hearing.obstacles(results.NoRoom))
        return in_full or (len(hearing.told) == len(hearing.assessment.obstacles) and hearing.agrees)
    if isinstance(change, advice.LiftStop) and change.kind == "LocalQueue":
        return records.may_list("LocalQueue", hearing.namespace)
    return hearing.sees_queues or isinstance(change, advice.Reactivate)


def _remedy(hearing: Hearing, option: Advice) -> Remedy:
    return Remedy([_edit(hearing, each) for each in option.changes], option.then.outcome)


def _edit(hearing: Hearing, change: Change) -> Edit:
    reference = hearing.view.reference
    # A variant copies its parent.
    parent = reference.owner if reference.owner and reference.owner.kind == "Workload" else reference
    own = "Workload", parent.name or ""
    match change:
        case advice.RaiseQuota():
            where = {"flavor": change.flavor, "resource": change.resource}
            return Edit(change.kind, change.name, change.field, change.before, change.after, **where)
        case advice.SetPolicy():
            field = f"preemption.{change.field}" + ".policy" * (change.field == "borrowWithinCohort")
            return Edit("ClusterQueue", change.queue, field, change.before, change.after)
        case advice.LiftStop():
            return Edit(change.kind, change.name, "stopPolicy", change.before, "None")
        case advice.Reactivate():
            return Edit(*own, "active", "false", "true")
        case advice.RaisePriority():
            return Edit(*own, "priority", change.before, change.after)
        case advice.AskForFewerPods():
            return Edit(*own, "count", change.before, change.after, pod_set=change.pod_set)
        case advice.AskForLess():
            where = {"resource": change.resource, "pod_set": change.pod_set}
            return Edit(*own, "requests", change.before, change.after, **where)


def _sentence(hearing: Hearing, option: Advice) -> str:
    """As in "ClusterQueue ranking: raise lendingLimit of nvidia.com/gpu in h100 from 4 to 6"."""
    by_object: dict[str, list[str]] = {}
    reference = hearing.view.reference
    is_variant = reference.owner and reference.owner.kind == "Workload"
    owner = reference.root_owner if is_variant else reference.owner
    for edit in (_edit(hearing, each) for each in option.changes):
        # A job's size is set on the job, and Kueue copies it.
        target = owner if owner and edit.pod_set else edit
        by_object.setdefault(f"{target.kind} {target.name}", []).append(_step(hearing, edit))
    steps: list[Phrase] = [f"{name}: {listed(each, most=len(each))}" for name, each in by_object.items()]
    victims = hearing.references(each.uid for each in option.then.victims[:_MOST_VICTIMS])
    then: Phrase = [", so that it preempts ", parties(victims, len(option.then.victims))] if victims else ""
    for_others = ", which serves those ahead of it too" * _serves_others(hearing, option)
    return as_text([series(steps, most=len(steps), last="; and "), then, for_others])


def _serves_others(hearing: Hearing, option: Advice) -> bool:
    """Says why a quota must be raised by more than the Workload lacks."""
    raised = [each for each in option.changes if isinstance(each, advice.RaiseQuota)]
    place = place_of(hearing.snapshot, hearing.uid) if raised else None
    if not place or not place.ahead:
        return False
    after = changed(hearing.snapshot, hearing.uid, option.changes)
    return any(
        nominate(after, after.workloads[uid], after.tree.queues[hearing.queue_name]).can_go
        for uid in place.ahead
    )


def _step(hearing: Hearing, edit: Edit) -> str:
    if isinstance(edit.before, str) or isinstance(edit.after, str):
        return f"set {edit.field} from {edit.before} to {edit.after}"
    several = len(hearing.snapshot.workloads[hearing.uid].pod_sets) > 1
    what = {"count": "the number of Pods", "requests": "each Pod's request"}.get(edit.field, edit.field)
    what += f" of {edit.resource}" * bool(edit.resource) + f" in {edit.flavor}" * bool(edit.flavor)
    what += f" in pod set {edit.pod_set}" * (several and bool(edit.pod_set))
    before, after = (
        format_quantity(edit.resource, each) if edit.resource else f"{each:.0f}"
        for each in (edit.before, edit.after)
    )
    return f"{'raise' if edit.after > edit.before else 'lower'} {what} from {before} to {after}"

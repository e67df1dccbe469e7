"""Waits that are about other Workloads: those ahead of it, and those that it has preempted."""

from datetime import timedelta

from history.admission import results
from history.contract.wire import Reference
from history.kubernetes.messages.pending import parse_victim_count
from history.times import EPOCH, NEVER, SECOND
from history.why.parts.amounts import amount
from history.why.parts.diagnoses import Diagnosis
from history.why.parts.phrases import IT, Phrase, parties
from history.why.queue.hearing import Hearing
from history.words import between, counted, listed

# Ten times the grace period that Pods have by default.
_OVERDUE = timedelta(minutes=5)
_MOST_NAMED = 10
_ASK_AN_ADMINISTRATOR = "Ask an administrator what holds the other workload."


def not_its_turn(hearing: Hearing) -> list[Diagnosis]:
    found = (_diagnose(hearing, each) for each in hearing.assessment.obstacles)
    return [each for each in found if each]


def is_lasting(hearing: Hearing) -> bool:
    """Whether the one in its way is itself stuck. Any other is about to get quota, or is only a twin."""
    heads: list[str] = [each.reason for each in hearing.obstacles(results.BehindHead)]
    heads += [each.reason for each in hearing.obstacles(results.KeptFor)]
    closed = any(map(hearing.obstacles, (results.AwaitingPodsReady, results.PreemptionGated)))
    return closed or "strict-fifo" in heads or "blocked" in heads


def blocked(hearing: Hearing) -> Diagnosis | None:
    """For Kueue's message on blockAdmission, which does not say whose Pods it awaits."""
    awaited = hearing.obstacles(results.AwaitingPodsReady) if hearing.told_cause == "pods-ready" else []
    return _diagnose(hearing, awaited[0]) if awaited else None


def _diagnose(hearing: Hearing, obstacle: results.Obstacle) -> Diagnosis | None:
    when = hearing.when
    match obstacle:
        case results.BehindHead():
            return _behind(hearing, obstacle)
        case results.KeptFor():
            return _kept_out(hearing, obstacle)
        case results.SetAsideWith():
            twins = hearing.references([obstacle.twin])
            clause: Phrase = [
                f"Kueue {when.have} written no reason on it, having set it aside with ",
                parties(twins),
                ", which asks for the same",
            ]
            advice = "Kueue tries both again whenever quota is freed."
            return when.diagnose("set-aside", clause, advice, blocked_by=next(iter(twins), None))
        case results.TakenByThoseAhead():
            ahead = hearing.references(obstacle.workloads[:_MOST_NAMED])
            clause = [
                f"the free quota {when.be} going to ",
                parties(ahead, len(obstacle.workloads)),
                ", ahead of it",
            ]
            return when.diagnose(
                "in-line", clause, "Its turn comes after theirs.", blocked_by=next(iter(ahead), None)
            )
        case results.AwaitingPodsReady():
            slow = hearing.references(obstacle.workloads[:_MOST_NAMED])
            clause = [
                f"Kueue {when.be} admitting nothing until the Pods of ",
                parties(slow, len(obstacle.workloads)),
                " become ready",
            ]
            return when.diagnose(
                "pods-ready", clause, *map(_ask_of, slow[:1]), blocked_by=next(iter(slow), None)
            )
        case results.PreemptionGated():
            clause = f"it must preempt, and its preemption gate {listed(obstacle.gates)} {when.be} closed"
            return when.diagnose("gated", clause, "Whatever set the gate must open it.")
    return None


def _ask_of(other: Reference) -> str:
    if other.resolution == "hidden":
        return _ASK_AN_ADMINISTRATOR
    return f"See what holds the other, with `kueue-history why {other.label}`."


def _behind(hearing: Hearing, behind: results.BehindHead) -> Diagnosis:
    when, [head] = hearing.when, hearing.references([behind.head])
    clause: Phrase = [IT, f" {when.be} behind ", head]
    if behind.reason == "preempting":
        clause = [clause, f", which {when.be} waiting for its own victims to stop"]
    elif hearing.sees_queues:
        clause = [clause, f" in ClusterQueue {hearing.queue_name}, which is StrictFIFO and lets nothing pass"]
    kind = "strict-fifo" if behind.reason == "strict-fifo" and hearing.sees_queues else "in-line"
    return when.diagnose(
        kind, clause, _ask_of(head), details=[_precedence(hearing, behind.head, head)], blocked_by=head
    )


def _precedence(hearing: Hearing, uid: str, head: Reference) -> Phrase:
    """Says where the two differ, if the head is not simply the older."""
    snapshot, have = hearing.snapshot, hearing.when.have
    ours, theirs = snapshot.workloads[hearing.uid], snapshot.workloads[uid]
    usages = snapshot.usages(snapshot.tree.queues[hearing.queue_name])
    if usages.get(theirs.local_queue, 0.0) < usages.get(ours.local_queue, 0.0):
        return (
            f"that one's LocalQueue {have} used less, which counts under admission fair sharing"
            * hearing.sees_queues
        )
    if theirs.priority > ours.priority and head.resolution != "hidden":
        boosted = ", with its boost" * (theirs.priority != theirs.state.spec.priority)
        return f"that one {have} the higher priority{boosted} ({theirs.priority} against {ours.priority})"
    return ""


def _kept_out(hearing: Hearing, kept: results.KeptFor) -> Diagnosis:
    when, [head] = hearing.when, hearing.references([kept.head])
    if not hearing.sees_queues:
        clause = (
            f"the quota that it needs {when.be} being kept for a workload that "
            f"{when.tense('goes', 'went')} first"
        )
        return when.diagnose("kept-for-head", clause, _ASK_AN_ADMINISTRATOR)
    what = listed([amount(name, value) for each in kept.amounts.values() for name, value in each.items()])
    role = {"blocked": "the blocked head", "preempting": "the preempting head", "admitted": "the head"}
    verb = "giving the free quota to" if kept.reason == "admitted" else "keeping the free quota for"
    return when.diagnose(
        "kept-for-head",
        [
            f"Kueue {when.be} {verb} ",
            head,
            f", {role[kept.reason]} of ClusterQueue {kept.queue}",
        ],
        _ask_of(head),
        details=[
            f"that one {when.tense('comes', 'came')} first in each cycle, and {when.have} a claim on {what}"
        ],
        blocked_by=head,
    )


def failed_preemption(hearing: Hearing) -> Diagnosis:
    count = parse_victim_count(hearing.message) or 1
    return hearing.when.diagnose(
        "preemption-failed",
        f"Kueue tried to preempt {counted(count, 'workload')} for it, and the eviction failed",
        "Kueue tries again by itself. If this lasts, its log has the API server's error.",
    )


def victims_stopping(hearing: Hearing) -> Diagnosis | None:
    """None if the record shows that they have all given up their quota."""
    when, snapshot = hearing.when, hearing.snapshot
    own = [each for each in hearing.records.caused_by(hearing.uid) if each.at <= when.at + SECOND]
    evicted = [
        each.uid
        for each in hearing.assessment.victims
        if (held := snapshot.workloads[each.uid].reservation) and held.evicted
    ]
    stopping = {
        each.victim: each.at
        for each in own
        if each.victim in evicted or (each.attempt and (each.released_at or NEVER) > when.at)
    }
    # Kueue also counts on Workloads that someone else has evicted.
    others = [uid for uid in evicted if uid not in stopping]
    if not stopping and not others and own and hearing.on_record:
        return None
    uids = [*stopping, *others]
    victims, since = hearing.references(uids[:_MOST_NAMED]), min(stopping.values(), default=EPOCH)
    count = len(uids) or parse_victim_count(hearing.message) or 1
    whom = parties(victims, count) if victims else counted(count, "workload")
    overdue = bool(stopping) and when.at - since >= _OVERDUE
    ago = f" {between(since, when.at)} {when.tense('ago', 'before')}" * overdue
    which = ", already evicted," if others else f", which it {when.tense('', 'had ')}preempted{ago},"
    advice = ["Such a wait needs nothing: a victim gives up its quota once its job has stopped."]
    if overdue:
        advice = [
            "A victim keeps its quota until its job has stopped, and this one has not: look for "
            "Pods stuck in Terminating, or a job controller that is down.",
            *map(_ask_of, victims[:1]),
        ]
    return when.diagnose(
        "preemption",
        [whom, which, f" still {when.tense('holds' if count == 1 else 'hold', 'held')} quota"],
        *advice,
        blocked_by=next(iter(victims), None),
    )

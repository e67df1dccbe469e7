"""A Workload that is preempted again and again, or in a loop with its own victims."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from history.contract.decisions.why import Interruption
from history.why.evictions.aftermath import work_lost
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Phrase, as_text, parties
from history.why.parts.records import EvictionLink, Inquiry, Queued
from history.words import counted, times

AGAIN_AND_AGAIN = 3

# One preemption each way can follow from an edit of a priority or a quota.
_LEAST_ROUNDS = 2
_LONGEST_LOOP = 4
_QUIET_ROUNDS, _SHORTEST_QUIET = 3, timedelta(minutes=10)


def find_loop(
    uid: str, suffered_by: Callable[[Sequence[str]], Sequence[EvictionLink]]
) -> list[tuple[str, int]]:
    """The shortest ring through it: its preemptor, that one's, and so on to itself, each with how often."""
    paths: dict[str, list[tuple[str, int]]] = {uid: []}
    level = [uid]
    for _ in range(_LONGEST_LOOP):
        counts = Counter((each.victim, each.preemptor) for each in suffered_by(level) if each.preemptor)
        level = []
        for (victim, preemptor), count in counts.most_common():
            if count >= _LEAST_ROUNDS and preemptor == uid:
                return [*paths[victim], (uid, count)]
            if count >= _LEAST_ROUNDS and preemptor not in paths:
                paths[preemptor] = [*paths[victim], (preemptor, count)]
                level.append(preemptor)
        if not level:
            break
    return []


def may_recur(moments: Sequence[datetime], now: datetime) -> bool:
    """Not once the quiet since the last has lasted much longer than any between them."""
    longest = max((later - earlier for earlier, later in pairwise(moments)), default=timedelta())
    return now - moments[-1] <= max(_QUIET_ROUNDS * longest, _SHORTEST_QUIET)


def explain_loop(inquiry: Inquiry, queued: Queued, *, ended: bool) -> list[Chapter]:
    uid, records = queued.view.reference.uid or "", inquiry.records
    if len(queued.links) < _LEAST_ROUNDS or len(ring := find_loop(uid, records.suffered_by)) < 2:
        return []
    known = records.references(each for each, _ in ring[:-1])
    rivals = [known[each] for each, _ in ring[:-1] if each in known]
    # A longer ring goes through preemptions that only the others' tenants may know of.
    if len(rivals) < len(ring) - 1 or (len(ring) > 2 and any(each.resolution == "hidden" for each in rivals)):
        return []
    own = [each for each in queued.links if each.preemptor == ring[0][0]]
    goes_on = (
        not ended
        and own[-1] is queued.links[-1]
        and may_recur([each.at for each in own], inquiry.at)
        and not any(records.outcome(each) for each in known)
    )
    when = When("running", goes_on, own[-1].at, own[0].at, None if goes_on else own[-1].at)
    have, (lost, won) = when.tense("has ", ""), (ring[0][1], ring[-1][1])
    how = f"each {have}preempted the next at least {times(min(count for _, count in ring))}"
    if len(ring) == 2:
        how = f"each {have}preempted the other {times(lost)}"
        if lost != won:
            how = (
                f"it {when.tense('has been', 'was')} preempted by that one {times(lost)}, and "
                f"{have}preempted it {times(won)}"
            )
    clause: Phrase = [IT, f" {when.be} in a preemption loop with ", parties(rivals), f": {how}"]
    advice = (
        "Neither may finish while this goes on. Deactivate one until the other is done, and tell an "
        "administrator."
    )
    diagnosis = when.diagnose("preemption-loop", clause, advice * goes_on, blocked_by=rivals[0])
    return [Chapter.of(diagnosis, sequel=[", and ", clause] if goes_on else "")]


def explain_repetition(queued: Queued, interruptions: list[Interruption], *, ended: bool) -> Chapter | None:
    """`interruptions` are those of its latest preemptions. The summary has the count already."""
    preemptions = [each for each in queued.links if each.preemption]
    if len(preemptions) < AGAIN_AND_AGAIN:
        return None
    preemptors = [each.preemptor for each in reversed(queued.evictions) if each.preemptor]
    distinct = list({each.uid: each for each in preemptors}.values())
    total = Interruption(eviction_id="", run_seconds=sum(each.run_seconds or 0.0 for each in interruptions))
    for each in interruptions:
        for resource, seconds in each.resource_seconds.items():
            total.resource_seconds[resource] = total.resource_seconds.get(resource, 0.0) + seconds
    diagnosis = When("running", False, preemptions[-1].at).diagnose(
        "repeated-preemption",
        [IT, f" {'was' if ended else 'has been'} preempted again and again: {times(len(preemptions))}"],
        "Unless it checkpoints, it may never finish." * (not ended),
        "Shorter jobs lose less to each preemption.",
        evidence=[
            as_text([f"the last {counted(len(preemptors), 'time')}, by ", parties(distinct, most=5)]),
            as_text(work_lost(total)),
        ],
    )
    return Chapter("", [diagnosis])

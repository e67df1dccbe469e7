"""A job that has several Workloads: the story of the one that stands for it, with what the others add."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from history.contract.decisions.evictions import Eviction
from history.contract.wire import Reference
from history.lifecycle.timeline.whole_job import where_the_rest_is
from history.times import SECOND
from history.why.parts.diagnoses import Chapter
from history.why.parts.records import Echo, Part
from history.why.parts.sides import in_cluster, on_worker
from history.why.subjects.narrative import Narrative, by_cause
from history.why.subjects.workload import UNEVENTFUL, explain_workload
from history.words import between, counted

# Of the earlier slices, and of the copies that were admitted, each.
_MOST_TOLD = 3
# A worker's record may end this much before the manager's without a word being said.
_TRAILING = 30 * SECOND


def explain_job(
    lead: Part,
    earlier_slices: Sequence[Part],
    variants: Sequence[Part],
    copies: Sequence[Part],
    echoes: Mapping[str, str | None],
) -> Narrative:
    """`echoes` maps the id of each eviction that only follows from another to the id of its cause."""
    others = [*variants, *copies]
    slices = [
        _joined(each, others, copies, echoes, grows=index > 0)
        for index, each in enumerate([*earlier_slices, lead])
    ]
    narrative = _narrative(slices[-1])
    told = {each.id for part in slices for each in part.queued.evictions} | echoes.keys()
    admitted = [each for each in copies if any(attempt.admitted_at for attempt in each.queued.attempts)]
    # One that lost the race to another worker has no job, and no Pods.
    ran = [each for each in admitted if each.queued.view.reference.owner or each.pods.spans]
    for copy in ran[-_MOST_TOLD:]:
        _add_worker(narrative, lead.queued.view.reference, copy, told, is_last=copy is ran[-1])
    if earlier_slices:
        _add_slices(narrative, slices[:-1], lead)
    if narrative.closing == UNEVENTFUL and narrative.chapters:
        narrative.closing = ""
    if narrative.link_to_past == ", but first " and any(
        each.sort == "interruption" for each in narrative.earlier
    ):
        narrative.link_to_past = ", but on the way "
    for sentence in where_the_rest_is(
        [each.queued.view for each in slices], [each.queued.view for each in copies]
    ):
        lead.inquiry.note_unknown(sentence)
    for copy in copies:
        if (
            copy.queued.view.last("finished", "deleted") is None
            and lead.inquiry.at - copy.inquiry.at > _TRAILING
        ):
            span = between(copy.inquiry.at, lead.inquiry.at)
            lead.inquiry.note_unknown(
                f"The record of worker {copy.cluster} ends {span} earlier, so its side is as of then."
            )
    return narrative


def _narrative(part: Part) -> Narrative:
    return explain_workload(part.inquiry, part.queued, part.pods)


def _joined(
    own: Part,
    others: Sequence[Part],
    copies: Sequence[Part],
    echoes: Mapping[str, str | None],
    *,
    grows: bool,
) -> Part:
    """Each of its evictions with the real reason, and with the part whose Pods it stopped."""
    theirs = {each.id: Echo(part, each) for part in others for each in part.queued.evictions}
    followers = {cause: theirs[echo] for echo, cause in echoes.items() if echo in theirs}
    evictions: list[Eviction] = []
    stopped: dict[str, Echo] = {}
    preempted_at = set()
    for eviction in own.queued.evictions:
        if cause := theirs.get(echoes.get(eviction.id) or ""):
            preempted_at |= {eviction.at} if cause.eviction.preemptor else set()
            eviction = replace(cause.eviction, attempt=eviction.attempt)
        if found := cause or followers.get(eviction.id):
            stopped[eviction.id] = found
        evictions.append(eviction)
    links = [each._replace(preemption=True) if each.at in preempted_at else each for each in own.queued.links]
    name = own.queued.view.reference.name
    queued = own.queued._replace(
        evictions=evictions,
        links=links,
        stopped=stopped,
        copies=[each for each in copies if each.queued.view.reference.name == name],
        grows=grows,
    )
    return own._replace(queued=queued)


def _add_worker(
    narrative: Narrative, subject: Reference, copy: Part, told: set[str], *, is_last: bool
) -> None:
    """Only the worker has Pods, so it tells what became of the job once it was admitted."""
    there = _narrative(copy)

    def news(chapters: list[Chapter]) -> list[Chapter]:
        return [
            each
            for each in chapters
            if each.cause.stage != "admission"
            and each.cause.kind != "repeated-preemption"
            and not (each.cause.interruption and each.cause.interruption.eviction_id in told)
        ]

    if past := news(there.earlier):
        narrative.earlier += [on_worker(each, copy.cluster) for each in past]
        narrative.link_to_past = "; earlier, "
    _add_waited(narrative, there, "scheduling")
    is_over = there.state in ("finished", "deleted", "unknown")
    goes_on = narrative.state in ("admitted", "running") and not is_over
    if not is_last or not (goes_on or narrative.state == there.state == "finished"):
        return
    leading = there.leading if goes_on else news(there.leading)
    if goes_on:
        narrative.stage, narrative.link = there.stage, there.link
        narrative.link_to_past = "; earlier, "
        narrative.status = [subject, there.predicate]
        narrative.closing = there.closing
    narrative.status = [narrative.status, f" on worker {copy.cluster}"]
    narrative.leading = [in_cluster(each, copy.cluster) for each in leading] or narrative.leading


def _add_slices(narrative: Narrative, earlier: Sequence[Part], lead: Part) -> None:
    for part in reversed(earlier[-_MOST_TOLD:]):
        before = _narrative(part)
        narrative.earlier += before.earlier
        _add_waited(narrative, before, "admission", "scheduling")
    first, last = _size(earlier[0], as_admitted=True), _size(lead, as_admitted=True)
    holder = earlier[-1].queued.phases[-1:]
    if (
        narrative.wait_seconds is not None
        and holder
        and holder[0].ended_at is None
        and holder[0].state in ("admitted", "running")
    ):
        now = f" is {holder[0].state} with {counted(_size(earlier[-1]), 'Pod')}, and"
        narrative.status = [
            lead.queued.view.reference,
            now,
            narrative.predicate,
            f" to grow to {_size(lead)}",
        ]
    elif 0 < first < last:
        grew = f"it grew from {first} to {last} Pods"
        narrative.closing = [grew, ", and ", narrative.closing] if narrative.closing else grew


def _size(part: Part, *, as_admitted: bool = False) -> int:
    """0 if it is not known."""
    reserved = part.queued.view.last("quota-reserved")
    state = (reserved and reserved.workload) if as_admitted else part.queued.view.asked(part.inquiry.at)
    return state.pod_count if state else 0


def _add_waited(narrative: Narrative, other: Narrative, *stages: str) -> None:
    narrative.waited = by_cause([*narrative.waited, *(each for each in other.waited if each.stage in stages)])

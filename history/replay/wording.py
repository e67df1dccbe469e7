"""What a replay says in words: where it cannot be trusted, what it assumes, and who gains and who loses."""

from collections.abc import Iterator, Sequence

from history.admission.setup import settings as switches
from history.admission.setup.configuration import Configuration
from history.contract.caveats import Caveats
from history.contract.decisions.what_if import Counts, Outcome
from history.contract.wire import Coverage
from history.replay.arrivals import Arrival
from history.times import format_duration
from history.words import listed

_NAMED = 4
# The part by which a replay's total may miss the record's: pending time, preemptions, finished.
_TOLERANCES = 0.15, 0.25, 0.05
# A miss this small says nothing, however few there were: for each Workload in seconds, and in a count.
_KUEUES_OWN_SECONDS, _FEW = 0.5, 1


def misfit(total: Outcome, counts: Counts) -> str | None:
    recorded, replayed = total.recorded, total.replayed
    figures = (
        (recorded.pending_seconds, replayed.pending_seconds, _KUEUES_OWN_SECONDS * counts.workloads),
        (recorded.preemptions, replayed.preemptions, _FEW),
        (recorded.finished, replayed.finished, _FEW),
    )
    texts = (
        " pending against ".join(format_duration(each.pending_seconds) for each in (replayed, recorded)),
        f"{replayed.preemptions:,} preemptions against {recorded.preemptions:,}",
        f"{replayed.finished:,} finished against {recorded.finished:,}",
    )
    misses = [
        text
        for text, (was, found, least), part in zip(texts, figures, _TOLERANCES, strict=True)
        if abs(found - was) > max(least, part * was)
    ]
    if not misses:
        return None
    gives = listed(misses, len(misses))
    return f"The replay fits the record badly, so trust it little. It gives {gives} on record."


def holes(coverage: Coverage) -> Iterator[str]:
    caveats = Caveats([coverage], str)
    if caveats.holes:
        kinds = sorted({kind for gap in caveats.holes for kind in gap.kinds})
        yield f"The window has gaps in the record ({', '.join(kinds)}). What is missing is not replayed."
    if coverage.filters:
        yield "Only some namespaces were recorded. The quota that the others held is free in the replay."


def loops(queues: set[str]) -> Iterator[str]:
    if queues:
        yield (
            f"In some runs, jobs preempt each other in a loop ({listed(sorted(queues), _NAMED)}). "
            "The replay slows such a loop down, so it counts too few preemptions."
        )


def features(configurations: Sequence[Configuration], arrivals: Sequence[Arrival]) -> Iterator[str]:
    """Those of the window, or of the proposal, that the replay follows only in part."""
    queues = [(each, queue) for each in configurations for queue in each.tree.queues.values()]
    by_topology = {
        queue.name
        for each, queue in queues
        if any((flavor := each.flavors.get(name)) and flavor.topology for name, _ in queue.quotas)
    }
    for names, text in (
        (
            {queue.name for _, queue in queues if queue.admission_checks},
            "Admission checks, MultiKueue's among them, take as long as they did, whatever the load",
        ),
        (
            {queue.name for _, queue in queues if queue.shares_by_usage},
            "Admission fair sharing orders the line by the usage on record, not by that of the replay",
        ),
        (
            {queue.name for _, queue in queues if "concurrentAdmissionPolicy" in queue.spec},
            "Concurrent admission is not modelled: a job keeps the first flavor that it gets",
        ),
        (
            {each.queue for each in arrivals if each.info.replaces},
            "An elastic job runs until its last slice has run for as long as it did",
        ),
        (by_topology, "Topology goes by the Nodes on record, and the model may pick others than Kueue does"),
        (
            {
                each.queue
                for each in arrivals
                if any(part.min_pods < part.pods for part in each.info.pod_sets)
            },
            "A job that may be admitted in part runs as long as it did, however many Pods it gets",
        ),
        (
            {
                each.queue
                for each in arrivals
                if not each.info.stated and any(part.spec.resource_claims for part in each.info.pod_sets)
            },
            "Device claims that Kueue never added up are left out",
        ),
    ):
        if names := names - {""}:
            yield f"{text} ({listed(sorted(names), _NAMED)})."


def assumptions(counts: Counts, configuration: Configuration) -> Iterator[str]:
    yield "The same jobs arrive at the same times. People would submit differently under other quotas."
    yield (
        "A job runs as long as it did, on any flavor, and starts again after a preemption. "
        "There are Nodes for all the quota."
    )
    if counts.never_ran or counts.never_finished:
        yield (
            f"Of {counts.workloads:,} Workloads, {counts.never_ran:,} never ran and "
            f"{counts.never_finished:,} ran but never finished. Each needs as long as a job of its queue "
            "that ran longer than it did, drawn by lot. If there is none, it runs on."
        )
    if not configuration.settings.source[0]:
        sharing = "on" if configuration.settings.on(switches.FAIR_SHARING) else "off"
        yield f"Kueue's settings are not on record. They are its defaults, with fair sharing {sharing}."


def summary(items: Sequence[Outcome], *, proposed: bool) -> str:
    if not proposed:
        return "Nothing is proposed, so this shows only how well a replay fits the record."
    largest_first = sorted(
        items, key=lambda each: -abs(each.proposed.pending_seconds - each.replayed.pending_seconds)
    )
    gains, loses, mixed = (
        [_described(each) for each in largest_first if each.effect == effect]
        for effect in ("gains", "loses", "mixed")
    )
    if not (gains or loses or mixed):
        return "No queue clearly gains or loses."
    first = (
        f"{listed(gains, _NAMED)} {'gains' if len(gains) == 1 else 'gain'}"
        if gains
        else "No queue clearly gains"
    )
    second = (
        f"{listed(loses, _NAMED)} {'loses' if len(loses) == 1 else 'lose'}"
        if loses
        else "no queue clearly loses"
    )
    if mixed:
        both = (
            f"{listed(mixed, _NAMED)} {'gains' if len(mixed) == 1 else 'gain'} in one way but not in another."
        )
        told = [text for text, queues in ((first, gains), (second, loses)) if queues]
        return f"{', and '.join(told)}. {both}" if told else both
    return f"{first}, and {second}."


def _described(outcome: Outcome) -> str:
    before, after, change = outcome.replayed, outcome.proposed, outcome.change
    parts = []
    if change.pending_seconds != "no-clear-change":
        seconds = format_duration(abs(after.pending_seconds - before.pending_seconds))
        parts.append(f"{seconds} {'more' if change.pending_seconds == 'up' else 'less'} pending")
    for direction, difference, noun in (
        (change.preemptions, abs(after.preemptions - before.preemptions), "preemption"),
        (change.finished, abs(after.finished - before.finished), "finished job"),
    ):
        if direction != "no-clear-change":
            parts.append(
                f"{difference:,} {'more' if direction == 'up' else 'fewer'} {noun}{'s' * (difference > 1)}"
            )
    return f"{outcome.cluster_queue} ({', '.join(parts)})"

"""What an answer cannot tell, in the words that the command line and the pages share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from history.contract.objects.pods import PodSummary
from history.contract.objects.workloads import Attempt, PhaseSummary, WorkloadSummary
from history.contract.record.status import ClusterStatus
from history.contract.wire import Coverage, Gap
from history.times import format_duration
from history.words import between

Clock = Callable[[datetime], str]

# A watcher's streams stop a moment apart.
_TOGETHER = timedelta(seconds=30)
_REASONS = {
    "unwatched": "not watched",
    "before-recording": "before recording began",
    "after-recording": "no longer watched",
    "unprojected": "recorded, but the projections are behind",
}


class Caveats:
    """Of one answer, or of all those that a page shows. The record's end is told apart from its holes."""

    def __init__(self, coverages: Sequence[Coverage], clock: Clock) -> None:
        self._clock = clock
        self.clusters = sorted({name for each in coverages for name in each.clusters})
        self.other_clusters = sorted(
            {n for each in coverages for n in each.other_clusters} - {*self.clusters}
        )
        self._last = max((each.recorded_until for each in coverages if each.recorded_until), default=None)
        self._filters = _united(gap for each in coverages for gap in each.filters)
        gaps = _united(gap for each in coverages for gap in each.gaps)
        self._ends = {name: ends for name in self.clusters if (ends := self._ends_of(name, gaps))}
        self.holes = [gap for gap in gaps if gap not in self._ends.get(gap.cluster, ())]

    def _ends_of(self, cluster: str, gaps: list[Gap]) -> list[Gap]:
        """A kind that stopped well before the others leaves a hole."""
        ends = [gap for gap in gaps if gap.cluster == cluster and gap.reason == "after-recording"]
        # Of several clusters, an answer tells only the latest end.
        last = self._last if len(self.clusters) == 1 else max((gap.start for gap in ends), default=None)
        return [gap for gap in ends if last and last - gap.start <= _TOGETHER]

    @property
    def has_several_clusters(self) -> bool:
        return len(self.clusters) + len(self.other_clusters) > 1

    @property
    def scope(self) -> str:
        return f"cluster{'s' if len(self.clusters) > 1 else ''} {', '.join(self.clusters)}"

    @property
    def record_end(self) -> str | None:
        ends = []
        for cluster, gaps in self._ends.items():
            end = max(gap.start for gap in gaps)
            kinds = ", ".join(sorted({kind for gap in gaps for kind in gap.kinds}))
            which = f" ({kinds})" if self._last and self._last - end > _TOGETHER else ""
            ends.append(f"at {self._clock(end)}{self._where(cluster)}{which}")
        return f"The record ends {', and '.join(ends)}." if ends else None

    @property
    def filters(self) -> list[str]:
        return [
            (
                f"Namespace {gap.namespace} was left out"
                if gap.namespace
                else "Only some namespaces were recorded"
            )
            + f"{self._where(gap.cluster)} "
            f"from {self._clock(gap.start)} to {self._clock(gap.end)} ({', '.join(gap.kinds)})."
            for gap in self._filters
        ]

    def reason(self, gap: Gap) -> str:
        if gap.reason == "excluded":
            return f"a filter left out namespace {gap.namespace}{self._where(gap.cluster)}"
        within = f" in namespace {gap.namespace}" if gap.namespace else ""
        return _REASONS.get(gap.reason, gap.reason) + within + self._where(gap.cluster)

    def _where(self, cluster: str) -> str:
        return f" in cluster {cluster}" if self.has_several_clusters else ""


def _united(gaps: Iterable[Gap]) -> list[Gap]:
    """Oldest first. Several answers can each have a part of the same gap."""
    periods: dict[tuple[str, str, str, str], list[list[datetime]]] = defaultdict(list)
    for gap in sorted(gaps, key=lambda each: each.start):
        for kind in gap.kinds:
            own = periods[gap.cluster, gap.reason, gap.namespace or "", kind]
            if own and gap.start <= own[-1][1]:
                own[-1][1] = max(own[-1][1], gap.end)
            else:
                own.append([gap.start, gap.end])
    alike: dict[tuple[datetime, datetime, str, str, str], Gap] = {}
    for (cluster, reason, namespace, kind), own in periods.items():
        for start, end in own:
            key = start.replace(microsecond=0), end.replace(microsecond=0), cluster, reason, namespace
            alike.setdefault(key, Gap(cluster, [], start, end, reason, namespace or None)).kinds.append(kind)
    return [alike[key] for key in sorted(alike)]


def set_aside(cluster: ClusterStatus, clock: Clock) -> str | None:
    if not cluster.set_aside_until:
        return None
    count, they = cluster.set_aside, "it" if cluster.set_aside == 1 else "them"
    return (
        f"Set aside: {count:,} {'entry' if count == 1 else 'entries'} dated in the future when recorded, "
        f"up to {clock(cluster.set_aside_until)}, so some clock was wrong. "
        f"The journal keeps {they}, and no answer uses {they}."
    )


def behind(cluster: ClusterStatus) -> str | None:
    if not cluster.unprojected:
        return None
    return (
        f"The projections are behind: answers lack {cluster.unprojected:,} of the journal's entries, "
        "and nothing is pruned. If that lasts, run `kueue-history rebuild`."
    )


def unknown_bounds(summary: WorkloadSummary | PodSummary, clock: Clock) -> str | None:
    """For what was lost in a gap: when it may have ended."""
    since, end = summary.unknown_since, summary.ended_at
    if since and end:
        return (
            f"ended between {clock(since)} and {clock(end)}"
            if since < end
            else f"ended in a gap, by {clock(end)}"
        )
    return f"not seen since {clock(since)}" if since else None


def waited(attempt: Attempt) -> str:
    if attempt.admitted_at is None and attempt.ended_at and not attempt.wait_seconds:
        return "wait went on"
    goes_on = attempt.admitted_at is None and attempt.ending is None
    return format_duration(attempt.wait_seconds) + (" so far" if goes_on else "")


def unknown_since(attempt: Attempt, phases: Sequence[PhaseSummary]) -> datetime | None:
    """The start of the unknown time in which the attempt ended, or may have."""
    last = (each for each in phases if each.state == "unknown" and each.ended_at == attempt.ended_at)
    return next((each.started_at for each in last if each.started_at >= attempt.reserved_at), None)


def held(attempt: Attempt, phases: Sequence[PhaseSummary]) -> str:
    least, most = (
        end and between(attempt.reserved_at, end)
        for end in (unknown_since(attempt, phases), attempt.ended_at)
    )
    if least:
        return f"{least} to {most}" if most else f"at least {least}"
    return most or "still"

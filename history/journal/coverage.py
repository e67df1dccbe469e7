"""Which times were watched, and so which are gaps."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, cached_property
from itertools import chain, groupby, pairwise
from operator import itemgetter

from history.contract.wire import Gap
from history.journal.filters import Filters, outside
from history.journal.namespaces import NamespaceCoverage, NamespaceGaps
from history.journal.spans import Spans, merge, without
from history.times import EPOCH, NEVER, SECOND, Period

# A file shows a kind only when it changes, so one kind's file can stop a little short of its siblings'.
QUIET_SPELL = timedelta(minutes=5)
# A watcher's streams start a moment apart, and report a moment apart.
_STREAM_SKEW = timedelta(seconds=30)

# Its start, its end, its reason, and its namespace or "".
_GapKey = tuple[datetime, datetime, str, str]


@dataclass
class ClusterCoverage:
    """The extent of one cluster's history, with its spans by kind."""

    cluster: str
    first_at: datetime | None = None
    last_at: datetime | None = None
    pruned_before: datetime | None = None
    # By kind, when a watcher or a file covered the whole cluster.
    watched: dict[str, list[Period]] = field(default_factory=lambda: defaultdict(list))
    imported: dict[str, list[Period]] = field(default_factory=lambda: defaultdict(list))
    # By kind, the times in which only some objects were watched.
    filtered: dict[str, list[Period]] = field(default_factory=lambda: defaultdict(list))
    # Kinds that a watcher was keeping up with when it last reported.
    flowing: set[str] = field(default_factory=set)
    # A cache of `spans`: watched spans, imported ones, and the result. Most kinds have the same.
    _cached_spans: list[tuple[list[Period], list[Period], list[Period]]] = field(
        default_factory=list, compare=False
    )
    # By kind and then by name, the namespaces that were watched by themselves.
    namespaces: dict[str, dict[str, NamespaceCoverage]] = field(default_factory=dict)
    namespace_filters: dict[str, Filters] = field(default_factory=lambda: defaultdict(Filters))
    _holes: dict[tuple[str, str | None], dict[str, NamespaceGaps]] = field(default_factory=dict, init=False)

    def add(
        self,
        kind: str,
        periods: Sequence[Period],
        *,
        from_file: bool = False,
        filtered: bool = False,
        namespace: str = "",
        missed: bool = False,
        namespace_filter: str = "",
    ) -> None:
        if namespace_filter:
            self.namespace_filters[kind].periods[namespace_filter] += periods
            return
        if not filtered and not namespace:
            self.namespace_filters[kind].unfiltered += periods
        if namespace:
            own = self.of_namespace(kind, namespace)
            (own.missed if missed else own.watched).extend(periods)
        else:
            (self.imported if from_file else self.watched)[kind] += periods
        if filtered and not missed:
            self.filtered[kind] += periods

    def learn_from(self, other: "ClusterCoverage") -> None:
        """Takes over the caches of another coverage, which must have the same imported spans."""
        vars(self)["_imports"], self._cached_spans = other._imports, list(other._cached_spans)

    def of_namespace(self, kind: str, namespace: str) -> NamespaceCoverage:
        self.watched.setdefault(kind, [])
        return self.namespaces.setdefault(kind, {}).setdefault(namespace, NamespaceCoverage())

    def _watched(self, kind: str, namespace: str | None = None) -> list[Period]:
        apart = self.namespaces.get(kind, {})
        chosen = [apart[namespace]] if namespace in apart else list(apart.values())
        if namespace and namespace not in apart and self.namespace_filters[kind].leave_out(namespace):
            chosen = []
        return [*self.watched.get(kind, ()), *(span for each in chosen for span in each.watched)]

    def _hidden(self, kind: str, namespace: str) -> list[Period]:
        """When a filter left the namespace out."""
        own = self.namespaces.get(kind, {}).get(namespace)
        return self.namespace_filters[kind].hiding(namespace, own.watched if own else ())

    def spans(self, kind: str, namespace: str | None = None) -> list[Period]:
        """When the kind was covered in this namespace, or else in any."""
        watched, imported = self._watched(kind, namespace), self.imported.get(kind, [])
        if namespace:
            spans, hidden = merge([*watched, *self._stretched(imported)]), self._hidden(kind, namespace)
            return outside(spans, hidden) if hidden else spans
        for each in self._cached_spans:
            if each[:2] == (watched, imported):
                return each[2]
        spans = merge([*watched, *self._stretched(imported)]) if watched else self._stretched(imported)
        self._cached_spans.append((watched, list(imported), spans))
        return spans

    def _stretched(self, imported: list[Period]) -> list[Period]:
        """One kind's imported spans, each longer by a quiet spell where other kinds' files go on."""
        if not imported or sorted(imported) == self._imports:
            return self._imports if imported else []
        stretched = []
        for start, end in imported:
            since, until = self._imports[bisect_right(self._imports, start, key=itemgetter(0)) - 1]
            stretched.append((max(start - QUIET_SPELL, since), min(end + QUIET_SPELL, until)))
        return merge(stretched)

    def of_kind(self, kind: str) -> Spans:
        """The kind's spans as they are now. What is added later does not change them."""
        apart = {name: self._spans_in(kind, name) for name in self.namespaces.get(kind, ())}
        spans = Spans(self.spans(kind), [start for start, _ in merge(self._watched(kind))], None, apart)
        if not self.namespace_filters[kind].periods:
            return spans
        then = ClusterCoverage(
            self.cluster,
            watched={kind: list(self.watched.get(kind, ()))},
            imported={name: list(each) for name, each in self.imported.items()},
            namespaces={kind: deepcopy(self.namespaces.get(kind, {}))},
            namespace_filters={kind: deepcopy(self.namespace_filters[kind])},
        )

        @cache
        def left_out(namespace: str) -> Spans | None:
            return then._spans_in(kind, namespace) if then._hidden(kind, namespace) else None

        return spans._replace(left_out=left_out)

    def _spans_in(self, kind: str, namespace: str) -> Spans:
        spans, hidden = self.spans(kind, namespace), self._hidden(kind, namespace)
        own = self.namespaces.get(kind, {}).get(namespace)
        lapse, last_covered = own.lapse(spans) if own else None, spans[-1][1] if spans else EPOCH
        if hidden and hidden[-1][1] > last_covered:
            lapse = last_covered, max(end for _, end in (hidden[-1], *self.spans(kind)[-1:]))
        lists = [(start, start) for start, _ in merge(self._watched(kind, namespace))]
        return Spans(spans, [at for at, _ in outside(lists, hidden)], lapse)

    def holes(self, kind: str, namespace: str | None = None) -> dict[str, NamespaceGaps]:
        """By name: this namespace's holes at any time, or else each one's while it was to be recorded."""
        if (kind, namespace) not in self._holes:
            apart = self.namespaces.get(kind, {})
            of_kind = self.spans(kind) if apart else []
            self._holes[kind, namespace] = {
                name: own.holes(self.spans(kind, name), of_kind, (EPOCH, NEVER) if namespace else own.wanted)
                for name, own in apart.items()
                if namespace in (None, name)
            }
        return self._holes[kind, namespace]

    def excluded(self, kind: str, namespace: str) -> list[Period]:
        """The times in which the record went on without this namespace, because of a filter."""
        hidden, of_kind = self._hidden(kind, namespace), self.spans(kind)
        if not hidden or not of_kind:
            return []
        edges = [of_kind[0][0], *chain(*self.spans(kind, namespace)), of_kind[-1][1]]
        return [
            (start, end)
            for start, end in zip(edges[::2], edges[1::2], strict=True)
            if start < end and any(since <= end and until > start for since, until in hidden)
        ]

    @cached_property
    def _imports(self) -> list[Period]:
        """When any kind was covered by a file."""
        # Sorting brings together the kinds that have the same spans, so that those are merged only once.
        distinct = groupby(sorted(self.imported.values(), key=len))
        return merge(span for spans, _ in distinct for span in spans)

    @cached_property
    def horizon(self) -> datetime | None:
        """The end of what is known. Whatever is still open is counted up to here, not up to now."""
        ends = [end for spans in (*map(self._watched, self.watched), self._imports[-1:]) for _, end in spans]
        return max(filter(None, [*ends, self.last_at]), default=None)

    @cached_property
    def workloads_until(self) -> datetime | None:
        """When Workloads ceased to be watched, if logs, dumps or other kinds take the record well past that.

        What was open then is counted no further.
        """
        spans = self.spans("Workload")
        return spans[-1][1] if spans and (self.horizon or EPOCH) - spans[-1][1] > _STREAM_SKEW else None

    def gaps(
        self,
        kinds: Sequence[str],
        since: datetime | None,
        until: datetime | None,
        now: datetime,
        namespace: str | None = None,
    ) -> list[Gap]:
        """With no `since`, the window begins with the record. With no `until`, it reaches up to now.

        With a `namespace`, the gaps that only others have are left out.
        """
        end = min(until or NEVER, max(now, self.horizon or now))
        start = since or self.first_at
        if start is None:
            return []
        start = min(start, end)
        found: dict[_GapKey, list[str]] = defaultdict(list)
        for kind in kinds:
            spans, holes = self.spans(kind), self.holes(kind, namespace or None)
            if holes:
                spans = without(spans, merge(period for each in holes.values() for period in each.fringes))
            for gap in self._gaps_of(kind, spans, start, end, open_start=since is None):
                found[*gap, ""].append(kind)
            for first, last, reason, name in self._namespace_gaps(kind, namespace, holes):
                # A gap that lasts to the record's end also holds for the moment of asking.
                goes_on = bool(spans) and last >= spans[-1][1] and end - last < _STREAM_SKEW
                if first < end and (goes_on or last > max(start, self.pruned_before or start)):
                    found[first, last, reason, name].append(kind)
        return self._as_gaps(found)

    def _namespace_gaps(
        self, kind: str, namespace: str | None, holes: dict[str, NamespaceGaps]
    ) -> Iterator[_GapKey]:
        if namespace:
            yield from ((*each, "excluded", namespace) for each in self.excluded(kind, namespace))
        for name, own in holes.items():
            yield from ((*each, "unwatched", name) for each in without(own.own, self.excluded(kind, name)))

    def filters(
        self, kinds: Sequence[str], since: datetime | None, until: datetime | None, known: Sequence[str] = ()
    ) -> list[Gap]:
        """The times in which only some namespaces were watched, and in which a `known` one was not."""
        found: dict[_GapKey, list[str]] = defaultdict(list)
        for kind in kinds:
            for start, end in merge(self.filtered.get(kind, ())):
                if start <= (until or NEVER) and end >= (since or EPOCH):
                    found[start, end, "filtered", ""].append(kind)
            for name in known:
                for start, end in self.excluded(kind, name):
                    if start < (until or NEVER) and end > (since or EPOCH):
                        found[start, end, "excluded", name].append(kind)
        return self._as_gaps(found)

    def _as_gaps(self, found: dict[_GapKey, list[str]]) -> list[Gap]:
        return [Gap(self.cluster, kinds, *gap[:3], gap[3] or None) for gap, kinds in sorted(found.items())]

    def _gaps_of(
        self, kind: str, spans: list[Period], start: datetime, end: datetime, *, open_start: bool
    ) -> list[tuple[datetime, datetime, str]]:
        gaps = []
        if self.pruned_before and start < self.pruned_before:
            gaps.append((start, min(end, self.pruned_before), "pruned"))
            if end <= self.pruned_before:
                return gaps
            start, open_start = self.pruned_before, False
        if not spans:
            return [*gaps, (start, end, "unwatched")]
        first, last = spans[0][0], spans[-1][1]
        if first - start >= (_STREAM_SKEW if open_start and kind in self.watched else SECOND):
            gaps.append((start, min(end, first), "before-recording"))
        begun_by_start, begun_by_end = (bisect_right(spans, each, key=itemgetter(0)) for each in (start, end))
        gaps += [
            (since, until, "unwatched")
            for (_, since), (until, _) in pairwise(spans[max(0, begun_by_start - 1) : begun_by_end + 1])
            if since < end and until > start
        ]
        if end - last >= (_STREAM_SKEW if kind in self.flowing else SECOND):
            gaps.append((last, end, "after-recording"))
        return gaps

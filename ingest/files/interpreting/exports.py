"""Reads what `kueue-history export` wrote."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from history.journal.exports import Export, Header
from history.journal.observations import Observation, Pruning, Span, subject_of
from history.kubernetes.kinds import KINDS, SETTINGS
from history.kubernetes.trimming import Trimmer
from history.times import EPOCH, NEVER

_OF_NO_NAMESPACE = {SETTINGS, *(kind.name for kind in KINDS if not kind.namespaced)}


def read_export(lines: Iterable[bytes], trimmer: Trimmer) -> Iterator[Observation]:
    """Raises `TamperingError` where the chain breaks. Coverage is claimed only if it held to its end."""
    export = Export(lines)
    spans = []
    for observation in export.observations():
        seen = observation.object
        if isinstance(seen, Span):
            span = _within(seen, export.header)
            span.filtered |= trimmer.rules.filters_namespaces
            if export.header.namespace:
                span.filtered, span.kinds = (
                    True,
                    [kind for kind in span.kinds if kind not in _OF_NO_NAMESPACE],
                )
            if trimmer.rules.records_namespace(span.namespace):
                spans.append(replace(observation, object=span))
        elif not isinstance(seen, Pruning) and trimmer.retrim(observation.object, subject_of(observation)):
            yield observation
    # Where entries were withheld, no time is known to be whole.
    if export.withheld:
        return
    yield from (
        each for each in spans if isinstance(each.object, Span) and each.object.start <= each.object.end
    )


def _within(span: Span, header: Header) -> Span:
    start = max(span.start, header.since or EPOCH, header.pruned_before or EPOCH)
    return replace(span, start=start, end=min(span.end, header.until or NEVER))

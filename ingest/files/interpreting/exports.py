"""Reads what `kueue-history export` wrote."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from history.journal.exports import Export, Header
from history.journal.filters import both, filter_of
from history.journal.observations import Observation, Pruning, Span, left_out_by, subject_of
from history.kubernetes.kinds import KINDS, SETTINGS
from history.kubernetes.trimming.trimmer import Trimmer
from history.times import EPOCH, NEVER

_OF_NO_NAMESPACE = {SETTINGS, *(kind.name for kind in KINDS if not kind.namespaced)}
_UNFILTERED = {*_OF_NO_NAMESPACE, *(kind.name for kind in KINDS if kind.shape == "settings")}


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
                spans.append((observation, span, seen.filtered))
        elif not isinstance(seen, Pruning) and trimmer.retrim(observation.object, subject_of(observation)):
            yield observation
    # Where entries were withheld, no time is known to be whole.
    if export.withheld:
        return
    rules = trimmer.rules
    only = both(export.header.namespace or "", filter_of(rules.only_namespaces, rules.exclude_namespaces))
    has_filters = any(span.namespace_filter for _, span, _ in spans)
    for observation, span, was_filtered in spans:
        if span.start > span.end:
            continue
        kinds = [kind for kind in span.kinds if kind not in _UNFILTERED]
        if span.namespace_filter:
            span.namespace_filter = both(span.namespace_filter, only)
        elif only and kinds and not span.namespace and not (was_filtered and has_filters):
            yield replace(observation, object=left_out_by(only, kinds, span.start, span.end))
        yield replace(observation, object=span)


def _within(span: Span, header: Header) -> Span:
    start = max(span.start, header.since or EPOCH, header.pruned_before or EPOCH)
    return replace(span, start=start, end=min(span.end, header.until or NEVER))

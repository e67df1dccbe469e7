"""Which entries an export for one namespace may hold."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection

from history.contract.access import Access
from history.errors import NotFoundError
from history.journal.exports import is_for
from history.journal.observations import Observation, Pruning, Span
from store.journal import codec
from store.journal.blocks import StoredEntry
from store.postgres import bulk
from store.queries.reading.hiding import redactor_for
from store.queries.reading.reader import Reader

_KNOWN = """
    SELECT 1 FROM objects WHERE cluster = %(cluster)s
        AND (namespace = %(name)s OR (kind = 'Namespace' AND name = %(name)s))
    UNION ALL SELECT 1 FROM events WHERE cluster = %(cluster)s AND namespace = %(name)s LIMIT 1"""


class _OneNamespace(Access):
    def __init__(self, namespace: str) -> None:
        self._namespaces = frozenset([namespace])

    def namespaces(self, cluster: str, kind: str) -> frozenset[str]:
        return self._namespaces


class NamespaceTenant:
    """It gets what its answers would show with nothing hidden."""

    def __init__(self, connection: Connection, cluster: str, namespace: str) -> None:
        if not bulk.execute(connection, _KNOWN, cluster=cluster, name=namespace):
            raise NotFoundError(f"no namespace named {namespace!r} is on record")
        self._cluster, self.namespace = cluster, namespace

    def sort(self, connection: Connection, entries: Sequence[StoredEntry]) -> tuple[set[int], set[int]]:
        """The positions of those that it gets, and of its own that name another tenant's object."""
        reader = Reader(connection, _OneNamespace(self.namespace), self._cluster)
        marks = f'"{self.namespace}"'.encode(), b'"span"', b'"pruning"'
        likely = (
            (each.seq, codec.parse(each.text)) for each in entries if any(m in each.text for m in marks)
        )
        texts = {
            seq: set(_texts(msgspec.to_builtins(each))) for seq, each in likely if self._is_own(reader, each)
        }
        every = set().union(*texts.values())
        redactor = redactor_for(reader, self._cluster, "\n".join(every))
        telling = {text for text in every if redactor.redact(text) != text}
        withheld = {seq for seq, own in texts.items() if not telling.isdisjoint(own)}
        return texts.keys() - withheld, withheld

    def _is_own(self, reader: Reader, observation: Observation) -> bool:
        """An earlier namespace of the same name was another tenant's."""
        if isinstance(span := observation.object, Span) and self._was_left_out(reader, span):
            return False
        return is_for(observation, self.namespace) and (
            isinstance(observation.object, Span | Pruning)
            or reader.sees(self._cluster, "Workload", self.namespace, observation.observed_at)
        )

    def _was_left_out(self, reader: Reader, span: Span) -> bool:
        """The export does not have the filter, which names other namespaces."""
        return (
            span.filtered
            and not span.namespace
            and any(
                start <= span.start and span.end <= end
                for kind in span.kinds
                for start, end in reader.records[self._cluster].excluded(kind, self.namespace)
            )
        )


def _texts(value: Any) -> Iterator[str]:
    """A name with its namespace is also given as one text, as messages write it."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        if value.get("namespace") and value.get("name"):
            yield f"{value['namespace']}/{value['name']}"
        for each in value.values():
            yield from _texts(each)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)

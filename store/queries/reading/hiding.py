"""The last step of every answer: takes out what it says of other tenants.

A query selects only rows that the caller may see. But those rows speak of others, in references and in
the cluster's own messages, so this reads the whole answer, whatever its type.
"""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from history.contract.record.status import KindStatus
from history.contract.redaction import Redactor, names_in, uids_in
from history.contract.wire import Reference
from history.errors import ForbiddenError
from store.postgres import bulk
from store.queries.reading.namespaces import namespaces_among
from store.queries.reading.reader import LIFE_KINDS, Reader
from store.queries.reading.references import hidden, right_kind

A = TypeVar("A")

# What the caller's own objects say of themselves.
_VERBATIM = ("uid", "labels", "annotations", "images")

# An owner that is not itself recorded is where the things that it owns are.
_WHERE_THEY_ARE = """
    SELECT uid, kind, namespace, created_at FROM objects
    WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s
    UNION
    SELECT owner_uid, owner_kind, namespace, min(created_at) FROM objects
    WHERE owner_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s GROUP BY 1, 2, 3"""


def check_namespace(reader: Reader, namespace: str | None) -> None:
    """An empty answer would say that nothing happened there. The refusal depends on no history."""
    if namespace and reader.clusters and all(is_foreign(reader, each, namespace) for each in reader.clusters):
        raise ForbiddenError(
            "you may not list Workloads, Pods or Events in that namespace; ask an administrator"
        )


def hide(reader: Reader, answer: A) -> A:
    for cluster in reader.clusters:
        if not all(reader.access.everywhere(cluster, kind) for kind in ("Workload", "Pod")):
            answer = _Hider(reader, cluster).hide(answer)
    return answer


def is_foreign(reader: Reader, cluster: str, namespace: str) -> bool:
    return not any(reader.access.allows(cluster, kind, namespace) for kind in (*LIFE_KINDS, "LocalQueue"))


def redactor_for(reader: Reader, cluster: str, text: str) -> Redactor:
    """It knows whose the objects are that this text names."""
    connection = reader.connection
    redactor = Redactor(lambda kind, namespace: reader.sees(cluster, kind, namespace, None))
    if uids := uids_in(text):
        for row in bulk.execute(connection, _WHERE_THEY_ARE, uids=uids, cluster=cluster):
            if reader.sees(cluster, right_kind(row.kind), row.namespace, row.created_at):
                redactor.visible_uids.add(row.uid)
            elif row.namespace and is_foreign(reader, cluster, row.namespace):
                redactor.foreign_uids.add(row.uid)
    if pairs := names_in(text):
        namespaces = namespaces_among(connection, cluster, pairs)
        redactor.foreign_namespaces = {each for each in namespaces if is_foreign(reader, cluster, each)}
    return redactor


class _Hider:
    def __init__(self, reader: Reader, cluster: str) -> None:
        self._reader, self._cluster = reader, cluster

    def hide(self, answer: A) -> A:
        texts: dict[str, str] = {}
        answer = self._rewrite(answer, lambda text: texts.setdefault(text, text))
        redactor = redactor_for(self._reader, self._cluster, "\n".join(texts))
        cleaned = {text: redactor.redact(text) for text in texts}
        if cleaned != texts:
            answer = self._rewrite(answer, cleaned.__getitem__)
        return answer

    def _rewrite(self, value: Any, change: Callable[[str], str]) -> Any:
        if isinstance(value, str):
            return change(value)
        if value is None or isinstance(value, int | float | date | timedelta):
            return value
        if isinstance(value, list):
            return [self._rewrite(each, change) for each in value]
        if isinstance(value, tuple):
            return tuple(self._rewrite(each, change) for each in value)
        if isinstance(value, dict):
            return {key: self._rewrite(each, change) for key, each in value.items()}
        value = self._vet(value)
        # Sentences of ours were made from what was hidden already.
        kept = (*_VERBATIM, *getattr(value, "WORDED", ()))
        fields = {name: each for name, each in asdict(value).items() if name not in kept}
        return replace(value, **self._rewrite(fields, change))

    def _vet(self, value: Struct) -> Struct:
        if isinstance(value, KindStatus):
            # It quotes the API server, which names namespaces and objects.
            return replace(value, detail="")
        namespace, kind = getattr(value, "namespace", None), getattr(value, "kind", "")
        if not namespace or getattr(value, "cluster", self._cluster) != self._cluster:
            return value
        if not self._is_foreign(namespace) or self._reader.access.allows(self._cluster, kind, namespace):
            return value
        if isinstance(value, Reference):
            return hidden(value)
        raise ForbiddenError("this answer would show another tenant's namespace; ask an administrator")

    def _is_foreign(self, namespace: str) -> bool:
        return is_foreign(self._reader, self._cluster, namespace)

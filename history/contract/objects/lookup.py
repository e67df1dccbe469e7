"""What a name stands for."""

from typing import Annotated

from history.contract.question import At, Namespace, Query, Question, about
from history.contract.wire import Reference, Wire


class LookupQuery(Query, kw_only=True, frozen=True):
    name: Annotated[
        str, about("A Workload's, its job's or a Pod's name, kind/name, namespace/name or a UID.")
    ]
    namespace: Namespace = None
    at: At = None


class Lookup(Wire):
    """What a name stands for. If it is ambiguous there is no `match`, only `candidates`."""

    match: Reference | None
    # Other lives of the same name, newest first.
    others: list[Reference]
    candidates: list[Reference]


LOOKUP = Question("lookUp", "/lookup", "What a name stands for", LookupQuery, Lookup)

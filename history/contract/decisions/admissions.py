"""Reservations of quota, each with a verdict."""

from datetime import datetime
from typing import Annotated, Literal

from history.contract.decisions.evictions import Check
from history.contract.question import SEVERAL, ListQuery, Namespace, Node, Question, about
from history.contract.wire import Page, Reference, Wire


class AdmissionsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    cluster_queue: Annotated[str | None, about(f"The ClusterQueue that gave the quota. {SEVERAL}")] = None
    flavor: Annotated[str | None, about("A ResourceFlavor that it was given.")] = None
    node: Node = None
    workload: Annotated[str | None, about("A UID, a name or namespace/name, of a Workload or its owner.")] = (
        None
    )
    verdict: Literal["consistent", "violation", "undetermined"] | None = None


class Admission(Wire, kw_only=True):
    """One reservation of quota. Admission checks may still have kept the Workload from starting."""

    cluster: str
    at: datetime
    workload: Reference
    attempt: int
    cluster_queue: str | None
    flavors: list[str]
    inferred: bool
    verdict: str
    checks: list[Check]


ADMISSIONS = Question(
    "listAdmissions", "/admissions", "Reservations of quota, newest first", AdmissionsQuery, Page[Admission]
)

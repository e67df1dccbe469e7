"""The addresses of pages. Each keeps the reader's cluster and time zone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from history.contract.question import PREFIX, Question
from history.contract.wire import Reference

Value = str | int | datetime | None

_FOLDERS = {
    "Workload": "workloads",
    "Pod": "pods",
    "ClusterQueue": "cluster-queues",
    "LocalQueue": "local-queues",
    "Cohort": "cohorts",
    "Node": "nodes",
    "ResourceFlavor": "resource-flavors",
}


def as_texts(parameters: Mapping[str, Value]) -> dict[str, str]:
    """Without the empty ones."""
    return {
        name: value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        if isinstance(value, datetime)
        else str(value)
        for name, value in parameters.items()
        if value not in (None, "")
    }


def _url(path: str, parameters: Mapping[str, Value]) -> str:
    query = urlencode(as_texts(parameters), safe=":/,")
    return f"{path}?{query}" if query else path


@dataclass
class Links:
    path: str
    given: Mapping[str, str]
    # With one cluster on record, addresses are shorter without its name.
    several_clusters: bool = False
    # A page sets it to have its window in its links to queues, cohorts and Nodes.
    window: Mapping[str, Value] = field(default_factory=dict)

    def to(self, path: str, cluster: str | None = None, **parameters: Value) -> str:
        kept = {
            "cluster": (self.several_clusters and cluster) or self.given.get("cluster"),
            "timezone": self.given.get("timezone"),
        }
        return _url(path, parameters | kept)

    def here(self, **changes: Value) -> str:
        """A cursor belongs to one list, so any change starts from the first page."""
        replaced = {"period": None} if changes.keys() & {"since", "until"} else {}
        return _url(self.path, {**self.given, "cursor": None, **replaced, **changes})

    def life(self, reference: Reference, at: datetime | None = None) -> str | None:
        """None for what has no page, or none that the reader may see."""
        if (
            not reference.uid
            or reference.resolution not in ("resolved", "named")
            or reference.kind == "PodGroup"
        ):
            return None
        if reference.kind == "Node":
            return self.named("Node", reference.name or "", reference.cluster, at)
        folder = _FOLDERS.get(reference.kind, "owners")
        return self.to(f"/{folder}/{quote(reference.uid, safe='')}", reference.cluster, at=at)

    def named(
        self, kind: str, name: str, cluster: str, at: datetime | None = None, namespace: str | None = None
    ) -> str:
        """A queue, cohort, flavor or Node as it was `at` that moment."""
        window = {} if kind == "ResourceFlavor" else self.window
        return self.to(
            f"/{_FOLDERS[kind]}/{quote(name, safe='')}", cluster, namespace=namespace, at=at, **window
        )

    def api(self, question: Question[Any, Any], **parameters: Value) -> str:
        in_path = {name: quote(str(parameters.pop(name)), safe="") for name in question.path_parameters}
        return _url(PREFIX + question.path.format(**in_path), parameters)

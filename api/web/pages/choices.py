"""The window and the resource that the reader chose, on the pages of queues and audits."""

from dataclasses import dataclass, field
from datetime import datetime

from api.web.links import Links, Value
from api.web.visit import ChartWindow, Visit


@dataclass
class _LinksInWindow(Links):
    window: dict[str, Value] = field(default_factory=dict)

    def named(
        self, kind: str, name: str, cluster: str, at: datetime | None = None, namespace: str | None = None
    ) -> str:
        window = {} if kind == "ResourceFlavor" else self.window
        path = super().named(kind, name, cluster).partition("?")[0]
        return self.to(path, cluster, namespace=namespace, at=at, **window)


def keep_window(visit: Visit, window: dict[str, Value]) -> None:
    """From now on, the page's links to queues, cohorts and Nodes have it."""
    visit.links = _LinksInWindow(**vars(visit.links) | {"window": window})


def is_blank(visit: Visit, window: ChartWindow) -> bool:
    """Then `blank_window.html` takes the place of all that is about the window."""
    was_chosen = bool(visit.clusters and (visit.since or visit.until))
    return was_chosen and (window.start >= window.end or window.start > visit.extent[1])


def chosen_resource(visit: Visit, resources: list[str]) -> str | None:
    """The reader's if it is among these, or else the first. A tab stays chosen while the filters change."""
    resource = visit.given.get("resource")
    return resource if resource in resources else next(iter(resources), None)

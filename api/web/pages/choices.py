"""The window and the resource that the reader chose, on the pages of queues and audits."""

from api.web.visit import ChartWindow, Visit


def is_blank(visit: Visit, window: ChartWindow) -> bool:
    """Whether the reader's window is empty or outside the record. `blank_window.html` then says why."""
    was_chosen = bool(visit.clusters and (visit.since or visit.until))
    return was_chosen and (window.start >= window.end or window.start > visit.record_end)


def chosen_resource(visit: Visit, resources: list[str]) -> str | None:
    """The reader's if it is among these, or else the first. A tab stays chosen while the filters change."""
    resource = visit.given.get("resource")
    return resource if resource in resources else next(iter(resources), None)

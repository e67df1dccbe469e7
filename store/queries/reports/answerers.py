"""The reports' part of the catalog. Their code is imported when asked, so only they pay for numpy."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from history.questions import reports
from history.questions.common import Question
from store.queries.reader import Reader


def _later(module: str, function: str) -> Callable[[Reader, Any], Any]:
    def answer(reader: Reader, query: Any) -> Any:
        return getattr(import_module(f"store.queries.reports.{module}"), function)(reader, query)

    return answer


ANSWERERS: dict[Question[Any, Any], Callable[[Reader, Any], Any]] = {
    reports.USAGE: _later("usage", "report_usage"),
    reports.WAITS: _later("waits", "report_waits"),
    reports.FAIRNESS: _later("fairness", "report_fairness"),
    reports.STARVATION: _later("starvation", "report_starvation"),
    reports.CLUSTER_QUEUE_USAGE: _later("series", "cluster_queue_usage"),
    reports.COHORT_USAGE: _later("series", "cohort_usage"),
}

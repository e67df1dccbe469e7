"""The reports' part of the catalog. Their code is imported when asked, so only they pay for numpy."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from history.contract.question import Question
from history.contract.reports.audit import AUDIT
from history.contract.reports.cost import COST
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.goodput import GOODPUT
from history.contract.reports.series import CLUSTER_QUEUE_USAGE, COHORT_USAGE
from history.contract.reports.starvation import STARVATION
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from store.queries.reading.reader import Reader


def _later(module: str, function: str) -> Callable[[Reader, Any], Any]:
    def answer(reader: Reader, query: Any) -> Any:
        return getattr(import_module(f"store.queries.{module}"), function)(reader, query)

    return answer


ANSWERERS: dict[Question[Any, Any], Callable[[Reader, Any], Any]] = {
    USAGE: _later("reports.usage", "report_usage"),
    GOODPUT: _later("reports.goodput", "report_goodput"),
    COST: _later("reports.cost", "report_cost"),
    AUDIT: _later("audit.document", "audit"),
    WAITS: _later("reports.waits", "report_waits"),
    FAIRNESS: _later("reports.fairness", "report_fairness"),
    STARVATION: _later("reports.starvation", "report_starvation"),
    CLUSTER_QUEUE_USAGE: _later("reports.series", "cluster_queue_usage"),
    COHORT_USAGE: _later("reports.series", "cohort_usage"),
}

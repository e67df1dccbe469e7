"""Every question, with the function that answers it."""

from collections.abc import Callable
from typing import Any

from history.access import Access
from history.answers.reports import Report, Starvation
from history.questions import lives
from history.questions.common import A, Q, Question
from history.questions.feed import JOURNAL
from history.questions.preemptions import PREEMPTION_REPORT
from history.questions.queues import CONFIG_CHANGES
from history.questions.reports import RowsQuery
from history.questions.why import OWNER_WHY, POD_WHY, WORKLOAD_WHY
from store.database import Database
from store.queries import events, evictions, lookup, pods, queues, status, timelines, workloads
from store.queries.config_changes import list_config_changes
from store.queries.feed import read_journal
from store.queries.hiding import check_namespace, hide
from store.queries.paging import cut_to_page
from store.queries.phases import list_workload_phases
from store.queries.preemption_report import report_preemptions
from store.queries.reader import Reader
from store.queries.reports import answerers as reports
from store.queries.why import explanations

ANSWERERS: dict[Question[Any, Any], Callable[[Reader, Any], Any]] = {
    lives.WORKLOADS: workloads.list_workloads,
    lives.WORKLOAD_PHASES: list_workload_phases,
    lives.WORKLOAD: workloads.get_workload,
    lives.WORKLOAD_TIMELINE: timelines.workload_timeline,
    lives.PODS: pods.list_pods,
    lives.POD: pods.get_pod,
    lives.POD_TIMELINE: timelines.pod_timeline,
    lives.OWNER_TIMELINE: timelines.owner_timeline,
    WORKLOAD_WHY: explanations.workload_why,
    POD_WHY: explanations.pod_why,
    OWNER_WHY: explanations.owner_why,
    lives.EVENTS: events.list_events,
    lives.EVICTIONS: evictions.list_evictions,
    lives.PREEMPTIONS: evictions.list_preemptions,
    lives.LOOKUP: lookup.look_up,
    lives.STATUS: status.get_status,
    **queues.ANSWERERS,
    CONFIG_CHANGES: list_config_changes,
    **reports.ANSWERERS,
    PREEMPTION_REPORT: report_preemptions,
    JOURNAL: read_journal,
}


class History:
    """Answers questions from a database, each from one snapshot."""

    def __init__(self, database: Database, access: Access | None = None, time_limit: float = 0) -> None:
        self.database, self.access, self.time_limit = database, access or Access(), time_limit

    def ask(self, question: Question[Q, A], query: Q) -> A:
        with self.database.reading(self.time_limit) as connection:
            reader = Reader(connection, self.access, query.cluster)
            check_namespace(reader, getattr(query, "namespace", None))
            answer: A = ANSWERERS[question](reader, query)
            if isinstance(query, RowsQuery) and isinstance(answer, Report | Starvation):
                cut_to_page(answer, query)
            return hide(reader, answer)

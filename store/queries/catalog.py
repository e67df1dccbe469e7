"""Every question, with the function that answers it."""

from collections.abc import Callable
from typing import Any, cast

from history.contract.access import Access
from history.contract.decisions.admissions import ADMISSIONS
from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.decisions.what_if import WHAT_IF, WhatIf, WhatIfQuery
from history.contract.decisions.why import OWNER_WHY, POD_WHY, WORKLOAD_WHY
from history.contract.objects.changes import CONFIG_CHANGES
from history.contract.objects.events import EVENTS
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.pods import POD, PODS
from history.contract.objects.timelines import OWNER_TIMELINE, POD_TIMELINE, WORKLOAD_TIMELINE
from history.contract.objects.workloads import LINE, WORKLOAD, WORKLOAD_PHASES, WORKLOADS
from history.contract.question import A, Q, Question
from history.contract.record.feed import FEED, FeedQuery
from history.contract.record.journal import JOURNAL
from history.contract.record.status import STATUS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.report import Report, RowsQuery
from history.contract.reports.starvation import Starvation
from store.postgres.database import Database
from store.queries import events, pods, status, timelines
from store.queries.admissions import list_admissions
from store.queries.changes import list_config_changes
from store.queries.evictions import listing as evictions
from store.queries.feed.reading import read_feed
from store.queries.feed.serving import serve_feed
from store.queries.journal import read_journal
from store.queries.lookup.filters import check_names
from store.queries.lookup.subjects import look_up
from store.queries.places import timelines as places
from store.queries.queues import listing as queues
from store.queries.reading.hiding import check_namespace, hide
from store.queries.reading.paging import cut_to_page
from store.queries.reading.reader import Reader
from store.queries.reports import answerers as reports
from store.queries.reports.preemptions import report_preemptions
from store.queries.why import explanations
from store.queries.workloads import listing as workloads
from store.queries.workloads.line import list_line
from store.queries.workloads.phases import list_workload_phases


def _what_if(reader: Reader, query: WhatIfQuery) -> WhatIf:
    # Imported when asked, so that only it pays for numpy and YAML.
    from store.queries.what_if.answer import what_if

    return what_if(reader, query)


ANSWERERS: dict[Question[Any, Any], Callable[[Reader, Any], Any]] = {
    WORKLOADS: workloads.list_workloads,
    WORKLOAD_PHASES: list_workload_phases,
    WORKLOAD: workloads.get_workload,
    LINE: list_line,
    WORKLOAD_TIMELINE: timelines.workload_timeline,
    PODS: pods.list_pods,
    POD: pods.get_pod,
    POD_TIMELINE: timelines.pod_timeline,
    OWNER_TIMELINE: timelines.owner_timeline,
    WORKLOAD_WHY: explanations.workload_why,
    POD_WHY: explanations.pod_why,
    OWNER_WHY: explanations.owner_why,
    EVENTS: events.list_events,
    EVICTIONS: evictions.list_evictions,
    PREEMPTIONS: evictions.list_preemptions,
    ADMISSIONS: list_admissions,
    LOOKUP: look_up,
    STATUS: status.get_status,
    **queues.ANSWERERS,
    **places.ANSWERERS,
    CONFIG_CHANGES: list_config_changes,
    **reports.ANSWERERS,
    PREEMPTION_REPORT: report_preemptions,
    WHAT_IF: _what_if,
    JOURNAL: read_journal,
    FEED: read_feed,
}


class History:
    """Answers questions from a database, each from one snapshot."""

    def __init__(self, database: Database, access: Access | None = None, time_limit: float = 0) -> None:
        self.database, self.access, self.time_limit = database, access or Access(), time_limit

    def ask(self, question: Question[Q, A], query: Q) -> A:
        if isinstance(query, FeedQuery):
            return cast("A", serve_feed(self.database, self._answer, query, self.time_limit))
        answer: A = self._answer(ANSWERERS[question], query)
        return answer

    def _answer(self, answerer: Callable[[Reader, Q], A], query: Q) -> A:
        with self.database.reading(self.time_limit) as connection:
            namespace = getattr(query, "namespace", None)
            reader = Reader(connection, self.access, query.cluster, getattr(query, "at", None), namespace)
            check_namespace(reader, namespace)
            answer = answerer(reader, query)
            check_names(reader, query, answer)
            if isinstance(query, RowsQuery) and isinstance(answer, Report | Starvation):
                cut_to_page(answer, query)
            return hide(reader, answer)

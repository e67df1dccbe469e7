"""Loads the ledgers for the fairness report."""

from msgspec.structs import asdict

from history.contract.reports.fairness import Fairness, FairnessQuery
from history.reports.fairness import Ledgers, fairness_cells, longest_episodes, quota_changes
from history.reports.groups import columns_of
from history.reports.ledger.figures import FIGURES
from history.reports.step_functions import times_of
from store.queries.reading.reader import Reader
from store.queries.reporting.accounts import RIGHTS, kinds_that_matter
from store.queries.reporting.frame import Frame
from store.queries.reporting.ledgers import read_ledgers
from store.queries.reports.starvation import describe


def report_fairness(reader: Reader, query: FairnessQuery) -> Fairness:
    reader.require(*RIGHTS)
    frame = Frame(reader, query)
    return fairness_of(frame, query, list(read_ledgers(reader, frame.steps.edges, query)))


def fairness_of(frame: Frame, query: FairnessQuery, ledgers: Ledgers) -> Fairness:
    reader, columns = frame.reader, [*columns_of(frame.groups), "resource"]
    cells = fairness_cells(ledgers, columns, times_of(frame.steps.edges), whole_cohorts=query.whole_cohorts)
    return Fairness(
        **asdict(frame.report(columns, FIGURES, cells, kinds_that_matter(reader))),
        episode_count=sum(len(episodes) for _, episodes in ledgers),
        episodes=describe(reader, longest_episodes(ledgers)),
        quota_changes=quota_changes(ledgers),
    )

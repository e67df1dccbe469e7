"""The usage report."""

from history.contract.reports.report import Report
from history.contract.reports.usage import UsageQuery
from history.reports.charges.usage import FIGURES, usage_cells
from store.queries.reading.reader import Reader
from store.queries.reporting.charges import ChargesReport


def report_usage(reader: Reader, query: UsageQuery) -> Report:
    charges = ChargesReport(reader, query)
    return charges.report(FIGURES, usage_cells(charges.read(borrowing=True), charges.edges))

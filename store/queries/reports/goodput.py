"""The goodput report."""

from msgspec.structs import asdict

from history.contract.reports.goodput import Goodput
from history.contract.reports.usage import UsageQuery
from history.reports.charges.goodput import FIGURES, goodput_cells
from store.queries.reading.reader import Reader
from store.queries.reporting.charges import ChargesReport


def report_goodput(reader: Reader, query: UsageQuery) -> Goodput:
    charges = ChargesReport(reader, query)
    return Goodput(
        **asdict(charges.report(FIGURES, goodput_cells(charges.read(endings=True), charges.edges)))
    )

"""The cost report."""

from msgspec.structs import asdict

from history.contract.reports.cost import Cost, CostQuery
from history.reports.charges.cost import FIGURES, Bill
from history.reports.inputs.entries import named
from history.reports.inputs.rates import Rates, read_rates
from store.queries.reading.reader import Reader
from store.queries.reporting.charges import ChargesReport


def report_cost(reader: Reader, query: CostQuery) -> Cost:
    with named("rates"):
        rates = read_rates(query.rates, query.zone) if query.rates else Rates()
    charges = ChargesReport(reader, query)
    bill = Bill(charges.read(borrowing=True), charges.edges, rates)
    report = asdict(charges.report(FIGURES, bill.cells()))
    return Cost(**report, currency=rates.currency, total=bill.total, unpriced=bill.unpriced, rates=bill.rates)

"""What the quota that was held cost."""

from datetime import datetime
from typing import Annotated

from history.contract.question import Question, about
from history.contract.reports.report import Report, report_to_csv
from history.contract.reports.usage import UsageQuery
from history.contract.wire import Wire

RatesText = Annotated[str | None, about("The text of a file of rates. By default the server's.")]


class CostQuery(UsageQuery, kw_only=True, frozen=True):
    rates: RatesText = None


class Unpriced(Wire):
    """`reason` is `no-rate`, or `borrowing-unknown`: borrowed quota has another price, and you may not
    see how much was borrowed, or the queue is not on record."""

    resource: str
    flavor: str
    reason: str
    resource_seconds: float


class AppliedRate(Wire):
    """Prices are for an hour of one unit, core or GiB. No flavor stands for any."""

    resource: str
    flavor: str | None
    since: datetime | None
    price: str
    borrowed_price: str
    # Whether it priced anything in this report. One that did not may have a misspelt name.
    used: bool


class Cost(Report, kw_only=True):
    """Amounts of money are decimal text. The costs of all rows add up to `total`, which lacks `unpriced`."""

    currency: str | None
    total: str | None
    unpriced: list[Unpriced]
    rates: list[AppliedRate]


COST = Question(
    "reportCost", "/reports/cost", "The quota that was held, at given prices", CostQuery, Cost, report_to_csv
)

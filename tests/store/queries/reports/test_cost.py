from decimal import Decimal

from history.contract.reports.cost import COST
from store.queries.catalog import History
from tests.support.accounts import GPU, Teams, Tenant
from tests.support.builders import moment

HOUR = 3600
# The history begins at 12:00.
RATES = """
currency: EUR
rates:
  - {resource: nvidia.com/gpu, price: 2.10, borrowedPrice: 0.70}
  - {resource: nvidia.com/gpu, from: 2026-03-01T14:00:00Z, price: 3.335, borrowedPrice: 1}
  - {resource: memory, flavor: default, from: 2026-03-01T13:00:00Z, price: 0.005}
  - {resource: memory, flavor: spot, price: 99}
"""


def test_a_bill_is_as_worked_out_by_hand(new_history):
    scene = Teams()
    scene.team("a", gpus=4)
    scene.team("b", gpus=4)
    scene.hold("a", 6, HOUR // 2, 3 * HOUR)
    scene.hold("b", 1, HOUR // 2, 4 * HOUR, requests={GPU: 1, "memory": 8 * 2**30, "cpu": 2})
    for at in range(0, 5 * HOUR, 240):
        scene.node(f"tick-{at}", at)
    history = new_history().load_lines(scene.ending(5 * HOUR))

    bill = history.ask(COST, rates=RATES, until=moment(3.5 * HOUR))
    assert {(row["clusterQueue"], row["resource"]): row["cost"] for row in bill.items} == {
        # For 1.5 h, 4 at 2.10 and 2 at 0.70. For 1 h, 4 at 3.335 and 2 at 1.
        ("a", GPU): "30.04",
        # For 1.5 h at 2.10, and for 1.5 h at 3.335.
        ("b", GPU): "8.15",
        # 8 GiB for 2.5 h. The first half hour had no price.
        ("b", "memory"): "0.10",
        ("b", "cpu"): None,
    }
    assert (bill.total, bill.currency) == ("38.29", "EUR")
    unpriced = {each.resource: each.resource_seconds / HOUR for each in bill.unpriced}
    assert unpriced == {"cpu": 6, "memory": 4 * 2**30}
    assert [each.flavor for each in bill.rates if not each.used] == ["spot"]
    hourly = history.ask(COST, rates=RATES, until=moment(3.5 * HOUR), step="hour")
    assert sum(Decimal(row["cost"] or 0) for row in hourly.items) == Decimal(bill.total)

    own = History(history.database, Tenant("a")).ask(COST, COST.query(rates=RATES))
    assert ([row["cost"] for row in own.items], own.unpriced[0].reason) == ([None], "borrowing-unknown")


def test_the_total_is_the_sum_of_the_rows_however_they_are_grouped(recording):
    bills = [recording("busy-0.19").ask(COST, rates=RATES, group_by=each) for each in ("cluster", "workload")]
    sums = [sum(Decimal(row["cost"] or 0) for row in bill.items) for bill in bills]
    assert sums == [Decimal(bills[0].total)] * 2 != [0, 0]

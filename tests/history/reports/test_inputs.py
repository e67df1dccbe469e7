from datetime import UTC, datetime
from decimal import Decimal

import pytest

from history.errors import UsageError
from history.reports.audit.results import applicable
from history.reports.inputs.objectives import read_objectives
from history.reports.inputs.rates import Rate, Rates, read_rates

MARCH = datetime(2026, 3, 15, tzinfo=UTC)
HEADER = "resource,from,price,currency\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + HEADER + "cpu,2026-03-15,1234.5,EUR\nTotal,,1234.5,",
        "Prices for 2026;;\r\n\r\nResource;Valid from;Price;\r\nCPU;15.03.2026;1.234,50 €;\r\n;;;\r\n",
        'price\tfrom\tresource\tcurrency\n"1,234.50"\t3/15/2026\tcpu\teur\n',
        "currency: EUR\nrates:\n- {resource: cpu, flavor: ~, from: 15 Mar 2026, price: 1234.50}",
        '[{"resource": "cpu", "from": "2026-03-15T01:00:00+01:00", "price": "EUR 1234.5"}]',
    ],
)
def test_rates_may_be_saved_in_many_ways(text):
    price = Decimal("1234.5")
    assert read_rates(text, UTC) == Rates("EUR", (Rate("cpu", "", MARCH, price, price),))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "cpu,01/02/2026,1,EUR", "line 2, from: .* could be 2026-01-02 or 2026-02-01"),
        (HEADER + 'cpu,,"1,250",EUR', "could be 1250 or a fraction"),
        ("resource;price;currency\ncpu;1.250;EUR", "could be 1250 or a fraction"),
        (HEADER + "cpu,,2,50,EUR", "has no column"),
        (HEADER + "cpu,,-1,EUR", "not a number of 0 or more"),
        (HEADER + "cpu,,,EUR", "line 2: it has no price"),
        (HEADER + "cpu,,1,EUR\ncpu,,2,EUR", "line 3: cpu already has another price"),
        (HEADER + "cpu,,1,EUR\nmemory,,$1,", "one currency"),
        ("resource,price\ncpu,1", "no currency"),
        ("currency: EUR\nrates:\n- {resource: cpu, price: 1, borowed: 2}", "line 3: unknown key 'borowed'"),
        ("currency: EUR\nrates:\n- resource: cpu\n  price: 1\n  price: 2", "line 5: 'price' is given twice"),
        ("currency: EUR\nrates:\n- {resource: cpu, price: 2,50}", "unknown key '50'"),
        ("resource,cost\ncpu,1", "neither YAML"),
    ],
)
def test_rates_that_could_be_misread_are_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        read_rates(text, UTC)


def test_the_most_particular_objective_holds():
    objectives = read_objectives(
        """
        minCoverage: 99,5 %
        objectives:
          - {clusterQueue: a, maxStarved: 1 hour 30 min}
          - {cohort: near, max_starved: 2%, maxWaitP99.9: 4h}
          - {cohort: far, maxWaitP99.9: 2d, maxViolations: 0}
          - {maxStarved: 0, maxLostToPreemption: 10%}
    """.replace("99,5 %", "'99,5 %'")
    )
    assert objectives.min_coverage == 0.995

    def limits(queue, *cohorts):
        return [each.limit for each in applicable(objectives.items, queue, cohorts)]

    assert limits("a", "near", "far") == [5400, 4 * 3600, 0.1, 0]
    assert limits("b", "near", "far") == [0.02, 4 * 3600, 0.1, 0]
    assert limits("c") == [0, 0.1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- {maxStarvd: 1m}", "unknown key 'maxStarvd'"),
        ("floor: 99%\nobjectives: [{maxStarved: 1m}]", "unknown key 'floor'"),
        ("- {maxStarved: 10}", "not a duration"),
        ("- {maxLostToPreemption: 1}", "not a percentage"),
        ("- clusterQueue:\n  maxStarved: 1m", "clusterQueue has no value"),
        ("- {clusterQueue: a}", "sets no limit"),
        ("- {maxStarved: 1m}\n- {maxStarved: 2m}", "line 2: an earlier entry"),
        ("objectives: []", "no objective"),
        ("- {maxStarved: 1m}\n---\n- {maxViolations: 0}", "not valid YAML"),
        ("- maxViolations:\xa00\n  maxStarved: 1m", "line 2: not valid YAML.*no-break spaces"),
    ],
)
def test_objectives_that_could_be_misread_are_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        read_objectives(text)

import csv
import io

import pytest


@pytest.mark.parametrize("report", ["usage", "waits", "fairness"])
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("since=2026-03-02&until=2026-01-01", "runs backward"),
        ("groupBy=clusterQueue,colour", "unknown group 'colour'"),
        ("groupBy=label:'--", "unknown group"),
        ("groupBy=,", "unknown group ','"),
        ("step=hour&since=2000-01-01", "over 100,000 rows"),
        ("step=hour&since=2026-01-01&until=2100-01-01", "over 100,000 rows"),
        ("step=week", "step"),
        ("timezone=Mars/Olympus", "not a time zone"),
    ],
)
def test_a_bad_question_gets_a_400_that_names_the_cause(client, report, query, cause):
    response = client.get(f"/api/v1/reports/{report}?{query}")
    assert response.status_code == 400
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("report", ["usage", "waits", "fairness", "starvation"])
def test_the_csv_has_the_rows_of_the_json_with_period_and_coverage(client, report):
    items = client.get(f"/api/v1/reports/{report}").json()["items"]
    lines = list(csv.DictReader(io.StringIO(client.get(f"/api/v1/reports/{report}?format=csv").text)))
    assert [line["clusterQueue"] for line in lines] == [row["clusterQueue"] or "" for row in items]
    assert lines[0].keys() == {*items[0], "from", "to", "coverageComplete"}
    # The question reaches up to now, and the record does not.
    assert {line["coverageComplete"] for line in lines} == {"false"}
    watched = client.get(f"/api/v1/reports/{report}?format=csv&until={lines[-1]['to']}").text
    assert {line["coverageComplete"] for line in csv.DictReader(io.StringIO(watched))} == {"true"}
    early = client.get(f"/api/v1/reports/{report}?format=csv&since=2020-01-01").text
    assert {line["coverageComplete"] for line in csv.DictReader(io.StringIO(early))} == {"false"}


@pytest.mark.parametrize("path", ["cluster-queues/hog", "cohorts/unfair"])
def test_a_series_keeps_to_its_number_of_points(client, path):
    answer = client.get(f"/api/v1/{path}/usage", params={"points": 3, "resource": "nvidia.com/gpu"}).json()
    [series] = answer["series"]
    assert (len(answer["times"]), len(series["used"]), len(answer["waiting"])) == (4, 3, 3)
    assert max(series["peakUsed"]) >= 5

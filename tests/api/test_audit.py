from litestar.testing import TestClient

from api.app import create_app
from api.service import Service
from store.queries.verdicts.storing import store_verdicts
from tests.support.pages import read

RATES = "resource,price,currency\nnvidia.com/gpu,100,%s"


def test_the_page_and_the_routes_use_the_servers_files_unless_a_request_brings_its_own(stories):
    database = stories.database
    store_verdicts(database, "default")
    defaults = {"rates": RATES % "EUR", "objectives": "- {clusterQueue: starved, maxStarved: 1m}"}
    with TestClient(create_app(Service(database, defaults=defaults)), base_url="http://127.0.0.1") as client:
        page = read(client, "/audit")
        assert page.text.index("Objectives met") < page.text.index("Fairness") < page.text.index("Goodput")
        total = client.get("/api/v1/reports/cost").json()["total"]
        assert "Cost, in EUR" in page.text
        assert f"{total} + unpriced" in page.text
        document = client.get(page.link("The audit document"))
        assert "default-src 'none'" in document.headers["Content-Security-Policy"]
        assert "Objectives met" in document.text

        own = {"rates": RATES % "USD", "objectives": "- maxStarved: 10s"}
        answer = client.get("/api/v1/audit", params=own).json()
        assert (answer["conclusion"], answer["cost"]["currency"]) == ("breached", "USD")
        refusal = client.get("/api/v1/audit", params={"objectives": "- maxStarvd: 10s"})
        assert (refusal.status_code, "'maxStarvd'" in refusal.json()["detail"]) == (400, True)

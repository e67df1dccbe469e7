"""What a user's deployment may rely on, as a set of lines: chart values, metrics and alerts."""

import json
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from litestar.testing import TestClient
from prometheus_client.parser import text_string_to_metric_families

from api.app import create_app
from api.service import Service
from ingest.kubernetes.stats import Stats

_CHART = Path(__file__).parents[2] / "deploy/helm/kueue-history"


def deployment(database):
    """A metric's labels show only if `database` gives it a sample."""
    schema = json.loads((_CHART / "values.schema.json").read_text())
    alerts = re.findall(r"- alert: (\w+)", (_CHART / "files/alerts.yaml").read_text())
    return {*_values(schema, "values"), *_metrics(database), *(f"alert {name}" for name in alerts)}


def _values(schema, path):
    yield path
    yield from (f"{path} takes {json.dumps(value)}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield from _values(inner, f"{path}.{name}")
    if "items" in schema:
        yield from _values(schema["items"], f"{path}[]")


def _metrics(database):
    watcher = SimpleNamespace(stats=Stats(errors=Counter([("Pod", "403")])))
    with TestClient(create_app(Service(database, watcher=watcher, any_host=True))) as client:
        text = client.get("/metrics").raise_for_status().text
    for family in text_string_to_metric_families(text):
        if family.name.startswith("kueue_history_"):
            yield f"metric {family.name} is a {family.type}"
            yield from (f"metric {each.name} has the labels {sorted(each.labels)}" for each in family.samples)

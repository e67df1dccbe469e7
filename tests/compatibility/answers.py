"""What a release answers on the recordings, by the address of each question."""

import json
import lzma
import math
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from store.queries.catalog import ANSWERERS
from tests.support.commands import timeless

_QUESTIONS = {question.path: question for question in ANSWERERS}
_GROUPS = {
    "/reports/usage": ["clusterQueue,flavor", "cohort", "priorityClass,localQueue", "workload"],
    "/reports/waits": ["clusterQueue", "cause", "flavor", "workload"],
    "/reports/fairness": ["cohort,clusterQueue,flavor", "clusterQueue", "cohort"],
    "/reports/preemptions": ["preemptorClusterQueue,victimClusterQueue,preemptionReason", "verdict"],
}
_LISTS = "/workloads", "/pods", "/evictions", "/config-changes", "/cluster-queues", "/cohorts"


def answers_of(history):
    answers = {}

    def ask(path, **parameters):
        question, given = _QUESTIONS[path], dict(parameters)
        address = path.format(**{name: given.pop(name) for name in question.path_parameters})
        whole = msgspec.to_builtins(history.ask(question, question.parse(parameters)))
        while cursor := whole.pop("nextCursor", None):
            page = msgspec.to_builtins(history.ask(question, question.parse(parameters | {"cursor": cursor})))
            whole |= {"items": whole["items"] + page["items"], "nextCursor": page["nextCursor"]}
        answers[f"{address}?{urlencode(given, safe=',')}".rstrip("?")] = timeless(whole)

    for path in (*_LISTS, "/reports/starvation"):
        ask(path)
    for path, groups in _GROUPS.items():
        for group in groups:
            ask(path, groupBy=group)
    for workload in answers["/workloads"]["items"]:
        ask("/workloads/{uid}", uid=workload["uid"])
        ask("/workloads/{uid}/timeline", uid=workload["uid"])
    for path in ("/cluster-queues", "/cohorts"):
        for each in answers[path]["items"]:
            ask(path + "/{name}/usage", name=each["name"], points="20")
    return json.loads(json.dumps(answers))


def write_answers(file, answers):
    file.write_bytes(lzma.compress(json.dumps(answers, sort_keys=True).encode()))


def read_answers(file):
    return json.loads(lzma.decompress(file.read_bytes()))


class Difference(NamedTuple):
    # The question's address, then the keys and positions that lead to the value.
    path: tuple
    before: Any
    after: Any
    # The objects that hold the two values.
    old: Any
    new: Any


def differences(before, after, path=(), holders=(None, None)):
    """A field that was added is none."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from differences(value, after.get(key, "(missing)"), (*path, key), (before, after))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for position, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*path, position), holders)
    elif before != after and not _nearly_equal(before, after):
        yield Difference(path, before, after, *holders)


def _nearly_equal(before, after):
    if not (isinstance(before, float) and isinstance(after, float)):
        return False
    # As written: in binary, figures that are one in the sixth decimal apart can differ by more than 1e-6.
    return math.isclose(before, after) or abs(Decimal(str(before)) - Decimal(str(after))) <= Decimal("1e-6")

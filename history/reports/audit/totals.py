"""Did each queue get its quota? One line for each, over all its flavors."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from history.contract.reports.audit import STARVED, Audit, Conclusion
from history.contract.reports.report import Row
from history.reports.wording.amounts import scarcest_first

FIGURES = "nominalSeconds", "usedSeconds", "borrowedSeconds", "lentSeconds"


class QueueTotal(NamedTuple):
    cluster: str
    cluster_queue: str
    # That of its objective on starvation, if it has one.
    conclusion: Conclusion | None
    # Of any resource, each moment once. With no audit, the longest of any one flavor and resource.
    starved_seconds: float
    resource: str
    # By the names in `FIGURES`. None for what is not on record.
    figures: Row

    @property
    def answer(self) -> str:
        if self.conclusion == "met":
            return "Within the limit" if self.starved_seconds else "Yes"
        return {"breached": "No", "inconclusive": "Cannot tell", None: "Not judged"}[self.conclusion]


def queue_totals(rows: Sequence[Row], audit: Audit | None, resource: str | None = None) -> list[QueueTotal]:
    """From the fairness report's rows, the worst first. Each is of `resource`, or else of its scarcest."""
    by_queue = defaultdict(list)
    for row in rows:
        by_queue[row["cluster"], row["clusterQueue"]].append(row)
    results, queues = (audit.results, audit.queues) if audit else ([], [])
    conclusions = {
        (each.cluster, each.cluster_queue): each.conclusion
        for each in results
        if each.objective.measure == STARVED
    }
    starved = {(each.cluster, each.cluster_queue): each.starved_seconds for each in queues}
    totals = []
    for key, own in by_queue.items():
        resources = scarcest_first(row["resource"] for row in own)
        chosen = resource if resource in resources else resources[0]
        columns = {name: [row[name] for row in own if row["resource"] == chosen] for name in FIGURES}
        sums = {name: None if None in each else sum(each) for name, each in columns.items()}
        seconds = starved.get(key, max(row["starvedSeconds"] or 0 for row in own))
        totals.append(QueueTotal(*key, conclusions.get(key), seconds, chosen or "", sums))
    # The conclusions happen to be in alphabetical order from worst to best.
    return sorted(
        totals,
        key=lambda each: (
            each.conclusion or "met",
            -each.starved_seconds,
            each.cluster,
            each.cluster_queue or "",
        ),
    )

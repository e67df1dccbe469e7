"""Who preempts whom, with a row for each preemptor's queue and a column for each victim's."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import ceil

from history.contract.reports.preemptions import PreemptionReport

_MOST_IN_MATRIX = 20
_SHADES = 4


@dataclass
class Matrix:
    """A queue that is not known is None."""

    preemptors: list[str | None]
    victims: list[str | None]
    counts: Counter[tuple[str | None, str | None]]
    made: Counter[str | None]
    suffered: Counter[str | None]

    @property
    def is_cut(self) -> bool:
        return len(self.made) > len(self.preemptors) or len(self.suffered) > len(self.victims)

    def shade(self, count: int) -> int:
        return ceil(_SHADES * count / max(self.counts.values()))


def matrices_of(report: PreemptionReport, queue: str | None) -> dict[str, Matrix]:
    """By cluster, as queues of one name in two clusters have nothing to do with each other."""
    # What a queue did to itself is on both sides.
    made = [row for row in report.made.items if row["victimClusterQueue"] != queue] if report.made else []
    matrices: dict[str, Matrix] = defaultdict(lambda: Matrix([], [], Counter(), Counter(), Counter()))
    for row in report.items + made:
        matrix = matrices[row.get("cluster") or report.coverage.clusters[0]]
        preemptor, victim = row["preemptorClusterQueue"], row["victimClusterQueue"]
        matrix.counts[preemptor, victim] += row["preemptions"]
        matrix.made[preemptor] += row["preemptions"]
        matrix.suffered[victim] += row["preemptions"]
    for matrix in matrices.values():
        matrix.preemptors, matrix.victims = _busiest(matrix.made), _busiest(matrix.suffered)
    return dict(sorted(matrices.items()))


def _busiest(counts: Counter[str | None]) -> list[str | None]:
    names = [name for name, _ in counts.most_common(_MOST_IN_MATRIX)]
    return sorted(names, key=lambda name: (name is None, name))

"""What became of the quota that was held: usage, split by how each attempt ended."""

from collections import defaultdict
from collections.abc import Iterator

from history.contract.reports.report import Row
from history.reports.charges.sums import Key, ResourceSeconds, add_up
from history.reports.charges.usage import Charged, usage_cells
from history.reports.lost_time import INTERRUPTED
from history.reports.step_functions import Times

# They add up to resourceSeconds.
PARTS = tuple(f"{name}ResourceSeconds" for name in ("completed", "interrupted", "failed", "idle", "open"))
FIGURES = (
    *("resourceSeconds", *PARTS, "withdrawnResourceSeconds", "lostResourceSeconds"),
    *("interruptedByCause", "lostByCause", "unknownResourceSeconds"),
)

# Any other ending leaves the fate of the work open.
_PART_BY_ENDING = {
    **dict.fromkeys(("succeeded", "finished", "replaced"), "completed"),
    **dict.fromkeys(("failed", "withdrawn", "released"), "failed"),
    INTERRUPTED: "interrupted",
}


def goodput_cells(charged: Charged, edges: Times) -> Iterator[tuple[int, Key, Row]]:
    """In the rows of the usage report."""
    keys = [(each.key, each.ending, each.reason) for each in charged.held.groups]
    endings: dict[tuple[int, Key], list[tuple[str, str, ResourceSeconds]]] = defaultdict(list)
    for (step, (key, ending, reason)), held in add_up(charged.held, keys, edges).items():
        endings[step, key].append((ending, reason, held))
    for step, key, usage in usage_cells(charged, edges):
        figures = usage | _split(endings[step, key], knows_idle=usage["idleResourceSeconds"] is not None)
        yield step, key, {name: figures[name] for name in FIGURES}


def _split(endings: list[tuple[str, str, ResourceSeconds]], *, knows_idle: bool) -> Row:
    sums = dict.fromkeys(("completed", "interrupted", "failed", "open", "withdrawn", "lost"), 0.0)
    interrupted, lost = {}, {}
    for ending, reason, held in sorted(endings):
        part = _PART_BY_ENDING.get(ending, "open")
        ran = max(0.0, round(held.total - held.idle, 9)) if knows_idle else held.total
        sums[part] += ran
        if part == "failed" and ending != "failed":
            sums["withdrawn"] += ran
        elif part == "interrupted":
            sums["lost"] += held.total
            interrupted[reason or "unknown"], lost[reason or "unknown"] = ran, held.total
    figures: Row = {f"{name}ResourceSeconds": round(seconds, 9) for name, seconds in sums.items()}
    return figures | {"interruptedByCause": interrupted, "lostByCause": lost}

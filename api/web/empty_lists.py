"""Why a list has no rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from api.service import history_for
from api.web.visit import Visit
from api.web.wording import period
from history.contract.question import Question
from history.contract.record.status import ClusterStatus
from history.contract.wire import Page
from history.times import EPOCH, NEVER, TICK


class Emptiness(NamedTuple):
    cause: str
    # Whether there are rows without the filters.
    is_filtered: bool = False


def why_empty(visit: Visit, question: Question[Any, Page[Any]], noun: str, *kinds: str) -> Emptiness:
    """`kinds` are those that the rows come from."""
    clusters = visit.chosen_clusters
    access, namespace = history_for(visit.request).access, visit.given.get("namespace")
    rights = [(each.cluster, kind) for each in clusters for kind in kinds]
    listing = " or ".join(f"{kind}s" for kind in kinds)
    if namespace and not any(access.allows(*each, namespace) for each in rights):
        return Emptiness(
            f"Your token may not list {listing} in {namespace}. Ask an administrator for that right."
        )
    open_to = [access.namespaces(*each) for each in rights]
    if all(each == frozenset() for each in open_to):
        return Emptiness(
            f"Your token may list {listing} in no namespace on record. Ask an administrator for that right."
        )
    if visit.filters and visit.ask(question, limit=1).items:
        return Emptiness(f"No {noun} matches. {_advice(visit)}", is_filtered=True)
    where = "" if all(each is None for each in open_to) else " in the namespaces that you may see"
    obstacles = dict.fromkeys(told for each in clusters for told in _obstacles(each, kinds))
    return Emptiness(" ".join([f"No {noun} is on record{where}.", *obstacles]))


def _advice(visit: Visit) -> str:
    first, last = visit.extent
    if (visit.since or EPOCH) > last or (visit.until or visit.through_at or NEVER) - TICK < first:
        return f"That time is outside the record, which covers {period(first, last, visit.zone)}."
    tries = {
        "a part of the name": "name" in visit.filters and visit.links.path == "/",
        "fewer filters": visit.filters - {"name", "since", "until", "period", "at", "cursor"},
        "a wider window": visit.since or visit.until,
        "another moment": visit.at,
    }
    worth = [text for text, applies in tries.items() if applies]
    return f"Try {', or '.join(worth)}." if worth else ""


def _obstacles(cluster: ClusterStatus, kinds: tuple[str, ...]) -> Iterator[str]:
    states, name = {each.kind: each.state for each in cluster.kinds}, cluster.cluster
    for kind in kinds:
        match states.get(kind):
            case "absent" if kind == "Workload":
                yield f"Kueue is not installed in cluster {name}."
            case "forbidden":
                yield f"The watcher may not list {kind}s in cluster {name}."
            case "failing":
                yield f"The watcher cannot read the {kind}s of cluster {name}."
            case "listing":
                yield f"The watcher is still listing the {kind}s of cluster {name}."
            case None:
                yield f"The {kind}s of cluster {name} were never watched."

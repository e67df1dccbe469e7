"""A pending Workload's place in line, and whether it can ever fit. For explanations and lists alike."""

from collections.abc import Iterable
from typing import NamedTuple

from history.admission.assessment import can_ever_fit, either, order_is_known
from history.admission.state.lines import group_of
from history.admission.state.snapshot import Snapshot, line
from history.contract.objects.line import PlaceInLine
from history.contract.wire import Reference
from history.kubernetes.messages.pending import wait_cause
from history.kubernetes.objects import by_type
from history.why.parts.records import Viewer


class Prospects(NamedTuple):
    # None if it is in no line, or if the order is not known.
    line: PlaceInLine | None = None
    can_ever_fit: bool | None = None


def prospects_in(
    snapshot: Snapshot, viewer: Viewer, uids: Iterable[str], most_ahead: int
) -> dict[str, Prospects]:
    """For those that hold no quota. Each line is sorted once, and twins share one trial."""
    infos = [info for uid in uids if (info := snapshot.workloads.get(uid)) and not info.reservation]
    places: dict[str, PlaceInLine] = {}
    for queue in {queue for info in infos if (queue := snapshot.queue_of(info))}:
        if order_is_known(snapshot, queue):
            places |= _places(snapshot, viewer, line(snapshot, queue.name), most_ahead)
    fits = {group_of(info): info.uid for info in infos}
    verdicts = {group: _can_ever_fit(snapshot, uid) for group, uid in fits.items()}
    return {
        info.uid: Prospects(
            places.get(info.uid), _with_kueues_word(snapshot, info.uid, verdicts[group_of(info)])
        )
        for info in infos
    }


def _places(snapshot: Snapshot, viewer: Viewer, uids: list[str], most_ahead: int) -> dict[str, PlaceInLine]:
    """Others' Workloads are left out of `ahead`, so they show only in the position."""
    shown = [uid for uid in uids if viewer.sees(snapshot.workloads[uid].state)][:most_ahead]
    known, places = viewer.references(shown), {}
    ahead: list[Reference] = []
    for position, uid in enumerate(uids, 1):
        places[uid] = PlaceInLine(position, len(uids), ahead)
        if uid in known:
            ahead = [*ahead, known[uid]]
    return places


def _can_ever_fit(snapshot: Snapshot, uid: str) -> bool | None:
    answers = [each for _, each in either(snapshot, lambda view: can_ever_fit(view, uid))]
    return answers[0] if len(set(answers)) == 1 or snapshot.workloads[uid].stated else None


def _with_kueues_word(snapshot: Snapshot, uid: str, verdict: bool | None) -> bool | None:
    """Kueue's refusal answers where its queue is not on record. It judges the full size only."""
    info = snapshot.workloads[uid]
    refusal = by_type(info.state.status.conditions).get("QuotaReserved")
    if verdict is not None or not refusal or any(each.min_pods < each.pods for each in info.pod_sets):
        return verdict
    return False if wait_cause(refusal.reason, refusal.message) == "exceeds-quota" else None

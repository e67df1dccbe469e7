"""A Workload that has quota to spare but no room: which domains there are, and what pins each."""

from history.admission import results
from history.admission.results import Domain
from history.contract.wire import Reference
from history.kubernetes.domains import HOSTNAME
from history.why.parts.diagnoses import Diagnosis
from history.why.parts.phrases import Phrase, as_text, parties
from history.why.queue import kueues_word
from history.why.queue.hearing import Hearing
from history.words import counted, listed, series

_MOST_DOMAINS = 10
_MOST_PINS = 5


def no_room(hearing: Hearing) -> list[Diagnosis]:
    found = []
    for lack in hearing.obstacles(results.NoRoom):
        diagnosis = _diagnose(hearing, lack)
        diagnosis.curable = bool(_large_enough(lack))
        found.append(diagnosis)
    return found


def _large_enough(lack: results.NoRoom) -> list[Domain]:
    return [each for each in lack.domains if each.room_when_empty >= lack.count]


def _diagnose(hearing: Hearing, lack: results.NoRoom) -> Diagnosis:
    when, noun = hearing.when, _noun(lack.level)
    if not (hearing.sees_queues and hearing.records.may_list("Node")):
        if told := [each for each in hearing.told if each.cause == "topology"]:
            return kueues_word.as_told(hearing, told[0])
        return when.diagnose("topology", f"there {when.be} no room for it in the topology")
    if not any(each.values for each in lack.domains) and (unusable := _no_usable_node(hearing, lack)):
        return unusable
    pods = "its Pod" if lack.count == 1 else f"all {lack.count:,} of its Pods"
    clause = (
        f"no {noun} {when.have} room for {pods}"
        if noun
        else f"the nodes {when.tense('have', 'had')} no room for {pods}"
    )
    large = _large_enough(lack)
    if not large:
        most = max((each.room_when_empty for each in lack.domains), default=0)
        hold = f"the largest {noun}" if noun else "together they"
        where = f"on the nodes that there {when.tense('are', 'were')}"
        if hearing.assessment.can_ever_fit is not False:
            where = f"on the nodes of flavor {lack.flavor}"
        return when.diagnose(
            "topology",
            f"it {when.tense('can', 'could')} never fit {where}: {clause}",
            f"Otherwise it needs more nodes in flavor {lack.flavor}.",
            details=[f"even with no other workload, {hold} would hold {most:,}"],
            flavor=lack.flavor,
        )
    pinned = [(each, _pins(hearing, each)) for each in large[:_MOST_DOMAINS]]
    rooms = [_room(hearing, noun, each, pins) for each, pins in pinned]
    return when.diagnose(
        "topology",
        [
            clause,
            ", though there is quota for it" * (when.current and not hearing.obstacles(results.Shortfall)),
        ],
        "There is room once one of those in its way has finished.",
        details=[series(rooms, len(large), most=2, last=", and ")],
        evidence=[as_text(each) for each in rooms] if len(rooms) > 2 else [],
        flavor=lack.flavor,
        blocked_by=next((pin for _, pins in pinned for pin in pins), None),
    )


def _noun(level: str) -> str:
    """As in "rack", for cloud.example.com/topology-rack."""
    return "node" if level == HOSTNAME else level.rpartition("/")[2].rpartition("topology-")[2]


def _pins(hearing: Hearing, domain: Domain) -> list[Reference]:
    """Its Workloads, largest first. Other Pods count only where there is no Workload to blame."""
    holders = {uid: each for uid, each in (domain.workloads or domain.pods).items() if any(each.values())}
    return hearing.references(
        sorted(holders, key=lambda uid: (-sum(holders[uid].values()), uid))[:_MOST_PINS]
    )


def _room(hearing: Hearing, noun: str, domain: Domain, pins: list[Reference]) -> Phrase:
    when, count = hearing.when, sum(any(each.values()) for each in domain.workloads.values())
    where = f"{noun} {domain.values[-1]}" if domain.values else "the topology"
    room = f"{where} {when.have} room for {domain.room or 'none'}"
    return [room, [" beside ", parties(pins, count)] if pins else ""]


def _no_usable_node(hearing: Hearing, lack: results.NoRoom) -> Diagnosis | None:
    snapshot, when = hearing.snapshot, hearing.when
    flavor = snapshot.configuration.flavors[lack.flavor]
    if snapshot.nodes.leaves(flavor):
        return None
    own = [each for each in snapshot.nodes.by_name.values() if flavor.labels.items() <= each.labels.items()]
    absent = [level for level in flavor.levels if not any(level in each.labels for each in own)]
    if not own:
        labels = listed([f"{key}={value}" for key, value in flavor.labels.items()])
        clause = f"no Node {when.have} the nodeLabels of flavor {flavor.name}" + f" ({labels})" * bool(labels)
        advice = "An administrator must add such Nodes, or correct the flavor's nodeLabels."
    elif absent:
        clause = (
            f"no Node of flavor {flavor.name} {when.have} the label {listed(absent)}, which Topology "
            f"{lack.topology} requires"
        )
        advice = "Kueue ignores a Node that lacks any level's label. An administrator must label the Nodes."
    else:
        clause = (
            f"none of the {counted(len(own), 'Node')} of flavor {flavor.name} {when.be} Ready, "
            "uncordoned and "
            f"labelled for every level of Topology {lack.topology}"
        )
        advice = "An administrator must repair, uncordon or label the Nodes."
    return when.diagnose("topology", clause, advice, flavor=lack.flavor)

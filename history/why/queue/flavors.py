"""Flavors that do not suit a Workload, and resources for which its queue has none."""

from history.admission import results
from history.why.parts.amounts import resource_name
from history.why.parts.diagnoses import Diagnosis
from history.why.queue import kueues_word
from history.why.queue.hearing import Hearing

_UNSUITED = {
    "taint": "it {do} not tolerate the taint {detail} of flavor {flavor}",
    "affinity": "its node selector or affinity {rule} out flavor {flavor}, by {detail}",
    "no-topology": "it {ask} for a topology, and flavor {flavor} {have} none",
    "only-topology": "flavor {flavor} {be} only for Pods that ask for a topology",
    "level": "the topology of flavor {flavor} {have} no level {detail}",
    "slice": "it {must} stay on flavor {detail}, where its Pods run, and not move to {flavor}",
    "variant": "this variant {be} not for flavor {flavor}",
}


def unsuited(hearing: Hearing) -> list[Diagnosis]:
    when, found = hearing.when, []
    for absent in hearing.obstacles(results.Uncovered):
        clause = (
            f"it {when.tense('asks', 'asked')} for {absent.resource}, for which ClusterQueue "
            f"{hearing.queue_name} {when.have} no quota"
        )
        advice = f"Use a queue that has {resource_name(absent.resource)}, or drop the request."
        found.append(when.diagnose("no-flavor", clause, advice, resource=absent.resource))
    verbs = {"do": when.do, "be": when.be, "have": when.have, "ask": when.tense("asks", "asked")}
    verbs |= {"rule": when.tense("rules", "ruled"), "must": when.tense("must", "had to")}
    # A flavor's taints and labels are those of its Nodes.
    in_full = hearing.sees_queues and hearing.records.may_list("ResourceFlavor")
    for each in hearing.obstacles(results.Unsuitable):
        told = [told for told in hearing.told if (told.cause, told.flavor) == ("no-flavor", each.flavor)]
        if told and not in_full:
            found.append(kueues_word.as_told(hearing, told[0]))
        elif hearing.sees_queues:
            template = _UNSUITED[each.reason] if in_full else "flavor {flavor} {do} not suit it"
            clause = template.format(flavor=each.flavor, detail=each.detail, **verbs)
            advice = "To use that flavor, make the Pod template agree with it."
            found.append(when.diagnose("no-flavor", clause, advice, flavor=each.flavor))
    return found

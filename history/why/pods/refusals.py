"""One reason of the scheduler's, with what its message leaves out: which taint, which zone, how much room."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from history.kubernetes.constraints import Rule, Terms, pod_terms
from history.kubernetes.messages.scheduling import Refusal, Unschedulable
from history.kubernetes.objects import Pod, PodSpec
from history.kubernetes.quantities import format_quantity, pod_requests
from history.lifecycle.revisions import Revision
from history.why.parts.amounts import amount, is_gpu, resource_name
from history.why.parts.diagnoses import Diagnosis, When
from history.why.parts.records import Inquiry
from history.why.pods import nodes
from history.why.pods.reasons import OF_THE_NODES, OF_THE_POD
from history.why.pods.volumes import LATE_BINDING, ClaimedVolume, volumes_of
from history.words import counted, listed

# These rule out nodes that the Pod was never meant for.
_NOT_MEANT_FOR = ("node-affinity", "taint", "cordoned")
_ABOUT_CLAIMS = {"no-volume", *OF_THE_POD} - {"no-nodes"}


class RuledOut(NamedTuple):
    diagnosis: Diagnosis
    # As in "were short of memory", after a number of nodes. Empty for a reason that is about the Pod.
    predicate: str
    # A clause that the summary must have, since it makes the other reasons beside the point.
    decisive: str = ""

    @property
    def meant_for_it(self) -> bool:
        return self.diagnosis.cause.kind not in _NOT_MEANT_FOR


class RefusedPod:
    """A Pod and the Nodes of the moment when it was refused."""

    def __init__(self, inquiry: Inquiry, when: When, pod: Pod | None, told: Unschedulable) -> None:
        self.inquiry, self.records, self.when, self.pod = inquiry, inquiry.records, when, pod
        self.told = told
        self.spec = pod.spec if pod else PodSpec()
        self.requests = {name: value for name, value in pod_requests(self.spec).items() if value}
        self.terms: Terms = pod_terms(self.spec)
        about_nodes = any(each.nodes and each.kind not in OF_THE_POD for each in told.refusals)
        sees_nodes = self.records.may_list("Node")
        self.nodes = list(self.records.nodes(when.at)) if pod and about_nodes and sees_nodes else []
        # Only then can it be said what no node had.
        self.complete = bool(self.nodes) and len(self.nodes) == told.total_nodes
        if not pod:
            inquiry.note_unknown("The Pod itself is not on record, so only the scheduler's words are known.")
        elif about_nodes and not sees_nodes:
            inquiry.note_unknown("You may not see Nodes, so their taints and their room are left out.")
        elif about_nodes and not self.nodes:
            inquiry.note_unknown(
                "No Nodes are on record for that time, so their taints and their room are not known."
            )
        elif about_nodes and not self.complete:
            inquiry.note_unknown(
                f"The scheduler counted {counted(told.total_nodes or 0, 'node')}, but the record has "
                f"{len(self.nodes):,} for that time. What is said of taints and room is about those."
            )

    def reason(self, refusal: Refusal) -> RuledOut:
        match refusal.kind:
            case "insufficient-resource":
                return self._no_room(refusal)
            case "taint":
                return self._tainted(refusal)
            case "cordoned":
                return self._cordoned(refusal)
            case "node-affinity":
                return self._unselected(refusal)
            case "volume-affinity":
                return self._away_from_volume(refusal)
        evidence = [each.evidence for each in self._volumes] if refusal.kind in _ABOUT_CLAIMS else []
        if refusal.kind in OF_THE_POD:
            what, advice = OF_THE_POD[refusal.kind]
            unbound = [each.claim for each in self._volumes if each.bound is False]
            # Of several claims, only the record can tell which it is.
            only = [each.claim for each in self._volumes if len(self._volumes) == 1]
            name = refusal.detail or listed(unbound or only)
            claim = f"its PersistentVolumeClaim {name}".rstrip()
            return self._reason(refusal._replace(nodes=None, detail=claim), what, evidence, advice)
        if refusal.kind in OF_THE_NODES and refusal.nodes is not None:
            return self._reason(
                refusal, OF_THE_NODES[refusal.kind][0], evidence, OF_THE_NODES[refusal.kind][1]
            )
        advice = OF_THE_NODES.get(refusal.kind, ("", "Ask whoever runs the scheduler or its plugins."))[1]
        what = "the scheduler said {detail}" if refusal.nodes is None else "{be} ruled out for {detail}"
        return self._reason(refusal._replace(detail=self.inquiry.quote(refusal.text)), what, evidence, advice)

    def _reason(
        self, refusal: Refusal, what: str, evidence: list[str], advice: str, **figures: Any
    ) -> RuledOut:
        """`what` is a template of ours. Names from the cluster go in through `refusal.detail`."""
        when, one = self.when, refusal.nodes in (1, None)
        what = what.format(
            be=when.be if one else when.tense("are", "were"),
            have=when.have if one else when.tense("have", "had"),
            do=when.tense("does" if one else "do", "did"),
            detail=refusal.detail,
        )
        clause = what if refusal.nodes is None else f"{counted(refusal.nodes, 'node')} {what}"
        diagnosis = when.diagnose(
            refusal.kind, clause, advice, evidence=evidence, nodes=refusal.nodes, **figures
        )
        return RuledOut(diagnosis, "" if refusal.nodes is None else what)

    @cached_property
    def _volumes(self) -> list[ClaimedVolume]:
        volumes = volumes_of(self.inquiry, self.when, self.pod) if self.pod else []
        namespace = self.pod.metadata.namespace if self.pod else ""
        rights = ("PersistentVolumeClaim", namespace), ("PersistentVolume", "")
        for each in volumes if any(each.kind == "volume-affinity" for each in self.told.refusals) else ():
            if not all(self.records.may_list(*right) for right in rights):
                self.inquiry.note_unknown(
                    "You may not see claims or volumes, so where its volume lies is left out."
                )
            elif each.bound is None:
                self.inquiry.note_unknown(
                    f"Claim {each.claim} is not on record, so where its volume lies is not known."
                )
        return volumes

    def _room(self, node: Revision, resource: str) -> float:
        return nodes.room(node, resource, self.records.reserved(self.when.at))

    def _lacks(self, node: Revision) -> list[str]:
        return [name for name, request in self.requests.items() if self._room(node, name) < request]

    def _open(self, node: Revision) -> bool:
        return not nodes.is_cordoned(node, self.spec) and not nodes.untolerated(node, self.spec)

    def _holds_anywhere(self, rule: Rule) -> bool:
        return any(rule.holds_for(each.labels, each.name) for each in self.nodes)

    def _near_volumes(self, node: Revision) -> bool:
        return all(nodes.meets(node, each.terms) for each in self._volumes)

    def _no_room(self, refusal: Refusal) -> RuledOut:
        resource, when = refusal.detail, self.when
        request, name = self.requests.get(resource), resource_name(resource)
        fewer = f"{'fewer' if is_gpu(resource) else 'less'} {name}"
        allowed = [each for each in self.nodes if self._open(each) and nodes.meets(each, self.terms)]
        short = [each for each in allowed if resource in self._lacks(each)]
        evidence = [f"The Pod requests {amount(resource, request)}."] if request else []
        advice, decisive, figures = f"Request {fewer}, wait for Pods to finish, or add nodes.", "", {}
        if request and short:
            best = max(short, key=lambda each: self._room(each, resource))
            most = self._room(best, resource)
            figures = {"available": most, "short": round(request - most, 6)}
            evidence.append(
                f"The most unreserved on any of these nodes {when.be} {format_quantity(resource, most)}, of "
                f"{format_quantity(resource, nodes.allocatable(best, resource))} on {best.name}. That counts "
                "what Pods request, not what they use."
            )
            only = [each for each in short if self._lacks(each) == [resource] and self._near_volumes(each)]
            enough = max((self._room(each, resource) for each in only), default=0.0)
            largest = max(nodes.allocatable(each, resource) for each in short)
            less = f"Request at most {amount(resource, enough)}" if enough else f"Request {fewer}"
            if largest >= request:
                advice = f"{less}, wait for Pods to finish, or add nodes."
                if (spread := sum(self._room(each, resource) for each in short)) >= request:
                    evidence.append(
                        f"Together they {when.tense('have', 'had')} {amount(resource, spread)} free."
                    )
            else:
                advice = f"{less}, or add larger nodes. Waiting will not free enough."
                if self.complete and len(short) == len(allowed):
                    decisive = (
                        f"the Pod {when.tense('requests', 'requested')} {amount(resource, request)}, "
                        "and the largest "
                        f"node that it may use {when.have} {format_quantity(resource, largest)}"
                    )
        elif request and self.nodes:
            evidence.append("The record shows enough room, so some Pods must be missing from it.")
        refusal = refusal._replace(detail=name)
        reason = self._reason(
            refusal,
            "{be} short of {detail}",
            evidence,
            advice,
            resource=resource,
            requested=request,
            **figures,
        )
        return reason._replace(decisive=decisive)

    def _tainted(self, refusal: Refusal) -> RuledOut:
        # The scheduler reports only a node's first taint, and a cordon before any.
        tainted = [
            (node, taints[0])
            for node in self.nodes
            if not nodes.is_cordoned(node, self.spec)
            and (taints := nodes.untolerated(node, self.spec))
            and refusal.detail in ("", taints[0].name)
        ]
        counts = Counter(taint for _, taint in tainted).most_common(10)
        names = [refusal.detail] if refusal.detail else list(dict.fromkeys(each.name for each, _ in counts))
        evidence = [
            f"Taint {taint} {self.when.be} on {listed([node.name for node, its in tainted if its == taint])}."
            for taint, _ in counts
        ]
        suited = [
            each for each in tainted if nodes.meets(each[0], self.terms) and self._near_volumes(each[0])
        ]
        roomy = [each for each in suited if not self._lacks(each[0])]
        wanted = list(dict.fromkeys(taint.name for _, taint in roomy or suited)) or names
        advice = (
            f"If it is meant for the tainted nodes, add a toleration for {listed(wanted) or 'their taint'}, "
            "together with node affinity for them: a toleration allows them, but does not steer it there."
        )
        if roomy:
            evidence.append(f"There {self.when.be} room for it on {len(roomy):,} of them.")
        elif suited:
            evidence.append(f"None of them {self.when.have} room for it either.")
        elif tainted:
            advice = "A toleration will not help: its selector or its volume rules those nodes out too."
        what = "{have} an untolerated taint"
        if names:
            what = "{have} the untolerated taint" + "s" * (len(names) > 1) + " {detail}"
        taints_named = [str(each) for each, _ in counts] or names
        reason = self._reason(
            refusal._replace(detail=listed(names)), what, evidence, advice, taints=taints_named
        )
        reason.diagnosis.minor = not roomy
        return reason

    def _cordoned(self, refusal: Refusal) -> RuledOut:
        cordoned = [each for each in self.nodes if nodes.is_cordoned(each, self.spec)]
        evidence = [f"Cordoned: {listed([each.name for each in cordoned])}."] if cordoned else []
        advice = "Wait for the maintenance to end, or have the nodes uncordoned."
        if cordoned and not any(nodes.meets(each, self.terms) for each in cordoned):
            advice = "Uncordoning will not help: its selector rules those nodes out too."
        reason = self._reason(refusal, "{be} cordoned", evidence, advice)
        suited = [each.name for each in self.nodes if nodes.meets(each, self.terms)]
        reason.diagnosis.minor = not any(each.name in suited for each in cordoned)
        if self.complete and suited and {each.name for each in cordoned} >= set(suited):
            only = (
                "node {}, the only one that suits it,"
                if len(suited) == 1
                else "nodes {}, the only ones that suit it,"
            )
            be = self.when.be if len(suited) == 1 else self.when.tense("are", "were")
            return reason._replace(decisive=f"{only.format(listed(suited))} {be} cordoned")
        return reason

    def _unselected(self, refusal: Refusal) -> RuledOut:
        wanted = nodes.describe(self.terms)
        evidence = [f"It needs a node with {wanted}."] if wanted else []
        matching = [each.name for each in self.nodes if nodes.meets(each, self.terms)]
        advice, decisive = "If it could run on these nodes too, loosen its nodeSelector or node affinity.", ""
        if wanted and matching:
            evidence.append(f"Only {listed(matching)} matched.")
        elif wanted and self.complete:
            unmet = [rule for term in self.terms for rule in term if not self._holds_anywhere(rule)]
            absent = nodes.describe([unmet]) if unmet and len(self.terms) == 1 else wanted
            decisive = f"no node {self.when.have} the {absent} that it {self.when.tense('asks', 'asked')} for"
            for rule in unmet:
                if values := sorted(
                    {each.labels[rule.key] for each in self.nodes if rule.key in each.labels}
                ):
                    evidence.append(f"The nodes' values of {rule.key}: {listed(values, most=8)}.")
            advice = (
                "Correct the nodeSelector or node affinity, or add such nodes. Note that Kueue adds the "
                "nodeLabels of a job's flavor to its selector."
            )
        reason = self._reason(refusal, "{do} not match its node selector or affinity", evidence, advice)
        reason.diagnosis.minor = not decisive
        return reason._replace(decisive=decisive)

    def _away_from_volume(self, refusal: Refusal) -> RuledOut:
        bound = [each for each in self._volumes if each.terms]
        advice = "The Pod must run where its volume is: make room there, or use a new volume."
        if not bound or any(each.binding_mode != "WaitForFirstConsumer" for each in bound):
            advice += f" {LATE_BINDING}"
        rules = [rule for each in bound for term in each.terms for rule in term]
        what = "{be} out of reach of its volume"
        if len(rules) == 1 and rules[0].key.endswith("/zone") and rules[0].operator == "In":
            what, refusal = (
                "{be} outside its volume's zone ({detail})",
                refusal._replace(detail=", ".join(rules[0].values)),
            )
        return self._reason(refusal, what, [each.evidence for each in bound or self._volumes], advice)

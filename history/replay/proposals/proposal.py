"""Puts a proposal in the place of what is on record."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from history.admission.setup.configuration import tree_of
from history.errors import NotFoundError, UsageError
from history.kubernetes import specs
from history.kubernetes.specs import Spec, entries, section, text
from history.lifecycle.revisions import Revision, stretches
from history.replay.proposals.edits import PARENT, Edit, edited, not_found, read_edits
from history.replay.proposals.manifests import Manifest, read_manifests
from history.replay.proposals.schema import SPECS
from history.replay.proposals.validation import Fault, faults_of_meaning, parent_field
from history.times import EPOCH
from history.words import listed

_NAMES_SHOWN = 12


class Applied(NamedTuple):
    revisions: list[Revision]
    warnings: list[str]


class Proposal:
    def __init__(self, manifests: str | None, edits: str | None) -> None:
        """Edits are made after the manifests. Of two manifests of one object, the later holds."""
        self._all = read_manifests(manifests or "", "apply")
        self._manifests = {(each.kind, each.name): each for each in self._all if each.is_replayed}
        self._edits = read_edits(edits or "")
        if manifests is not None and not self._manifests:
            sources = ", ".join(dict.fromkeys(each.source for each in self._all)) or "apply"
            raise UsageError(f"{sources}: there is no ClusterQueue, Cohort or ResourceFlavor in it")

    @property
    def parts(self) -> list[str]:
        applied = (f"{each.kind} {each.name} as in {each.source}" for each in self._manifests.values())
        return [*applied, *(each.typed for each in self._edits)]

    def applied_to(
        self, recorded: Sequence[Revision], later: Sequence[Revision], since: datetime, until: datetime
    ) -> Applied:
        """`recorded` are the window's revisions, oldest first. A proposal may name what came `later`."""
        revisions, warnings = list(recorded), self._left_out()
        named = {(each.kind, each.name) for each in recorded} | self._manifests.keys()
        newest = {(each.kind, each.name): each for each in (*recorded, *later)}
        for key, manifest in self._manifests.items():
            spec = self._completed(manifest, newest.get(key), warnings)
            own = [each for each in revisions if (each.kind, each.name) == key]
            revisions = [each for each in revisions if (each.kind, each.name) != key]
            revisions += _throughout(own or [_new(manifest.kind, manifest.name)], spec)
            if manifest.kind == "ClusterQueue" and not own:
                warnings.append(
                    f"ClusterQueue {manifest.name} is new to this window, so nothing is submitted to it."
                )
        for edit in self._edits:
            revisions = _with_edit(revisions, edit)
        known = _names([*recorded, *later]) | {(each.kind, each.name) for each in self._all}
        for manifest in self._manifests.values():
            if faults := list(_unknown_names(manifest.kind, manifest.spec, known)):
                raise manifest.refusal(faults)
            for key in sorted({each[:2] for each in _references(manifest.kind, manifest.spec)} - named):
                if key in newest:
                    revisions += _throughout([newest[key]], newest[key].spec)
                    named.add(key)
        for edit in (each for each in self._edits if each.field == PARENT and not each.removes):
            for fault in _unknown_names("Cohort", {PARENT: edit.value}, known):
                raise edit.refusal(fault.problem)
        revisions.sort(key=lambda each: each.started_at)
        self._refuse_cycles(revisions, since, until)
        return Applied(revisions, warnings)

    def _left_out(self) -> list[str]:
        others = [f"{each.kind} {each.name}".strip() for each in self._all if not each.is_replayed]
        return [f"Only queues, cohorts and flavors are applied. Left out: {_some(others)}."] if others else []

    def _completed(self, manifest: Manifest, newest: Revision | None, warnings: list[str]) -> Spec:
        spec, before = manifest.spec, newest.spec if newest else {}
        if (topology := text(before, "topologyName")) and topology != text(spec, "topologyName"):
            raise manifest.refusal([Fault("topologyName", f"it is {topology}, and cannot be changed")])
        for field in ("nodeLabels", "tolerations") if topology else ():
            if (spec.get(field) or None) != (before.get(field) or None):
                raise manifest.refusal(
                    [Fault(field, "they cannot be changed in a flavor with a topologyName")]
                )
        if specs.selects_no_namespace(before):
            return {"stopPolicy": "None", "flavorFungibility": {}, **spec}
        if "namespaceSelector" in before and "namespaceSelector" not in spec:
            warnings.append(
                f"{manifest.source}: ClusterQueue {manifest.name} has no namespaceSelector, and without one "
                "Kueue admits nothing. The replay keeps the one on record."
            )
            return {**spec, "namespaceSelector": before["namespaceSelector"]}
        return spec

    def _refuse_cycles(self, revisions: list[Revision], since: datetime, until: datetime) -> None:
        for _, _, in_force in stretches([each for each in revisions if each.kind == "Cohort"], since, until):
            for cohort in (each for each in tree_of(in_force).cohorts.values() if each.in_cycle):
                fault = Fault(parent_field(cohort.spec), f"{cohort.parent_name} leads back to {cohort.name}")
                if manifest := self._manifests.get(("Cohort", cohort.name)):
                    raise manifest.refusal([fault])
                for edit in self._edits:
                    if (edit.name, edit.field) == (cohort.name, PARENT):
                        raise edit.refusal(fault.problem)


def _new(kind: str, name: str) -> Revision:
    return Revision(f"{kind}/{name}", kind, "", name, 1, EPOCH, None, False, "", None, {}, {}, {}, {})


def _throughout(own: list[Revision], spec: Spec) -> list[Revision]:
    """For the whole window. Only Kueue's word that a queue was inactive still changes when it did."""
    starts = [EPOCH, *(each.started_at for each in own[1:])]
    return [
        replace(_with_spec(each, spec), started_at=start, ended_at=end)
        for each, start, end in zip(own, starts, [*starts[1:], None], strict=True)
    ]


def _with_spec(revision: Revision, spec: Spec) -> Revision:
    """A queue is inactive for want of a flavor or a check. If it now names others, that no longer holds."""

    def needs(each: Spec) -> set[tuple[str, str]]:
        return {(kind, name) for kind, name, _ in _references(revision.kind, each) if kind != "Cohort"}

    conditions = revision.conditions if needs(spec) >= needs(revision.spec) else {}
    return replace(revision, spec=dict(spec), conditions=conditions)


def _with_edit(revisions: list[Revision], edit: Edit) -> list[Revision]:
    """Each revision is edited, so whatever else changed in the window still does."""
    known = _names(revisions)
    kinds = [edit.kind] if edit.kind else ["ClusterQueue", "Cohort"]
    if not (kind := next((each for each in kinds if (each, edit.name) in known), None)):
        names = _some(sorted(name for each, name in known if each in kinds))
        raise NotFoundError(f"set: no {' or '.join(kinds)} {edit.name!r} is on record; there are: {names}")
    own = [each for each in revisions if (each.kind, each.name) == (kind, edit.name)]
    others = [each for each in revisions if (each.kind, each.name) != (kind, edit.name)]
    own = own or [_new(kind, edit.name)]
    changed = [edited(kind, each.spec, edit) for each in own]
    if all(each is None for each in changed):
        raise not_found(edit, own[-1].spec)
    for revision, spec in zip(own, changed, strict=True):
        there = set(faults_of_meaning(kind, revision.spec))
        for fault in faults_of_meaning(kind, spec or {}):
            if fault not in there:
                raise edit.refusal(f"Kueue would refuse {fault}")
        others.append(revision if spec is None else _with_spec(revision, spec))
    return others


def _names(revisions: Sequence[Revision]) -> set[tuple[str, str]]:
    """A cohort needs no object. What a recorded queue uses must have existed, on record or not."""
    found = {(each.kind, each.name) for each in revisions}
    for each in revisions:
        if each.kind in SPECS and each.conditions.get("Active", {}).get("status") != "False":
            found |= {(kind, name) for kind, name, _ in _references(each.kind, each.spec)}
        elif each.kind == "ClusterQueue" and (parent := specs.parent_of(each.spec)):
            found.add(("Cohort", parent))
    return found


def _references(kind: str, spec: Spec) -> Iterator[tuple[str, str, str]]:
    """The kind and name of each object that a spec names, and the field that does."""
    if kind == "ResourceFlavor" and (topology := text(spec, "topologyName")):
        yield "Topology", topology, "topologyName"
    if parent := specs.parent_of(spec):
        yield "Cohort", parent, parent_field(spec)
    for number, group in enumerate(entries(spec, "resourceGroups")):
        for index, flavor in enumerate(entries(group, "flavors")):
            yield "ResourceFlavor", text(flavor, "name"), f"resourceGroups[{number}].flavors[{index}].name"
    field = "admissionChecksStrategy" if section(spec, "admissionChecksStrategy") else "admissionChecks"
    yield from (("AdmissionCheck", name, field) for name in specs.admission_checks_of(spec))


def _unknown_names(kind: str, spec: Spec, known: set[tuple[str, str]]) -> Iterator[Fault]:
    for wanted, name, path in _references(kind, spec):
        if (wanted, name) not in known:
            names = _some(sorted(name for each, name in known if each == wanted))
            yield Fault(path, f"no {wanted} {name!r} is on record or in the proposal; there are: {names}")


def _some(names: list[str]) -> str:
    return listed(names, _NAMES_SHOWN, ", ") or "none"

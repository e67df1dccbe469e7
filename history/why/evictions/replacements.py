"""Nodes that failed under a Workload placed by topology."""

from datetime import datetime

from history.lifecycle.view import LifeView
from history.lifecycle.workload.topology import REPLACED, moves_in
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT
from history.words import listed


def unhealthy_nodes(view: LifeView, until: datetime) -> list[str]:
    """The last that Kueue had marked by then."""
    marked = (
        each.state.status.unhealthy_nodes for each in reversed(view.versions) if each.observed_at <= until
    )
    return [node.name for node in next(filter(None, marked), [])]


def explain_replacement(view: LifeView, *, ended: bool) -> list[Chapter]:
    """The latest node that Kueue is replacing, or has replaced without an eviction."""
    versions = view.versions
    nodes = [node.name for each in versions[-1:] for node in each.state.status.unhealthy_nodes]
    if nodes and not ended:
        clause = f"its node {listed(nodes)} has failed, and Kueue is looking for a replacement"
        advice = "If the topology has no other node for it, Kueue will evict it."
        when = When("running", True, versions[-1].observed_at)
        return [Chapter.of(when.diagnose("node-replacement", clause, advice, node=nodes[0]))]
    replaced = [each for each in moves_in(versions) if each.reason == REPLACED]
    if not replaced:
        return []
    move = replaced[-1]
    how = f"which Kueue replaced with {listed(move.replacements)} without evicting it"
    diagnosis = When("running", False, move.version.observed_at).diagnose(
        "node-replacement",
        [IT, f" lost node {listed(move.failed)}, {how}"],
        "Tell an administrator of the node.",
        node=move.failed[0],
    )
    return [Chapter.of(diagnosis, sort="interruption", gist=[IT, " lost a node"])]

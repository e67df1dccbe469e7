"""`status`: what is on record, and whether it is current."""

import click

from cli.output.terminal import note, say, table
from cli.wiring.session import NOTHING_YET, Session, asking
from history.contract.caveats import behind, set_aside
from history.contract.record.status import STATUS, ClusterStatus, KindStatus, Status
from history.contract.tabular import to_csv
from history.times import format_duration

_GAPS_SHOWN = 10


@click.command()
@asking(default_cluster=None)
def status(session: Session) -> None:
    """Show coverage, lag and gaps, for each cluster and kind."""
    session.show(session.ask(STATUS), _as_table, _as_csv)


def _as_table(session: Session, status: Status) -> None:
    if not status.clusters:
        note(NOTHING_YET)
    for cluster in status.clusters:
        extent = (
            f", {session.time(cluster.first_at)} to {session.time(cluster.last_at)}"
            if cluster.first_at
            else ""
        )
        say(f"Cluster {cluster.cluster}: {cluster.entries:,} entries{extent}", bold=True)
        if cluster.pruned_before:
            say(f"History before {session.time(cluster.pruned_before)} was pruned.")
        if aside := set_aside(cluster, session.time):
            say(aside)
        if lacking := behind(cluster):
            say(lacking)
        if present := [each for each in cluster.kinds if each.state != "absent"]:
            headers = "KIND", "STATE", "VERSION", session.time_header("FROM"), "TO", "LAG", "GAPS", "DETAIL"
            table(headers, (_row(session, each) for each in present), spare=("VERSION", headers[3], "TO"))
        elif not cluster.kinds:
            say("Nothing was watched. Dumps and logs add facts but no coverage, so all of it is a gap.")
        if absent := [each.kind for each in cluster.kinds if each.state == "absent"]:
            say(f"Absent from the cluster: {', '.join(absent)}")
        _namespaces_table(cluster)
        _gaps_table(session, cluster)
        say()


def _row(session: Session, kind: KindStatus) -> tuple[object, ...]:
    lag = None if kind.lag_seconds is None else format_duration(kind.lag_seconds)
    covered = session.time(kind.covered_from), session.time(kind.covered_to)
    return kind.kind, kind.state, kind.api_version, *covered, lag, len(kind.gaps), kind.detail


def _namespaces_table(cluster: ClusterStatus) -> None:
    """The namespaces that cannot be watched."""
    kinds: dict[tuple[str, str], list[str]] = {}
    for kind in cluster.kinds:
        for each in kind.namespaces:
            if each.state in ("forbidden", "failing"):
                kinds.setdefault((each.namespace, each.state), []).append(kind.kind)
    if kinds:
        say()
        table(
            ("NAMESPACE", "STATE", "KINDS"),
            ((*key, ", ".join(names)) for key, names in sorted(kinds.items())),
        )


def _gaps_table(session: Session, cluster: ClusterStatus) -> None:
    kinds: dict[tuple[str, str, str], list[str]] = {}
    for kind in cluster.kinds:
        for gap in kind.gaps:
            within = f" (in namespace {gap.namespace})" if gap.namespace else ""
            kinds.setdefault((session.time(gap.start), session.time(gap.end), within), []).append(kind.kind)
    if kinds:
        say()
        newest = sorted(kinds.items())[-_GAPS_SHOWN:]
        table(
            ("GAP FROM", "TO", "KINDS"),
            ((*period, ", ".join(names) + within) for (*period, within), names in newest),
        )
    if len(kinds) > _GAPS_SHOWN:
        say(f"And {len(kinds) - _GAPS_SHOWN} earlier gaps, which -o json lists.")


def _as_csv(status: Status) -> str:
    columns = (
        "cluster",
        "kind",
        "state",
        "detail",
        "apiVersion",
        "coveredFrom",
        "coveredTo",
        "lagSeconds",
        "gaps",
    )
    rows = (
        (
            *(cluster.cluster, each.kind, each.state, each.detail, each.api_version),
            *(each.covered_from, each.covered_to, each.lag_seconds, len(each.gaps)),
        )
        for cluster in status.clusters
        for each in cluster.kinds
    )
    return to_csv(columns, rows)

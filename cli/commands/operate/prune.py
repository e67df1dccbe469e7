"""`prune`."""

import sys
from collections.abc import Iterable
from datetime import datetime

import click

from cli import options
from cli.options import moment_of, option
from cli.options.ages import refuse_months
from cli.output.progress import progress_bar
from cli.output.terminal import note, print_csv, print_json, say
from cli.wiring.storage import Storage, storage_options
from history.contract.tabular import to_csv
from store.journal.entries import heads
from store.maintenance.prune import Pruned
from store.maintenance.prune import prune as prune_cluster
from store.postgres.database import Database

_PRUNE_FIELDS = ("cluster", "before", "dryRun", "entries", "objects")


def _unmistakable(context: click.Context, parameter: click.Parameter, text: str) -> str:
    refuse_months(text)
    return text


@click.command()
@option(
    "--before",
    metavar="TIME",
    required=True,
    callback=_unmistakable,
    help="RFC 3339, a date (its start) or an age such as 400d.",
)
@option("--dry-run", is_flag=True, help="Only say how much would go.")
@option("--yes", "-y", is_flag=True, help="Do not ask first, as it does on a terminal.")
@options.timezone
@options.cluster("The cluster to prune.")
@options.all_clusters("Prune every recorded cluster.")
@options.output
@storage_options
def prune(
    before: str,
    dry_run: bool,
    yes: bool,
    timezone: str | None,
    cluster: str,
    all_clusters: bool,
    output: str,
    storage: Storage,
) -> None:
    """Remove the history of objects that were over by a moment, and record that it was removed."""
    moment = moment_of("--before", before, options.time_zone(timezone))
    rows = []
    with storage.open() as database:
        with database.reading() as connection:
            names = heads(connection, None if all_clusters else cluster)
        if not (dry_run or yes) and sys.stdin.isatty() and sys.stderr.isatty():
            _ask_first(database, names, moment)
        for name in names:
            with progress_bar(f"Pruning {name}", None) as advance:
                pruned = prune_cluster(database, name, moment, advance, dry_run=dry_run)
            rows.append((name, moment, dry_run, pruned.entries, pruned.objects))
            if output == "table":
                say(_in_words("Would remove" if dry_run else "Removed", pruned, name, moment))
    if output == "json":
        print_json({"clusters": [dict(zip(_PRUNE_FIELDS, row, strict=True)) for row in rows]})
    elif output == "csv":
        print_csv(to_csv(_PRUNE_FIELDS, rows))


def _ask_first(database: Database, clusters: Iterable[str], moment: datetime) -> None:
    entries = 0
    for name in clusters:
        with progress_bar(f"Reading {name}", None) as advance:
            foreseen = prune_cluster(database, name, moment, advance, dry_run=True)
        note(_in_words("This removes", foreseen, name, moment))
        entries += foreseen.entries
    if entries:
        click.confirm("They cannot be brought back. Go on?", abort=True, err=True)


def _in_words(verb: str, pruned: Pruned, cluster: str, moment: datetime) -> str:
    what = f"{pruned.entries:,} entries and {pruned.objects:,} objects of cluster {cluster}"
    return f"{verb} {what} from before {moment:%Y-%m-%dT%H:%M:%SZ}."

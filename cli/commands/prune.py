"""`prune`."""

import click

from cli.output.progress import progress_bar
from cli.output.terminal import print_json, say
from cli.wiring import options
from cli.wiring.options import option
from cli.wiring.session import moment_of
from cli.wiring.storage import Storage, storage_options
from history.contract.tabular import to_csv
from store.journal.entries import heads
from store.maintenance.prune import prune as prune_cluster

_PRUNE_FIELDS = ("cluster", "before", "dryRun", "entries", "objects")


@click.command()
@option(
    "--before", metavar="TIME", required=True, help="RFC 3339, a date (its start) or an age such as 400d."
)
@option("--dry-run", is_flag=True, help="Only say how much would go.")
@options.timezone
@options.cluster("The cluster to prune.")
@options.all_clusters("Prune every recorded cluster.")
@options.output
@storage_options
def prune(
    before: str,
    dry_run: bool,
    timezone: str | None,
    cluster: str,
    all_clusters: bool,
    output: str,
    storage: Storage,
) -> None:
    """Remove the history of objects that were gone by a moment, and record that it was removed."""
    moment = moment_of("--before", before, timezone)
    rows = []
    with storage.open() as database:
        with database.reading() as connection:
            names = heads(connection, None if all_clusters else cluster)
        for name in names:
            with progress_bar(f"Pruning {name}", None) as advance:
                pruned = prune_cluster(database, name, moment, advance, dry_run=dry_run)
            rows.append((name, moment, dry_run, pruned.entries, pruned.objects))
            if output == "table":
                what = f"{pruned.entries:,} entries and {pruned.objects:,} objects of cluster {name}"
                verb = "Would remove" if dry_run else "Removed"
                say(f"{verb} {what} from before {moment:%Y-%m-%dT%H:%M:%SZ}.")
    if output == "json":
        print_json({"clusters": [dict(zip(_PRUNE_FIELDS, row, strict=True)) for row in rows]})
    elif output == "csv":
        click.echo(to_csv(_PRUNE_FIELDS, rows).encode(), nl=False)

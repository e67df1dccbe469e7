"""`migrate` and `rebuild`."""

import click

from cli.output.progress import progress_bar
from cli.output.terminal import say
from cli.wiring import options
from cli.wiring.storage import Storage, storage_options
from store.journal.entries import heads
from store.maintenance import rebuild as projections
from store.maintenance.migrate import upgrade
from store.postgres.database import REVISION


@click.command()
@storage_options
def migrate(storage: Storage) -> None:
    """Create the database's schema, or upgrade it to this release's."""
    with storage.connect(create=True) as database, progress_bar("Migrating", None) as advance:
        changed = upgrade(database, advance)
    say(f"The schema is {'now' if changed else 'already'} at revision {REVISION}.")


@click.command()
@options.cluster("By default, every cluster.", default=None)
@storage_options
def rebuild(cluster: str | None, storage: Storage) -> None:
    """Recreate everything that is derived from the journal.

    Questions get the old answers until it ends, and watchers go on recording.
    """
    with storage.open() as database:
        with database.reading() as connection:
            chosen = heads(connection, cluster)
        with progress_bar("Rebuilding", sum(head.seq for head in chosen.values())) as advance:
            counts = projections.rebuild(database, cluster, advance)
    for name in chosen:
        say(f"Rebuilt cluster {name} from {counts[name]:,} entries.")
    if not chosen:
        say("Nothing is recorded yet.")

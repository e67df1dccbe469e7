"""`migrate` and `rebuild`."""

import click

from cli.output.progress import progress_bar
from cli.output.terminal import say
from cli.wiring import options
from cli.wiring.storage import Storage, storage_options
from store.journal.entries import heads
from store.maintenance import rebuild as projections
from store.postgres.database import REVISION


@click.command()
@storage_options
def migrate(storage: Storage) -> None:
    """Create the database's schema, or upgrade it to this release's."""
    with storage.connect(create=True) as database:
        before = database.revision()
        with progress_bar("Migrating", None) as advance:
            projections.upgrade(database, advance)
    say(f"The schema is {'already' if before == REVISION else 'now'} at revision {REVISION}.")


@click.command()
@options.cluster("By default, every cluster.", default=None)
@storage_options
def rebuild(cluster: str | None, storage: Storage) -> None:
    """Recreate everything that is derived from the journal.

    Questions get the old answers until it ends, and watchers wait.
    """
    with storage.open() as database:
        with database.reading() as connection:
            chosen = heads(connection, cluster)
        for name, head in chosen.items():
            with progress_bar(f"Rebuilding {name}", head.seq) as advance:
                count = projections.rebuild(database, name, advance)
            say(f"Rebuilt cluster {name} from {count:,} entries.")
        if not chosen:
            say("Nothing is recorded yet.")

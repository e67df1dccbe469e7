"""`migrate` and `rebuild`."""

import click

from cli import options
from cli.commands.operate.judge import judge_if_few
from cli.output.progress import progress_bar
from cli.output.terminal import say
from cli.wiring.storage import Storage, storage_options
from history.errors import HistoryError
from store.journal.entries import heads
from store.maintenance import rebuild as projections
from store.maintenance.migrate import upgrade
from store.postgres.database import REVISION
from store.recording.projecting import standings


@click.command()
@options.option("--no-seal", is_flag=True, help="Leave it to the next watcher to compact the journal.")
@storage_options
def migrate(no_seal: bool, storage: Storage) -> None:
    """Create the database's schema, or upgrade it to this release's.

    The earlier release goes on recording until the schema changes. It is safe to stop this and run it again.
    """
    with storage.connect(create=True) as database:
        with progress_bar("Migrating", None) as advance:
            changed = upgrade(database, advance, seal=not no_seal)
        if changed and not no_seal:
            judge_if_few(database)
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
        with database.reading() as connection:
            skipped = {name: each.skipped for name, each in standings(connection).items() if name in chosen}
        judge_if_few(database, cluster)
    for name in chosen:
        say(f"Rebuilt cluster {name} from {counts[name]:,} entries.")
    if not chosen:
        say("Nothing is recorded yet.")
    if count := sum(skipped.values()):
        raise HistoryError(
            f"{count:,} entries could not be projected, and answers lack them; please report it"
        )

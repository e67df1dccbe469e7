"""`judge`."""

import click

from cli import options
from cli.output.progress import progress_bar
from cli.output.terminal import note, say
from cli.wiring.storage import Storage, storage_options
from store.journal.entries import heads
from store.postgres.database import Database
from store.queries.effort import Effort, making
from store.queries.verdicts.storing import store_all_verdicts, store_verdicts

no_judge_option = options.option(
    "--no-judge", is_flag=True, help="Leave new verdicts to a later `judge`, or to the first audit."
)


@click.command()
@options.cluster("By default, every cluster.", default=None)
@storage_options
def judge(cluster: str | None, storage: Storage) -> None:
    """Store the verdicts on admissions and preemptions, for the SQL views and quick answers.

    It judges only what is new, or what later evidence bears on. It is safe to stop it and run it again.
    """
    with storage.open() as database:
        with database.reading() as connection:
            chosen = heads(connection, cluster)
        for name in chosen:
            with progress_bar(f"Judging {name}", None) as advance:
                count = store_verdicts(database, name, advance)
            say(f"Judged {count:,} decisions in cluster {name}. The rest stand as they were.")
        if not chosen:
            say("Nothing is recorded yet.")


def judge_the_new(database: Database, cluster: str | None = None) -> None:
    """After other work, which is done and must not seem to have failed."""
    try:
        with progress_bar("Judging", None) as advance, making(Effort(may_fork=True)):
            store_all_verdicts(database, cluster, advance)
    except (Exception, KeyboardInterrupt):
        note("Nothing is lost, but the first audit will be slower unless you run `kueue-history judge`.")

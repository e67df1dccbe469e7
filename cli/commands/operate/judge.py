"""`judge`."""

from contextlib import suppress

import click

from cli import options
from cli.output.progress import progress_bar
from cli.output.terminal import note, say
from cli.wiring.storage import Storage, storage_options
from history.errors import HistoryError
from store.journal.entries import heads
from store.postgres.database import Database
from store.queries.effort import Effort, making
from store.queries.verdicts.storing import count_unjudged, store_all_verdicts, store_verdicts

# About two seconds of work.
_FEW = 1000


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
            with progress_bar(f"Judging {name}", None) as advance, making(Effort(may_fork=True)):
                count = store_verdicts(database, name, advance)
            say(f"Judged {count:,} decisions in cluster {name}. The rest stand as they were.")
        if not chosen:
            say("Nothing is recorded yet.")


def judge_if_few(database: Database, cluster: str | None = None) -> None:
    """After other work, which it must neither hold up for long nor make seem to have failed."""
    with suppress(HistoryError):
        if count_unjudged(database, cluster, _FEW) < _FEW:
            store_all_verdicts(database, cluster)
            return
    note("For a quick audit, and to fill the view reporting.verdicts, run `kueue-history judge`.")

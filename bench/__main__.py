"""Runs the chosen parts on one Postgres with fsync on, and prints a table."""

import os
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

import click

from bench import ageing, archives, bulk, feed, live, maintenance, questions, replay
from bench.rig import Rig, query
from store.embedded.server import embedded_postgres

PARTS = {
    "import": archives.measure,
    "bulk": bulk.measure,
    "ageing": ageing.measure,
    "live": live.measure,
    "commands": questions.measure_commands,
    "questions": questions.measure,
    "audit": questions.measure_audit,
    "preempted": questions.measure_preempted,
    "million": questions.measure_million,
    "replay": replay.measure,
    "maintenance": maintenance.measure,
    "feed": feed.measure,
    "parquet": feed.measure_parquet,
    "cold-start": live.measure_cold_start,
    "soak": live.measure_soak,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--scale",
    type=click.FloatRange(0, 10, min_open=True),
    default=1.0,
    help="0.1 is a tenth of the full sizes.",
)
@click.option("--database-url", help="A server on which it may create databases. By default an embedded one.")
def main(parts: tuple[str, ...], scale: float, database_url: str | None) -> None:
    """Measures kueue-history beside the baseline. All PARTS at full size take about three hours."""
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext(database_url) if database_url else embedded_postgres(Path(folder, "postgres")) as url,
        ExitStack() as until_the_end,
    ):
        [(version, fsync)] = query(url, "SELECT current_setting('server_version'), current_setting('fsync')")
        print(
            f"Postgres {version}, fsync {fsync}, {os.cpu_count()} cores\n\n| What | Measured |\n|---|---|",
            flush=True,
        )
        rig = Rig(url, Path(folder), scale, until_the_end)
        for name in parts or PARTS:
            PARTS[name](rig)


main()

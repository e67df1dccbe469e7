"""Runs the chosen parts on one Postgres with fsync on, and prints a table."""

import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

import click

from bench import ageing, bulk, feed, live, maintenance, questions, replay
from bench.rig import Rig, query
from store.postgres.embedded import embedded_postgres

PARTS = {
    "bulk": bulk.measure,
    "ageing": ageing.measure,
    "live": live.measure,
    "commands": questions.measure_commands,
    "questions": questions.measure,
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
    """Measures kueue-history beside the baseline. All PARTS at full size take about an hour."""
    with (
        tempfile.TemporaryDirectory() as folder,
        nullcontext(database_url) if database_url else embedded_postgres(Path(folder, "postgres")) as url,
    ):
        [(version, fsync)] = query(url, "SELECT current_setting('server_version'), current_setting('fsync')")
        print(
            f"Postgres {version}, fsync {fsync}, {os.cpu_count()} cores\n\n| What | Measured |\n|---|---|",
            flush=True,
        )
        for name in parts or PARTS:
            PARTS[name](Rig(url, Path(folder), scale))


main()

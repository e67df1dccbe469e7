"""Prints how often the model of admission agrees with Kueue."""

import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import click

from bench.agreement import DECISIONS, LAG, Replay, Trial
from history.contract.access import Access
from history.kubernetes.rules import Rules
from history.times import EPOCH
from ingest.files import RefusedFileError, import_file
from store.embedded.server import embedded_postgres
from store.postgres.database import Database
from store.queries.reading.reader import Reader
from store.queries.snapshots import sweep_of

_RECORDINGS = Path(__file__).parent.parent / "tests" / "recordings"


def trials_of(database: Database, cluster: str, lag: timedelta = LAG) -> Iterator[tuple[str, list[Trial]]]:
    with database.reading(0) as connection:
        reader = Reader(connection, Access(), None)
        if cluster in reader.clusters:
            sweep = sweep_of(reader, cluster, EPOCH, reader.horizon(cluster))
            for decision, trials in DECISIONS.items():
                yield decision, list(trials(Replay(sweep, lag)))


def _row(label: str, decision: str, trials: list[Trial]) -> str:
    counts = [
        sum(each.agrees for each in trials),
        sum(each.agrees_outright for each in trials),
        sum(each.is_vague for each in trials),
    ]
    # Rounded down, so that 100% means all.
    shares = [f"{1000 * each // len(trials) / 10}%" if trials else "" for each in counts]
    return f"| {' | '.join([label, decision, str(len(trials)), *shares])} |"


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--lag", type=click.FloatRange(0, 60), default=LAG.total_seconds(), help="In seconds.")
@click.option("-v", "--verbose", is_flag=True, help="List each disagreement.")
def main(files: tuple[Path, ...], lag: float, verbose: bool) -> None:
    """Scores watch FILES, each as a cluster of its own. By default, the project's recordings."""
    files = files or (*sorted(_RECORDINGS.glob("*/watch.*")), *sorted(_RECORDINGS.glob("multikueue-*/*.xz")))
    totals: dict[str, list[Trial]] = {decision: [] for decision in DECISIONS}
    disagreements = []
    print(
        "| Recording | Decision | Made | Agrees | With no lag | More than one allowed |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder, embedded_postgres(Path(folder, "postgres")) as url:
        database = Database(url)
        database.prepare(create=True)
        for number, path in enumerate(files):
            try:
                import_file(database, f"file-{number}", path, Rules())
            except RefusedFileError as error:
                raise click.ClickException(f"{path}: {error}") from None
            label = f"{path.parent.name}/{path.name.partition('.')[0]}".removesuffix("/watch")
            for decision, trials in trials_of(database, f"file-{number}", timedelta(seconds=lag)):
                totals[decision] += trials
                disagreements += [(label, decision, each) for each in trials if not each.agrees]
                print(_row(label, decision, trials), flush=True)
        database.close()
    for decision, trials in totals.items():
        print(_row("All", decision, trials))
    for label, decision, (at, workload, kueue, model) in disagreements if verbose else ():
        print(f"{label}: {decision} at {at:%T.%f}, {workload}: Kueue {kueue}, the model {model}")


if __name__ == "__main__":
    main()

"""`import`: history from files."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import click
import msgspec

from cli import options
from cli.commands.operate.judge import judge_if_few
from cli.options.rules import rules_options
from cli.output.exit_codes import INTERRUPTED
from cli.output.progress import progress_bar
from cli.output.terminal import note, print_csv, say
from cli.wiring.pipes import Pipe
from cli.wiring.storage import Storage, storage_options
from history.contract.tabular import to_csv
from history.errors import HistoryError, UnavailableError
from history.kubernetes.rules import Rules
from ingest.files import Damage, Import, RefusedFileError
from store.maintenance.upkeep import settle
from store.postgres.database import Database

_STANDARD_INPUT = "-"
_MOST_LISTED = 100
_COUNTS = ("new", "known", "skipped", "damaged")


class _Outcome(msgspec.Struct, rename="camel"):
    file: str
    new: int = 0
    known: int = 0
    skipped: int = 0
    damaged: int = 0
    # Why it was not read, or not to its end.
    error: str | None = None
    damage: list[dict[str, int | str]] = []
    # Records with a time later than the import, and the first few of them.
    redated: int = 0
    set_aside: int = 0
    misdated: list[dict[str, object]] = []


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False))
@options.cluster("The cluster that the files come from.")
@options.output
@rules_options
@storage_options
def import_files(files: tuple[str, ...], cluster: str, output: str, rules: Rules, storage: Storage) -> None:
    """Read history from files, in any order. Importing one again adds nothing.

    \b
    A FILE may be plain, gzip, xz or bzip2, and - is standard input. It may hold:
      kubectl get ... -o json, or -o yaml
      kubectl get ... --watch --output-watch-events -o json
      Kueue's controller log
      the API server's audit log
      any of those from an Event exporter, OpenTelemetry, Loki, GKE or CloudWatch
      what kueue-history export wrote

    A damaged record is reported and left out, and the exit status is then 1.
    """
    outcomes: list[_Outcome] = []
    status = 0
    with storage.open(create=True) as database:
        for name in files:
            outcome = _Outcome("standard input" if name == _STANDARD_INPUT else name)
            outcomes.append(outcome)
            try:
                _import(database, cluster, rules, name, outcome)
            except KeyboardInterrupt:
                status = _fail(outcome, "interrupted. Import it again to add the rest.", INTERRUPTED)
                break
            except HistoryError as error:
                status = max(status, _fail(outcome, str(error), error.exit_code))
                if isinstance(error, UnavailableError):
                    break
        else:
            _settle(database, cluster)
            judge_if_few(database, cluster)
    _show(outcomes, output)
    sys.exit(status or int(any(outcome.damaged for outcome in outcomes)))


def _settle(database: Database, cluster: str) -> None:
    """What was read is committed by now, so a failure here must not hide the counts."""
    try:
        settle(database, cluster)
    except HistoryError as error:
        note(f"The journal is not yet compacted, which the next import or a watcher does: {error}")


def _import(database: Database, cluster: str, rules: Rules, name: str, outcome: _Outcome) -> None:
    def report(damage: Damage) -> None:
        if len(outcome.damage) < _MOST_LISTED:
            outcome.damage.append(damage._asdict())
            note(f"{outcome.file}:{damage.line}: {damage.reason}")

    job = Import(database, cluster, rules, report)
    try:
        with _opened(name) as (file, size), progress_bar(outcome.file, size) as advance:
            job.read(file, advance)
    finally:
        outcome.new, outcome.known = job.new, job.known
        outcome.skipped, outcome.damaged = job.skipped, job.damaged
        outcome.redated, outcome.set_aside = job.clock.counts["redated"], job.clock.counts["set aside"]
        outcome.misdated = [each._asdict() for each in job.clock.first]
    for line, time, result in job.clock.first:
        note(f"{outcome.file}:{line}: {time.isoformat()} is still to come, so the record was {result}")
    for remark in _remarks(job):
        note(f"{outcome.file}: {remark}")


@contextmanager
def _opened(name: str) -> Iterator[tuple[BinaryIO, int | None]]:
    """With its size, unless it is a pipe."""
    try:
        file = click.open_file(name, "rb")
    except IsADirectoryError:
        raise RefusedFileError("is a folder. Name the files in it.") from None
    except OSError as error:
        raise RefusedFileError(f"cannot be opened: {error.strerror}.") from None
    with file:
        yield (
            cast("BinaryIO", file if file.seekable() else io.BufferedReader(Pipe(file.fileno()))),
            None if name == _STANDARD_INPUT else os.stat(name).st_size or None,
        )


def _remarks(job: Import) -> Iterator[str]:
    if job.damaged > _MOST_LISTED:
        yield f"{job.damaged - _MOST_LISTED:,} more damaged records are not listed."
    if job.filtered_kinds:
        yield f"is taken to cover only some namespaces for {', '.join(job.filtered_kinds)}."
    if job.new or job.known or job.damaged:
        return
    if job.format == "empty":
        yield "is empty."
    elif job.format == "log":
        yield "no line tells of an Event or a preemption. Kueue logs those at --zap-log-level=3."
    else:
        yield "holds nothing of a kind and namespace that is recorded."


def _fail(outcome: _Outcome, error: str, status: int) -> int:
    outcome.error = error
    note(f"Error: {outcome.file}: {error}")
    return status


def _show(outcomes: list[_Outcome], output: str) -> None:
    totals = {count: sum(getattr(outcome, count) for outcome in outcomes) for count in _COUNTS}
    redated, set_aside = sum(each.redated for each in outcomes), sum(each.set_aside for each in outcomes)
    if output == "json":
        rest = {"redated": redated, "setAside": set_aside, "files": msgspec.to_builtins(outcomes)}
        # Not print_json, which refuses the name of a file that is not UTF-8.
        click.echo(json.dumps(totals | rest, indent=2))
    elif output == "csv":
        columns = ("file", *_COUNTS, "error")
        rows = ([getattr(outcome, column) for column in columns] for outcome in outcomes)
        print_csv(to_csv(columns, rows))
    else:
        if len(outcomes) > 1:
            for outcome in outcomes:
                say(f"{outcome.file}: {_in_words(*(getattr(outcome, count) for count in _COUNTS))}")
        say(f"Imported {_in_words(**totals)}.")
        if redated or set_aside:
            say(f"Dated later than this import: {redated:,} redated, {set_aside:,} set aside from answers.")


def _in_words(new: int, known: int, skipped: int, damaged: int) -> str:
    counts = f"{new:,} new, {known:,} already known, {skipped:,} skipped"
    return counts + (f", {damaged:,} damaged" if damaged else "")

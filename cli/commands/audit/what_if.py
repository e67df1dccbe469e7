"""`what-if`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote_plus

import click

from cli import options
from cli.options import inputs, option
from cli.output.progress import progress_bar
from cli.output.terminal import figures_table, note, say
from cli.wiring.session import Session, asking
from history.contract.decisions.what_if import WHAT_IF, WhatIf, what_if_to_csv
from history.errors import UsageError
from history.replay.proposals.edits import FORMS
from history.replay.proposals.manifests import LONGEST, Manifest, read_manifests, write_manifests
from history.reports.wording.what_if import HEADERS, main_resources, tables, untouched_queues
from store.queries.effort import Effort, making

_FORMATS = ("table", "json", "csv", "html")
_SUFFIXES = (".yaml", ".yml", ".json")
# A question goes to a server in its URL, whose length is limited.
_MOST_TO_SEND = 60_000
# With more, the queues that a proposal leaves alone would bury those that it changes.
_FEW_QUEUES = 8


@click.command("what-if")
@options.window
@option(
    "-f",
    "--apply",
    "files",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    help="ClusterQueue, Cohort and ResourceFlavor manifests: a file, a folder or -.",
)
@option("--set", "edits", metavar="EDIT", multiple=True, help=f"{FORMS}, such as vision:h100:gpu=+8.")
@asking(
    output=option(
        "-o",
        "--output",
        type=click.Choice(_FORMATS, case_sensitive=False),
        default="table",
        show_default=True,
    )
)
def what_if(session: Session, files: tuple[Path, ...], edits: tuple[str, ...], **window: str | None) -> None:
    """Replay a window's arrivals as things were, and under other quotas or policies."""
    manifests = write_manifests(each for file in files for each in _manifests_in(file)) if files else None
    if manifests and session.database is None and len(quote_plus(manifests)) > _MOST_TO_SEND:
        raise UsageError("--apply: that is too much to send to a server; give only the manifests that change")
    with _showing_progress():
        answer = session.ask(WHAT_IF, apply=manifests, set="\n".join(edits) if edits else None, **window)
    if session.output == "html":
        from api.web.pages.what_if import as_document

        click.echo(as_document(answer, session.zone).encode())
    else:
        session.show(answer, _tables, what_if_to_csv)
    for warning in answer.warnings if session.output == "csv" else ():
        note(warning)


def _manifests_in(path: Path) -> list[Manifest]:
    if str(path) != "-" and path.is_dir():
        found = [
            each
            for file in sorted(path.iterdir())
            if file.suffix in _SUFFIXES and file.is_file()
            for each in _read(file)
        ]
    else:
        found = _read(path)
    if not found:
        raise UsageError(f"{path}: there is no manifest in it")
    return found


def _read(path: Path) -> list[Manifest]:
    content = inputs.read_text(path, LONGEST)
    return read_manifests(content, "standard input" if str(path) == "-" else click.format_filename(path))


@contextmanager
def _showing_progress() -> Iterator[None]:
    with progress_bar("Replaying", 1000) as advance:
        shown = 0

        def report(part: float) -> None:
            nonlocal shown
            advance(round(1000 * part) - shown)
            shown = round(1000 * part)

        with making(Effort(report, may_fork=True)):
            yield


def _tables(session: Session, answer: WhatIf) -> None:
    for warning in answer.warnings:
        say(warning, bold=True, bullet="! ")
    if answer.warnings:
        say()
    say(f"Replay of {session.time(answer.since)} to {session.time(answer.until)} ({session.zone})")
    for part in answer.proposal:
        say(part, indent=2, bullet="with ")
    say()
    shown = ["", *main_resources(answer)]
    left_out = untouched_queues(answer) if len(answer.items) > _FEW_QUEUES else set()
    for title, _, every_row in (each for each in tables(answer) if each.resource in shown):
        rows = [row for row in every_row if row.queue not in left_out]
        say(f"{title}:")
        columns = [(name.upper(), [row.cells[n] for row in rows]) for n, name in enumerate(HEADERS)]
        columns.append(("CHANGE", [row.change for row in rows]))
        columns = [each for each in columns if answer.proposal or each[0] not in ("PROPOSED", "CHANGE")]
        figures_table(["CLUSTER QUEUE"], [[row.queue] for row in rows], columns)
        say()
    if left_out:
        say(f"Nothing changes in {len(left_out)} of the {len(answer.items)} queues; -o csv lists them too.")
        say()
    say("It is assumed that:")
    for assumption in answer.assumptions:
        say(assumption, indent=2, bullet="- ")
    say()
    say(answer.summary, bold=True)

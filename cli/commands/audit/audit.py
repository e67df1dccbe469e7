"""`audit`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from cli import options
from cli.options import inputs, keys
from cli.output.exit_codes import FINDING
from cli.output.files import spare, write_privately
from cli.output.progress import progress_bar
from cli.output.terminal import print_csv, print_json, say
from cli.wiring.session import Session, asking
from history.contract.reports.audit import AUDIT, Audit, AuditQuery, Result
from history.contract.tabular import items_to_csv
from history.errors import HistoryError, UsageError
from history.times import EPOCH, NEVER

if TYPE_CHECKING:
    from history.journal.signatures import SigningKey


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@options.window
@inputs.objectives
@inputs.rates
@keys.signing_key("Sign the document with this Ed25519 key, into FILE.sig.")
@options.force
@asking()
def audit(session: Session, file: Path, key: "SigningKey | None", force: bool, **given: Any) -> None:
    """Write the audit to FILE: did each queue get what it was promised?

    It is HTML, fit to print, or JSON if FILE ends in .json. The conclusion is met, inconclusive or
    breached, which exits with 3.
    """
    to_stdout, signature = str(file) == "-", Path(f"{file}.sig")
    if key and to_stdout:
        raise UsageError("--key: a signature goes beside the document, so name a FILE")
    if file.suffix.lower() in (".pdf", ".csv"):
        raise UsageError(f"{file}: the audit is HTML or JSON. For a PDF, print the HTML from a browser.")
    for each in [] if to_stdout else [file, signature] if key else [file]:
        spare(each, force=force)
    query = session.query(AUDIT, timezone=session.zone_name, **given)
    _store_verdicts(session, query)
    answer = session.asker.ask(AUDIT, query)
    document = _document(
        answer, as_json=session.output == "json" if to_stdout else file.suffix.lower() == ".json"
    )
    if to_stdout:
        click.echo(document, nl=False)
    else:
        write_privately(file, lambda output: output.write(document), force=force)
        if key:
            write_privately(signature, lambda output: output.write(key.sign(document)), force=force)
        _show(session, answer, file)
    click.get_current_context().exit(FINDING if answer.conclusion == "breached" else 0)


def _store_verdicts(session: Session, query: AuditQuery) -> None:
    """It spares the next audit the work. Where it may not write, the audit judges them all the same."""
    if not (database := session.database):
        return
    from store.queries.effort import Effort, making
    from store.queries.verdicts.storing import store_all_verdicts

    with suppress(HistoryError), progress_bar("Judging", None) as advance, making(Effort(may_fork=True)):
        period = query.since or EPOCH, query.until or NEVER
        store_all_verdicts(database, query.cluster, advance, missing_in=period)


def _document(answer: Audit, *, as_json: bool) -> bytes:
    if as_json:
        return msgspec.json.format(msgspec.json.encode(answer)) + b"\n"
    from api.web.document.rendering import render_document

    return render_document(answer).encode()


def _show(session: Session, answer: Audit, file: Path) -> None:
    if session.output == "json":
        print_json(answer)
    elif session.output == "csv":
        print_csv(items_to_csv(Result, answer.results))
    else:
        say(f"{answer.conclusion.capitalize()}. {answer.summary}", bold=True)
        for number, finding in enumerate(answer.findings, 1):
            say(f"{number}. {finding.text}", indent=2)
        limits = "the default objectives" if answer.objectives.are_defaults else "the given objectives"
        say(f"Wrote {file}: {session.time(answer.since)} to {session.time(answer.until)}, against {limits}.")

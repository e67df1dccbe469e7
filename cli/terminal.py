"""Writes to a terminal. Users' text stays text: it can neither move the cursor nor fake a line."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click

_NARROWEST_TEXT = 40
_WIDEST_PROSE = 110


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(text: str = "", *, indent: int = 0, bold: bool = False) -> None:
    """A paragraph. It is wrapped only on a terminal, so that grep finds a whole sentence."""
    for line in _wrap(printable(text), min(_width(), _WIDEST_PROSE) - indent):
        click.secho(" " * indent + line, bold=bold or None)


def note(text: str) -> None:
    """Something about the answer. It goes to standard error, so that pipes get only the answer."""
    click.secho(printable(text), err=True, fg="yellow")


def print_json(value: object, indent: int = 2) -> None:
    # Imported here, since --help needs this module and must be quick.
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    # JSON may hold the C1 controls as they are, and some terminals obey them.
    click.echo(text.translate({code: f"\\u{code:04x}" for code in range(127, 160)}).encode())


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
    """Columns as kubectl prints them. The last one wraps, and an empty one is left out."""
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    kept = [index for index in range(len(headers)) if not cells or any(row[index] for row in cells)]
    cells = [[row[index] for index in kept] for row in [headers, *cells]]
    widths = [max(len(row[index]) for row in cells) + 2 for index in range(len(kept) - 1)]
    margin, lines = indent + sum(widths), []
    room = _width() - margin
    for *leading, last in cells:
        start = " " * indent + "".join(
            (cell or "-").ljust(width) for cell, width in zip(leading, widths, strict=True)
        )
        first, *rest = _wrap(last, room)
        lines += [(start + first).rstrip(), *(" " * margin + line for line in rest)]
    click.secho(lines[0], bold=True)
    if cells[1:]:
        click.echo("\n".join(lines[1:]))


def _width() -> int:
    return shutil.get_terminal_size().columns


def _wrap(text: str, width: int) -> list[str]:
    if len(text) <= width or width < _NARROWEST_TEXT or not sys.stdout.isatty():
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False) or [""]

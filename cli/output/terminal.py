"""Writes to a terminal. Users' text stays text: it can neither move the cursor nor fake a line."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click

_NARROWEST_TEXT = 30
_WIDEST_PROSE = 110


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(text: str = "", *, indent: int = 0, bold: bool = False, bullet: str = "") -> None:
    """A paragraph. It is wrapped only on a terminal, so that grep finds a whole sentence."""
    start = " " * indent + bullet
    for line in _wrap(printable(text), min(_width(), _WIDEST_PROSE) - len(start)):
        click.secho(start + line, bold=bold or None)
        start = " " * len(start)


def note(text: str) -> None:
    """Something about the answer. It goes to standard error, so that pipes get only the answer."""
    click.secho(printable(text), err=True, fg="yellow")


def print_json(value: object, indent: int = 2) -> None:
    # Imported here, since --help needs this module and must be quick.
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    # JSON may hold the C1 controls as they are, and some terminals obey them.
    click.echo(text.translate({code: f"\\u{code:04x}" for code in range(127, 160)}).encode())


def print_csv(text: str, *, header: bool = True) -> None:
    """In UTF-8, whatever the locale. Rows that follow others go without the header."""
    click.echo((text if header else text.partition("\n")[2]).encode(errors="backslashreplace"), nl=False)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0, spare: Sequence[str] = ()
) -> None:
    """Columns as kubectl prints them. The last one wraps, and an empty one is left out.

    A terminal that is too narrow does without the `spare` columns, in that order. Rich's tables would
    cut a pipe's lines to a width too, and are too slow for a long list.
    """
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = {
        index: max([len(header), *(len(row[index]) for row in cells)])
        for index, header in enumerate(headers)
        if not cells or any(row[index] for row in cells)
    }
    left_out = _to_leave_out(headers, widths, spare, _width() - indent) if sys.stdout.isatty() else []
    widths = {index: width for index, width in widths.items() if headers[index].strip() not in left_out}
    *leading, last = widths
    lines = []
    for row in [headers, *cells]:
        start = " " * indent + "".join((row[index] or "-").ljust(widths[index] + 2) for index in leading)
        lines.append(_with_last(start, row[last], indent))
    click.secho(lines[0], bold=True)
    if cells:
        click.echo("\n".join(lines[1:]))
    if left_out:
        note(f"No room for {', '.join(left_out)}. A pipe gets them all.")


def figures_table(
    headers: Sequence[str],
    names: Sequence[Sequence[str | None]],
    figures: Sequence[tuple[str, Sequence[str]]],
    spare: Sequence[str] = (),
) -> None:
    """`names` are rows, and `figures` are columns with their headers. Figures line up on the right."""
    columns = []
    for header, cells in figures:
        if any(cells):
            width = max(map(len, (header, *cells)))
            columns.append([(cell or "-").rjust(width) for cell in (header, *cells)])
    figure_headers, *rows = zip(*columns, strict=True)
    table(
        [*headers, *figure_headers],
        ([*lead, *row] for lead, row in zip(names, rows, strict=True)),
        spare=spare,
    )


def abridged(names: list[str], total: int | None = None) -> str:
    """A cell with the first two names, and how many more there are."""
    more = (total or len(names)) - 2
    return ",".join(names[:2]) + (f" +{more}" if more > 0 else "")


def _to_leave_out(
    headers: Sequence[str], widths: dict[int, int], spare: Sequence[str], room: int
) -> list[str]:
    """Takes the spare columns back in, the last of them first, wherever they fit."""
    names = {index: headers[index].strip() for index in widths}
    left_out = [name for name in spare if name in names.values()]
    for name in reversed(left_out):
        others = [each for each in left_out if each != name]
        *leading, last = (width for index, width in widths.items() if names[index] not in others)
        if sum(width + 2 for width in leading) + min(last, _NARROWEST_TEXT) <= room:
            left_out = others
    return left_out


def _with_last(start: str, text: str, indent: int) -> str:
    """The last cell wraps in its column, or goes below the others if that is too narrow."""
    room = _width() - len(start)
    if sys.stdout.isatty() and len(text) > max(room, 0) and room < _NARROWEST_TEXT and start.strip():
        margin = " " * (indent + 4)
        return f"\n{margin}".join([start.rstrip(), *_wrap(text.strip(), _width() - len(margin))])
    return (start + f"\n{' ' * len(start)}".join(_wrap(text, room))).rstrip()


def _width() -> int:
    return shutil.get_terminal_size().columns


def _wrap(text: str, width: int) -> list[str]:
    if len(text) <= width or width < _NARROWEST_TEXT or not sys.stdout.isatty():
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False) or [""]

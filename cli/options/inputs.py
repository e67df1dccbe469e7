"""The options that name a file of rates or objectives. The command gets its text, once that was checked."""

import json
from datetime import UTC
from pathlib import Path

import click

from cli.options import EXISTING_FILE, Decorator, option


def read_text(path: Path, most_characters: int) -> str:
    """Of a longer file, enough to tell that it is too long."""
    with click.open_file(path, "rb") as file:
        data: bytes = file.read(4 * most_characters + 8)
    # The names that count are ASCII, so a wrong guess at the encoding can spoil only a remark.
    return data.decode(json.detect_encoding(data), "replace").replace("\0", "\ufffd")


def _checked_text(context: click.Context, parameter: click.Parameter, path: Path | None) -> str | None:
    if path is None:
        return None
    # Imported here, so that a command that is given no file does not pay for YAML.
    from history.reports.inputs.entries import MOST_CHARACTERS, named
    from history.reports.inputs.objectives import read_objectives
    from history.reports.inputs.rates import read_rates

    text = read_text(path, MOST_CHARACTERS)
    with named(str(path)):
        read_rates(text, UTC) if parameter.name == "rates" else read_objectives(text)
    return text


def _file_option(name: str, help_text: str) -> Decorator:
    return option(name, type=EXISTING_FILE, callback=_checked_text, help=help_text)


rates = _file_option("--rates", "Prices by resource and flavor, as YAML or CSV.")
objectives = _file_option(
    "--objectives", "What the queues were promised, as YAML. By default, stated limits."
)

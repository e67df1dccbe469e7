"""The options that name a file of rates or objectives. The command gets its text, once that was checked."""

import json
from datetime import UTC
from pathlib import Path

import click

from cli.options import Decorator, option


def _checked_text(context: click.Context, parameter: click.Parameter, path: Path | None) -> str | None:
    if path is None:
        return None
    # Imported here, so that a command that is given no file does not pay for YAML.
    from history.reports.inputs.entries import MOST_CHARACTERS, named
    from history.reports.inputs.objectives import read_objectives
    from history.reports.inputs.rates import read_rates

    with path.open("rb") as file:
        data = file.read(4 * MOST_CHARACTERS + 8)
    with named(str(path)):
        # Only a name that is in use needs to be right, and those are ASCII.
        text = data.decode(json.detect_encoding(data), "replace").replace("\0", "\ufffd")
        read_rates(text, UTC) if parameter.name == "rates" else read_objectives(text)
    return text


def _file_option(name: str, help_text: str) -> Decorator:
    kind = click.Path(exists=True, dir_okay=False, path_type=Path)
    return option(name, type=kind, callback=_checked_text, help=help_text)


rates = _file_option("--rates", "Prices by resource and flavor, as YAML or CSV.")
objectives = _file_option(
    "--objectives", "What the queues were promised, as YAML. By default, stated limits."
)

"""Ages beyond which history is removed."""

import math
import re
from datetime import timedelta

import click

from cli.options import option
from history.times import parse_age

_MOST_MONTHS = 120


def refuse_months(text: str) -> None:
    """An `m` is minutes, and what a slip for months would remove cannot be brought back."""
    found = re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,6})?m", text.strip())
    if found and (number := float(found[0][:-1])) <= _MOST_MONTHS:
        raise click.BadParameter(
            f"{found[0]} means minutes, and could be a slip for months. "
            f"Write {round(number * 60)}s for the minutes, or {math.ceil(number * 31)}d for the months."
        )


def _age(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    refuse_months(text or "")
    try:
        age = None if text is None else parse_age(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if age == timedelta():
        raise click.BadParameter("0 would keep nothing; leave it out to keep everything")
    return age


retention_option = option(
    "--retention",
    metavar="AGE",
    callback=_age,
    help="Prune history older than this, such as 400d. By default, none.",
)

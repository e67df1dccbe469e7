"""The options that name a key. Only a command that is given one pays for `cryptography`."""

from pathlib import Path
from typing import Any

import click

from cli.options import EXISTING_FILE, Decorator, option

_LONGEST_KEY = 2**16


def _read(context: click.Context, parameter: click.Parameter, given: Path | tuple[Path, ...] | None) -> Any:
    if not given:
        return given
    from history.journal.signatures import PublicKey, SigningKey

    def key(path: Path, kind: type[PublicKey | SigningKey]) -> PublicKey | SigningKey:
        try:
            with path.open("rb") as file:
                return kind(file.read(_LONGEST_KEY))
        except ValueError as error:
            raise click.BadParameter(f"{path}: {error}") from None

    return key(given, SigningKey) if isinstance(given, Path) else [key(each, PublicKey) for each in given]


def signing_key(help_text: str) -> Decorator:
    return option("--key", metavar="PEM", type=EXISTING_FILE, callback=_read, help=help_text)


public_keys = option(
    "--public-key",
    "public_keys",
    metavar="PEM",
    multiple=True,
    type=EXISTING_FILE,
    callback=_read,
    help="Every checkpoint must be signed by this Ed25519 key. Repeat it if the key was replaced.",
)

"""Writes a file that holds tenants' history."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from history.errors import HistoryError


def write_privately(file: Path, write: Callable[[BinaryIO], object], *, force: bool) -> None:
    """Only its owner can read it, and it takes the file's place only once it is whole."""
    try:
        if file.exists() and not file.is_file():
            with file.open("wb") as pipe:
                write(pipe)
            return
        target = file.resolve()
        spare(target, force=force)
        with TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            partial.touch(0o600)
            with partial.open("wb") as output:
                write(output)
            spare(target, force=force)
            partial.replace(target)
    except OSError as error:
        raise HistoryError(f"cannot write {file}: {error.strerror}") from None


def spare(file: Path, *, force: bool) -> None:
    if not force and file.is_file() and file.stat().st_size:
        raise HistoryError(f"{file} exists. Name another file, or pass --force to replace it.")

"""Heavy libraries are extras, which only the commands that need them import."""

from collections.abc import Iterator
from contextlib import contextmanager

from history.errors import HistoryError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Put it around the import."""
    try:
        yield
    except ModuleNotFoundError:
        raise HistoryError(f"this needs the extra {name}: pip install 'kueue-history[{name}]'") from None

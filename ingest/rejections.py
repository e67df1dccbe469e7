"""Finds the observations that cannot be stored, so that the rest of their batch can be."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from history.errors import HistoryError
from store.postgres.database import is_refusal_of_data
from store.recording.leadership import DeposedError

T = TypeVar("T")


def may_be_of_content(error: Exception) -> bool:
    """Whether what a batch holds can have caused this error. If so, its text may quote an object."""
    return (
        is_refusal_of_data(error) if isinstance(error, HistoryError) else not isinstance(error, DeposedError)
    )


def commit_around_rejections(
    commit: Callable[[Sequence[T]], None], batch: Sequence[T]
) -> Iterator[tuple[T, Exception]]:
    """Halves a batch that fails for its content, and yields each item that fails alone, with its error."""
    try:
        commit(batch)
    except Exception as error:
        if not may_be_of_content(error):
            raise
        if len(batch) <= 1:
            yield from ((each, error) for each in batch)
            return
    else:
        return
    half = len(batch) // 2
    yield from commit_around_rejections(commit, batch[:half])
    yield from commit_around_rejections(commit, batch[half:])

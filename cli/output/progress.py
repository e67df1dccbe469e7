"""A progress bar on standard error, if that is a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from cli.output.terminal import printable


@contextmanager
def progress_bar(label: str, total: float | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much more is done."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as progress:
        task = progress.add_task(escape(printable(label)), total=total)
        yield lambda amount: progress.advance(task, amount)

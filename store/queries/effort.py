"""How long work is carried out. A command may show its progress and use a second core."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeVar

from history.errors import HistoryError

T = TypeVar("T")
# Called now and then, with how much more is done.
Advance = Callable[[int], object]


class Effort(NamedTuple):
    # It is told the part of the whole that is done.
    report: Callable[[float], None] = lambda _: None
    # Not in a server: its other threads may hold locks that the copy would then wait on for ever.
    may_fork: bool = False


_PLAIN = Effort()
EFFORT = ContextVar("effort", default=_PLAIN)


@contextmanager
def making(effort: Effort) -> Iterator[None]:
    token = EFFORT.set(effort)
    try:
        yield
    finally:
        EFFORT.reset(token)


def carry_out(tasks: Sequence[Callable[[Advance], T]], advance: Callable[[float], None]) -> list[T]:
    """Each task reports how much more it has done. `advance` is told that, as a part of all tasks."""
    if len(tasks) < 2 or not EFFORT.get().may_fork:
        return [task(lambda done: advance(done / len(tasks))) for task in tasks]
    own, theirs = tasks[::2], tasks[1::2]
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    helper = context.Process(target=_help, args=(theirs, receiver, sender), daemon=True)
    helper.start()
    sender.close()
    try:
        done = [task(lambda done: advance(done / len(own))) for task in own]
        others: list[T] = receiver.recv()
    except EOFError:
        raise HistoryError("the second process ended early, perhaps for want of memory") from None
    finally:
        helper.kill()
        helper.join()
        receiver.close()
    return [(others if index % 2 else done)[index // 2] for index in range(len(tasks))]


def _help(tasks: Sequence[Callable[[Advance], T]], receiver: Connection, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Or else it would wait on its own end of the pipe, should the first process be killed.
    receiver.close()
    sender.send([task(_end_if_left_alone) for task in tasks])


def _end_if_left_alone(done: int) -> None:
    if (first := multiprocessing.parent_process()) and not first.is_alive():
        sys.exit()

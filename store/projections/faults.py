"""Keeps one object that our code cannot read from stopping the recording of its whole cluster."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

log = structlog.get_logger()


@contextmanager
def journal_only_on_fault(cluster: str, uid: str) -> Iterator[None]:
    """For pure computation alone. The object's changes are still journalled, so nothing is lost."""
    try:
        yield
    except Exception as error:
        # The error's own text could quote the object.
        where = traceback.extract_tb(error.__traceback__)[-1]
        log.error(
            "could not read an object's life, so its state is unknown; report this, and rebuild once mended",
            cluster=cluster,
            uid=uid,
            error=f"{type(error).__name__} in {where.name}, line {where.lineno}",
        )

"""Reads a pipe so that Ctrl-C always ends the wait."""

import io
import os
import select
from typing import Any

_LOOK_UP_SECONDS = 0.2


class Pipe(io.RawIOBase):
    """Python acts on a signal that comes just before a read blocks only once that read returns."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not select.select([self._descriptor], [], [], _LOOK_UP_SECONDS)[0]:
            pass
        return os.readv(self._descriptor, [buffer])

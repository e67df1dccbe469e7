"""Turns a file into chunks of UTF-8, however it was compressed or encoded."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, cast

from history.errors import HistoryError
from ingest.files.buffer import ReadBuffer
from ingest.files.records import TOO_MUCH, too_many_values

_CHUNK = 2**17
_DECOMPRESSORS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"BZh": bz2.open,
}


class RefusedFileError(HistoryError):
    """Nothing in the file can be used. The text follows the file's name."""


class BrokenStreamError(HistoryError):
    """Nothing after this point can be read."""


class _Counted(io.RawIOBase):
    def __init__(self, file: BinaryIO, advance: Callable[[int], None]) -> None:
        self._file, self._advance = cast("io.BufferedIOBase", file), advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._advance(size := self._file.readinto1(buffer))
        return size


def decoded_lines(file: BinaryIO) -> Iterator[bytes]:
    """The lines of an export or of checkpoints, without their ends."""
    return (line.rstrip(b"\r\n") for line in bounded_lines(ReadBuffer(utf8_chunks(file))))


def bounded_lines(buffer: ReadBuffer) -> Iterator[bytes]:
    """For a file in which no line can be left out: one that holds too much ends the reading."""
    for _, line in buffer.lines():
        if too_many_values(line):
            raise BrokenStreamError(f"{TOO_MUCH}, and nothing after it can be checked")
        yield line


def utf8_chunks(
    file: BinaryIO, advance: Callable[[int], None] = lambda _: None
) -> Generator[bytes, None, None]:
    """`advance` is told how many more of the file's own bytes were read."""
    try:
        stored = io.BufferedReader(_Counted(file, advance), _CHUNK)
        opened = (each(stored) for magic, each in _DECOMPRESSORS.items() if stored.peek().startswith(magic))
        with next(opened, stored) as stream:
            yield from _as_utf8(stream.read(4), iter(partial(stream.read1, _CHUNK), b""))
    except EOFError:
        raise BrokenStreamError("the compressed file is cut short here") from None
    except (OSError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "its compression or encoding is damaged"
        raise BrokenStreamError(f"the file cannot be read past here: {cause}") from None


def _as_utf8(start: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    encoding = json.detect_encoding(start)
    # A log that was rotated by truncation begins with NULs, which would pass for UTF-32.
    if encoding.startswith("utf-8") or not any(start):
        return chain([start.removeprefix(codecs.BOM_UTF8)], rest)
    # A broken character passes, to be reported with the record that it is in.
    texts = codecs.iterdecode(chain([start], rest), encoding, "surrogatepass")
    return (text.encode(errors="surrogatepass") for text in texts)

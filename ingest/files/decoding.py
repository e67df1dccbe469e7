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
from ingest.files.records import TOO_MUCH, too_many_values
from ingest.files.window import Window

_CHUNK = 2**17
_LONGEST_MAGIC = 6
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
    """Reports progress, and lets us see the magic bytes even of a pipe that gives them one at a time."""

    def __init__(self, file: BinaryIO, advance: Callable[[int], None]) -> None:
        self._file, self._advance = cast("io.BufferedIOBase", file), advance
        self.unread = file.read(_LONGEST_MAGIC)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.unread or self._file.read1(len(buffer))
        data, self.unread = data[: len(buffer)], data[len(buffer) :]
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)


def decoded_lines(file: BinaryIO) -> Iterator[bytes]:
    """Without their ends."""
    return (line.rstrip(b"\r\n") for line in bounded_lines(Window(utf8_chunks(file, lambda _: None))))


def bounded_lines(window: Window) -> Iterator[bytes]:
    """Of a file in which no line can be left out."""
    for _, line in window.lines():
        if too_many_values(line):
            raise BrokenStreamError(f"{TOO_MUCH}, and nothing after it can be checked")
        yield line


def utf8_chunks(file: BinaryIO, advance: Callable[[int], None]) -> Generator[bytes, None, None]:
    """`advance` is told how many more of the file's own bytes were read."""
    try:
        counted = _Counted(file, advance)
        stream: io.BufferedIOBase = io.BufferedReader(counted, _CHUNK)
        for magic, decompress in _DECOMPRESSORS.items():
            if counted.unread.startswith(magic):
                stream = decompress(stream)
                break
        with stream:
            yield from _as_utf8(stream.read(4), iter(partial(stream.read1, _CHUNK), b""))
    except EOFError:
        raise BrokenStreamError("the compressed file is cut short here") from None
    except (OSError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "its compression or encoding is damaged"
        raise BrokenStreamError(f"the file cannot be read past here: {cause}") from None


def _as_utf8(start: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    encoding = json.detect_encoding(start)
    if encoding.startswith("utf-8") or not any(start):
        yield from chain([start.removeprefix(codecs.BOM_UTF8)], rest)
        return
    # A broken character passes, to be reported with the record that it is in.
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    for chunk in chain([start], rest):
        yield decoder.decode(chunk).encode(errors="surrogatepass")

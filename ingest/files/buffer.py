"""The part of a file that is in memory, and the number of the line that it starts on."""

import re
from collections.abc import Iterator

from ingest.files.records import LARGEST_RECORD

# Past this, a record that is still incomplete doubles the buffer, so that it is scanned only a few times.
_SMALL = 2**16
# What is added is scanned before its values are counted, and can take 25 times its size.
_LARGEST_STEP = 2**21
# No pattern given to `skip_to` matches more than this.
_LONGEST_MATCH = 1024


def as_bytes(text: str) -> bytes:
    return text.encode("latin-1")


class ReadBuffer:
    """`text[at:]` is unread. It has one character for each byte, since the standard library's JSON scanner
    wants text, and so that bad UTF-8 spoils only the record that it is in."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.text, self.at, self.line = "", 0, 1

    def __len__(self) -> int:
        return len(self.text) - self.at

    def fill(self) -> bool:
        """Reads more. Returns whether the file had any."""
        wanted, parts = min(len(self), _LARGEST_STEP) if len(self) > _SMALL else 1, []
        for chunk in self._chunks:
            parts.append(chunk.decode("latin-1"))
            wanted -= len(chunk)
            if wanted <= 0:
                break
        self.text, self.at = "".join([self.text[self.at :], *parts]), 0
        return any(parts)

    def peek(self, offset: int = 0, size: int = 1) -> str:
        while len(self) < offset + size and self.fill():
            pass
        return self.text[self.at + offset : self.at + offset + size]

    def take(self, size: int) -> str:
        taken = self.text[self.at : self.at + size]
        self.at += len(taken)
        self.line += taken.count("\n")
        return taken

    def line_size(self, offset: int = 0, limit: int = LARGEST_RECORD) -> int:
        """The size of the line at `offset`, with its end. Once it is past `limit`, no more is read."""
        while (end := self.text.find("\n", self.at + offset)) < 0:
            if len(self) - offset > limit or not self.fill():
                return len(self) - offset
        return end + 1 - self.at - offset

    def skip_to(self, pattern: re.Pattern[str]) -> None:
        """Drops everything up to the end of the next match, or of the file."""
        while not (found := pattern.search(self.text, self.at)):
            self.take(max(0, len(self) - _LONGEST_MATCH))
            if not self.fill():
                self.take(len(self))
                return
        self.take(found.end() - self.at)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line with its number. One that is too large for a record is cut off past that limit."""
        while size := self.line_size():
            number, text = self.line, self.take(size)
            if size > LARGEST_RECORD and not text.endswith("\n"):
                self.skip_to(re.compile("\n"))
            yield number, as_bytes(text)

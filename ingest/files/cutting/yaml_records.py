"""Cuts YAML into records: documents, and the items of a List or of a top-level sequence.

Indentation alone shows where each ends. So libyaml gets one record at a time, which bounds memory and
keeps damage to the record that it is in.
"""

import codecs
import re
from collections.abc import Iterator

from ingest.files.buffer import ReadBuffer
from ingest.files.cutting.prompts import PROMPT, PROMPT_DAMAGE
from ingest.files.cutting.yaml_to_json import yaml_to_json
from ingest.files.records import (
    LARGEST_RECORD,
    TOO_LARGE,
    Damage,
    DamagedRecordError,
    ListEdge,
    Noise,
    Piece,
    Record,
    record_of,
)

_SEPARATOR = re.compile(rb"(?:---|\.\.\.)(?:\s|$)|%YAML |```")
_BLANK = re.compile(rb"\s*(?:#|$)")
_DASH = re.compile(rb"( *)-(?:\s|$)")
_KEY = re.compile(rb"(\w{1,64}):(?:\s|$)")
_ITEMS = re.compile(rb"items:\s*(?:#|$)")
# No-break spaces, as copied from a web page. YAML would take them for part of a key.
_PASTED_BLANK = re.compile(rb"(?m)^(?:[ -]{0,2}\xc2\xa0(?: |\xc2\xa0)*+[\w./-]++:|[\w./-]++:\xc2\xa0)")
# Files that were joined have no separator, so a repeat of one of these keys begins a document.
_ONCE_EACH = (b"apiVersion", b"kind", b"items", b"metadata", b"object", b"type")


class _Lines:
    """The text of one record."""

    def __init__(self, first: int) -> None:
        self.first, self._text = first, bytearray()

    def add(self, line: bytes) -> None:
        if len(self._text) <= LARGEST_RECORD:
            self._text += line

    def record(self) -> Record | Damage:
        if len(self._text) > LARGEST_RECORD:
            return Damage(self.first, TOO_LARGE)
        if b"\xc2\xa0" in self._text and _PASTED_BLANK.search(self._text):
            return Damage(
                self.first, "the record is laid out with no-break spaces, where YAML needs plain ones"
            )
        try:
            return record_of(self.first, yaml_to_json(bytes(self._text)))
        except DamagedRecordError as error:
            cause = ", as it is indented with tabs" if b"\n\t" in self._text else ""
            return Damage(self.first, f"{error}{cause}")


class _Document:
    def __init__(self, first: int) -> None:
        self.keys: set[bytes] = set()
        self._own = _Lines(first)
        self._item: _Lines | None = None
        self._indent: int | None = None
        self._is_list = self._has_fields = False
        self._expects_items = True

    def add(self, number: int, line: bytes) -> Iterator[Piece]:
        dash = _DASH.match(line) if self._expects_items else None
        if dash and self._indent in (None, len(dash[1])):
            if self._item:
                yield self._item.record()
            self._item, self._indent = _Lines(number), len(dash[1])
            self._item.add(line.replace(b"-", b" ", 1))
        elif self._item and not _KEY.match(line):
            self._item.add(line)
        elif _BLANK.match(line):
            self._own.add(line)
        else:
            yield from self._add_own(line)

    def _add_own(self, line: bytes) -> Iterator[Piece]:
        if self._item:
            yield self._item.record()
            self._item = None
        self._expects_items = bool(_ITEMS.match(line))
        if self._expects_items:
            self._is_list = True
            yield _edge(self._own.record(), is_end=False)
        else:
            self._has_fields = True
            self._own.add(line)

    def end(self) -> Iterator[Piece]:
        own = self._own.record()
        if self._item and self._is_list and b"kind" not in self.keys:
            # YAML that is cut short is still valid, but kubectl writes the kind after the items.
            yield Damage(self._item.first, "the List ends here without its kind, so it is cut short")
        elif self._item:
            yield self._item.record()
        if self._has_fields and (isinstance(own, Damage) or not self._is_list):
            yield own
        if self._is_list:
            yield _edge(own, is_end=True)


def _edge(own: Record | Damage, *, is_end: bool) -> ListEdge:
    if isinstance(own, Damage):
        return ListEdge("", "", is_end)
    return ListEdge(own.outline.api_version, own.outline.kind, is_end)


def yaml_records(buffer: ReadBuffer) -> Iterator[Piece]:
    document = _Document(1)
    for number, text in buffer.lines():
        line = text.removeprefix(codecs.BOM_UTF8)
        if line.startswith(b"Warning: "):
            # From kubectl's standard error.
            yield Noise(number)
            continue
        if not line.startswith(b" ") and PROMPT.match(line[:1000].decode("latin-1")):
            yield from document.end()
            yield Damage(number, PROMPT_DAMAGE)
            document = _Document(number + 1)
            continue
        if _SEPARATOR.match(line):
            yield from document.end()
            rest = line[3:] if line.startswith(b"---") and not _BLANK.match(line, 3) else b""
            document = _Document(number if rest else number + 1)
            yield from document.add(number, rest)
            continue
        if (key := _KEY.match(line)) and key[1] in _ONCE_EACH:
            if key[1] in document.keys:
                yield from document.end()
                document = _Document(number)
            document.keys.add(key[1])
        yield from document.add(number, line)
    yield from document.end()

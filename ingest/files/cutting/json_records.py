"""Cuts JSON into records: one a line, pretty-printed one after another, or the items of a List or array.

A streaming parser would stop at the first damage, and know no line numbers. So the standard library's
scanner finds where each record ends, and after damage the layout shows where the next one begins.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ingest.files.buffer import ReadBuffer, as_bytes
from ingest.files.cutting.log_records import log_record
from ingest.files.cutting.prompts import PROMPT, PROMPT_DAMAGE
from ingest.files.cutting.watch_lines import watch_line
from ingest.files.envelopes.table import BATCH_KEYS
from ingest.files.records import (
    DEEPEST_RECORD,
    LARGEST_RECORD,
    TOO_DEEP,
    TOO_LARGE,
    TOO_MUCH,
    Damage,
    DamagedRecordError,
    ListEdge,
    Noise,
    Piece,
    Record,
    record_of,
    too_many_values,
)

# Numbers are only passed over, and `int` refuses very long ones.
_scan = json.JSONDecoder(parse_int=len).raw_decode
# Files that were joined can have a byte order mark between them.
_BLANK = re.compile("[ \t\r\n\xef\xbb\xbf]*")
_NEXT_DOCUMENT = re.compile(r"\n(?=[^\s\]}])")
# From kubectl's standard error, or around output that was pasted into a report.
_REMARK = re.compile("Warning: |```|# |// ")
# From the log of a program that prints records among its own lines: klog's, or after a time or a colour.
_LOG_LINE = re.compile(r"[IWEF][0-9]{4} |[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[ T][-+:.0-9Z]{8,30}\s|\x1b\[")
# Loki's streams are one level down, under a key that a ConfigMap has too.
_LOKI_DATA = re.compile(r'\{\s*"(?:resultType"\s*:\s*"streams"|(?:result|stats|encodingFlags)"\s*:\s*[\[{])')
_LONGEST_QUICK_LINE = 2**16
# A part of an envelope that is larger than this is cut further.
_LARGEST_WHOLE_PART = 2**20
# The scanner blames the start of a token that is cut short, such as a surrogate pair's escapes.
_LONGEST_TOKEN = 16
_WIDEST_INDENT = 100
_INVALID = "the record is not valid JSON"
_CUT_SHORT = "the file ends in the middle of a record"


class _Around(NamedTuple):
    """What makes one part of a large envelope into a whole envelope of that sort."""

    before: str = ""
    after: str = ""

    def inside(self, opening: str, closing: str) -> "_Around":
        return _Around(self.before + opening, closing + self.after)

    def record(self, line: int, text: str) -> Record | Damage:
        return record_of(line, as_bytes(self.before + text + self.after))


def json_records(buffer: ReadBuffer) -> Iterator[Piece]:
    while True:
        try:
            while lines := _whole_lines(buffer):
                yield from lines
            if not buffer.text.startswith("{", buffer.at):
                buffer.take(_past_blanks(buffer, 0))
            line, size = buffer.line, buffer.line_size(limit=_LONGEST_QUICK_LINE)
            if not size:
                return
            whole_line = size <= _LONGEST_QUICK_LINE and record_of(line, as_bytes(buffer.peek(0, size)))
            if isinstance(whole_line, Record):
                buffer.take(size)
                yield whole_line
            elif _REMARK.match(buffer.text, buffer.at):
                buffer.take(size)
                yield Noise(line)
            elif _LOG_LINE.match(buffer.text, buffer.at):
                yield log_record(*next(buffer.lines()))
            elif PROMPT.match(buffer.text, buffer.at):
                buffer.take(size)
                yield Damage(line, PROMPT_DAMAGE)
            elif buffer.peek() == "[":
                yield from _items(buffer, _Around())
            else:
                yield from _object(buffer, _Around())
        except DamagedRecordError as error:
            # A record stays in the buffer until it is whole, but a List's items do not.
            yield Damage(buffer.line, str(error))
            buffer.skip_to(_NEXT_DOCUMENT)


def _whole_lines(buffer: ReadBuffer) -> list[Piece]:
    """The next lines that each are a record. Decoding some in a row is quicker than one at a time."""
    text, start, line = buffer.text, buffer.at, buffer.line
    limit, found = start + _LONGEST_QUICK_LINE, list[Piece]()
    while text.startswith("{", start) and (end := text.find("\n", start, limit) + 1):
        whole = as_bytes(text[start:end])
        piece = watch_line(line, whole) or record_of(line, whole)
        if isinstance(piece, Damage):
            break
        found.append(piece)
        start, line = end, line + 1
    buffer.at, buffer.line = start, line
    return found


def _object(buffer: ReadBuffer, around: _Around) -> Iterator[Piece]:
    if len(around.after) > DEEPEST_RECORD // 2:
        raise DamagedRecordError(TOO_DEEP)
    fields: dict[str, Any] = {}
    is_list = is_cut = False
    offset = _past(buffer, 0, "{")
    try:
        while _char(buffer, offset) != "}":
            key, offset = _value(buffer, offset)
            offset = _past(buffer, offset, ":")
            if key == "items" and _char(buffer, offset) == "[" and not around.before:
                buffer.take(offset)
                is_list, offset = True, 0
                yield ListEdge(fields.get("apiVersion"), fields.get("kind"), is_end=False)
                yield from _items(buffer, around)
            elif not fields and _holds_batch(buffer, key, offset):
                buffer.take(offset)
                is_cut, offset = True, 0
                inner = around.inside(f'{{"{key}":', "}")
                yield from _items(buffer, inner.inside("[", "]")) if key != "data" else _object(buffer, inner)
            else:
                value, offset = _value(buffer, offset)
                if key in ("apiVersion", "kind"):
                    fields[key] = value
            offset = _past_blanks(buffer, offset)
            if _char(buffer, offset) != "}":
                offset = _past(buffer, offset, ",")
    except DamagedRecordError:
        if is_list:
            yield ListEdge(fields.get("apiVersion"), fields.get("kind"), is_end=True)
        raise
    goes_on = buffer.peek(offset + 1) == "," and buffer.peek(_past_blanks(buffer, offset + 2)) == '"'
    if goes_on and not around.before:
        # More fields follow, so the record lost an opening brace and ended early.
        raise DamagedRecordError(_INVALID)
    line, text = buffer.line, buffer.take(offset + 1)
    if is_list:
        yield ListEdge(fields.get("apiVersion"), fields.get("kind"), is_end=True)
    elif not is_cut:
        yield around.record(line, text)


def _holds_batch(buffer: ReadBuffer, key: Any, offset: int) -> bool:
    if key == "data":
        return bool(_LOKI_DATA.match(buffer.peek(offset, 2 * _WIDEST_INDENT)))
    return key in BATCH_KEYS and _char(buffer, offset) == "["


def _items(buffer: ReadBuffer, around: _Around) -> Iterator[Piece]:
    _, own_lines, indent = buffer.take(_past(buffer, 0, "[")).rpartition("\n")
    while _char(buffer, 0) != "]":
        try:
            yield from _part(buffer, around) if around.before else [_item(buffer, around)]
        except DamagedRecordError as error:
            if str(error) == _CUT_SHORT:
                raise
            if not own_lines or len(indent) > _WIDEST_INDENT:
                raise DamagedRecordError(
                    f"{error}, and the rest of this List cannot be told from it"
                ) from None
            yield Damage(buffer.line, str(error))
            outdent = max(0, len(indent) - 1)
            buffer.skip_to(re.compile(rf"\n(?:{indent}(?=\{{)|[ \t]{{0,{outdent}}}(?=\]))"))
    buffer.take(1)


def _part(buffer: ReadBuffer, around: _Around) -> Iterator[Piece]:
    """A part of an envelope: whole if it is small and sound, or else cut into its own parts."""
    if buffer.peek() != "{":
        yield _item(buffer, around)
        return
    try:
        yield _item(buffer, around, _LARGEST_WHOLE_PART)
    except DamagedRecordError:
        yield from _object(buffer, around)
        following = _past_blanks(buffer, 0)
        buffer.take(following if _char(buffer, following) == "]" else _past(buffer, following, ","))


def _item(buffer: ReadBuffer, around: _Around, largest: int = LARGEST_RECORD) -> Record | Damage:
    _, size = _value(buffer, 0, largest)
    following = _past_blanks(buffer, size)
    if buffer.peek(following) == ",":
        following = _past_blanks(buffer, following + 1)
    # An item that lost an opening brace ends early, and would pass for a smaller one.
    if buffer.peek(following) in (('"', "}") if buffer.peek() == "{" else (":",)):
        raise DamagedRecordError(_INVALID)
    record = around.record(buffer.line, buffer.take(size))
    buffer.take(following - size)
    return record


def _value(buffer: ReadBuffer, offset: int, largest: int = LARGEST_RECORD) -> tuple[Any, int]:
    """The value at `offset`, and the offset of its end."""
    while True:
        try:
            value, end = _scan(buffer.text, buffer.at + offset)
            size = end - buffer.at
            # The rest of a number may be yet to come.
            complete = isinstance(value, dict | list | str) or len(buffer) - size > _LONGEST_TOKEN
            if complete or not _grow(buffer, largest):
                return value, size
        except RecursionError:
            raise DamagedRecordError(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            if len(buffer.text) - error.pos > _LONGEST_TOKEN and not error.msg.startswith("Unterminated"):
                raise DamagedRecordError(_INVALID) from None
            if not _grow(buffer, largest):
                raise DamagedRecordError(_CUT_SHORT) from None


def _grow(buffer: ReadBuffer, largest: int = LARGEST_RECORD) -> bool:
    """Reads more of a record that is not yet whole, and that is all that the buffer holds."""
    if len(buffer) > largest + _LONGEST_TOKEN:
        raise DamagedRecordError(TOO_LARGE)
    if too_many_values(as_bytes(buffer.peek(0, len(buffer)))):
        raise DamagedRecordError(TOO_MUCH)
    return buffer.fill()


def _past_blanks(buffer: ReadBuffer, offset: int) -> int:
    while True:
        blanks = _BLANK.match(buffer.text, buffer.at + offset)
        offset = blanks.end() - buffer.at if blanks else offset
        if offset < len(buffer) or not _grow(buffer):
            return offset


def _past(buffer: ReadBuffer, offset: int, mark: str) -> int:
    """Passes a punctuation mark that must come next, and the blanks around it."""
    offset = _past_blanks(buffer, offset)
    if _char(buffer, offset) != mark:
        raise DamagedRecordError(_INVALID)
    return _past_blanks(buffer, offset + 1)


def _char(buffer: ReadBuffer, offset: int) -> str:
    if found := buffer.peek(offset):
        return found
    raise DamagedRecordError(_CUT_SHORT)

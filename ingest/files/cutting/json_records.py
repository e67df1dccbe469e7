"""Cuts JSON into records: one a line, pretty-printed one after another, or the items of a List or array.

A streaming parser would stop at the first damage, and know no line numbers. So the standard library's
scanner finds where each record ends, and after damage the layout shows where the next one begins.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ingest.files.records import (
    LARGEST_RECORD,
    TOO_DEEP,
    TOO_LARGE,
    Damage,
    DamagedRecordError,
    ListEdge,
    Noise,
    Piece,
    Record,
    record_of,
)
from ingest.files.window import Window, as_bytes

# Numbers are only passed over, and `int` refuses very long ones.
_scan = json.JSONDecoder(parse_int=len).raw_decode
# Files that were joined can have a byte order mark between them.
_BLANK = re.compile("[ \t\r\n\xef\xbb\xbf]*")
_NEXT_DOCUMENT = re.compile(r"\n(?=[^\s\]}])")
# From kubectl's standard error, or around output that was pasted into a report.
_REMARK = re.compile("Warning: |```|# |// ")
_LONGEST_QUICK_LINE = 2**16
# The scanner blames the start of a token that is cut short, such as a surrogate pair's escapes.
_LONGEST_TOKEN = 16
_WIDEST_INDENT = 100
_INVALID = "the record is not valid JSON"
_CUT_SHORT = "the file ends in the middle of a record"


def json_records(window: Window) -> Iterator[Piece]:
    while True:
        try:
            window.take(_past_blanks(window, 0))
            line, size = window.line, window.line_size(limit=_LONGEST_QUICK_LINE)
            if not size:
                return
            whole_line = size <= _LONGEST_QUICK_LINE and record_of(line, as_bytes(window.peek(0, size)))
            if isinstance(whole_line, Record):
                window.take(size)
                yield whole_line
            elif _REMARK.match(window.text, window.at):
                window.take(size)
                yield Noise(line)
            else:
                yield from _document(window)
        except DamagedRecordError as error:
            # A record stays in the window until it is whole, but a List's items do not.
            yield Damage(window.line, str(error))
            window.skip_to(_NEXT_DOCUMENT)


def _document(window: Window) -> Iterator[Piece]:
    if window.peek() == "[":
        yield from _items(window)
        return
    fields: dict[str, Any] = {}
    is_list = False
    offset = _past(window, 0, "{")
    try:
        while _char(window, offset) != "}":
            key, offset = _value(window, offset)
            offset = _past(window, offset, ":")
            if key == "items" and _char(window, offset) == "[":
                window.take(offset)
                is_list, offset = True, 0
                yield ListEdge(fields.get("apiVersion"), fields.get("kind"), is_end=False)
                yield from _items(window)
            else:
                value, offset = _value(window, offset)
                if key in ("apiVersion", "kind"):
                    fields[key] = value
            offset = _past_blanks(window, offset)
            if _char(window, offset) != "}":
                offset = _past(window, offset, ",")
    except DamagedRecordError:
        if is_list:
            yield ListEdge(fields.get("apiVersion"), fields.get("kind"), is_end=True)
        raise
    if window.peek(offset + 1) == "," and window.peek(_past_blanks(window, offset + 2)) == '"':
        # It lost an opening brace, so it ends early.
        raise DamagedRecordError(_INVALID)
    line, text = window.line, window.take(offset + 1)
    if is_list:
        yield ListEdge(fields.get("apiVersion"), fields.get("kind"), is_end=True)
    else:
        yield record_of(line, as_bytes(text))


def _items(window: Window) -> Iterator[Piece]:
    _, own_lines, indent = window.take(_past(window, 0, "[")).rpartition("\n")
    while _char(window, 0) != "]":
        try:
            yield _item(window)
        except DamagedRecordError as error:
            if str(error) == _CUT_SHORT:
                raise
            if not own_lines or len(indent) > _WIDEST_INDENT:
                raise DamagedRecordError(
                    f"{error}, and the rest of this List cannot be told from it"
                ) from None
            yield Damage(window.line, str(error))
            outdent = max(0, len(indent) - 1)
            window.skip_to(re.compile(rf"\n(?:{indent}(?=\{{)|[ \t]{{0,{outdent}}}(?=\]))"))
    window.take(1)


def _item(window: Window) -> Record | Damage:
    _, size = _value(window, 0)
    following = _past_blanks(window, size)
    if window.peek(following) == ",":
        following = _past_blanks(window, following + 1)
    # An item that lost an opening brace ends early, and would pass for a smaller one.
    if window.peek(following) in (('"', "}") if window.peek() == "{" else (":",)):
        raise DamagedRecordError(_INVALID)
    record = record_of(window.line, as_bytes(window.take(size)))
    window.take(following - size)
    return record


def _value(window: Window, offset: int) -> tuple[Any, int]:
    """The value at `offset`, and the offset of its end."""
    while True:
        try:
            value, end = _scan(window.text, window.at + offset)
            size = end - window.at
            # The rest of a number may be yet to come.
            complete = isinstance(value, dict | list | str) or len(window) - size > _LONGEST_TOKEN
            if complete or not _grow(window):
                return value, size
        except RecursionError:
            raise DamagedRecordError(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            if len(window.text) - error.pos > _LONGEST_TOKEN and not error.msg.startswith("Unterminated"):
                raise DamagedRecordError(_INVALID) from None
            if not _grow(window):
                raise DamagedRecordError(_CUT_SHORT) from None


def _grow(window: Window) -> bool:
    if len(window) > LARGEST_RECORD + _LONGEST_TOKEN:
        raise DamagedRecordError(TOO_LARGE)
    return window.fill()


def _past_blanks(window: Window, offset: int) -> int:
    while True:
        blanks = _BLANK.match(window.text, window.at + offset)
        offset = blanks.end() - window.at if blanks else offset
        if offset < len(window) or not _grow(window):
            return offset


def _past(window: Window, offset: int, mark: str) -> int:
    """Passes a punctuation mark that must come next, and the blanks around it."""
    offset = _past_blanks(window, offset)
    if _char(window, offset) != mark:
        raise DamagedRecordError(_INVALID)
    return _past_blanks(window, offset + 1)


def _char(window: Window, offset: int) -> str:
    if found := window.peek(offset):
        return found
    raise DamagedRecordError(_CUT_SHORT)

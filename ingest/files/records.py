"""Records: the pieces that a file of any format is cut into, each as JSON."""

import re
from datetime import datetime
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Raw, field

from history.journal.observations import ChangeType
from history.kubernetes.kinds import Kind
from history.kubernetes.objects import Kept

T = TypeVar("T")

# The largest request that an API server takes. A record can hold it twice, and indented.
LARGEST_OBJECT = 3 * 2**20
LARGEST_RECORD = 16 * 2**20
# Memory follows values, not bytes. This is one for every four bytes of the largest object that etcd holds.
MOST_VALUES = 400_000
DEEPEST_RECORD = 200
TOO_LARGE = "the record is larger than 16 MiB"
TOO_MUCH = "the record holds more than an API server can store"
TOO_DEEP = f"the record is nested more than {DEEPEST_RECORD} deep"

CHANGE_TYPES = get_args(ChangeType)
_WATCH_TYPES = (*CHANGE_TYPES, "BOOKMARK", "ERROR")

# A record with no more arrays than this, and few enough objects, cannot be too deep.
_FEW_ARRAYS = 25
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_NOT_MARKS = bytes(set(range(256)) - set(b'[{,"'))
_STRING = re.compile(b'"[^"]*"?')


class DamagedRecordError(ValueError):
    """The text never quotes the record, which may hold secrets."""


class TopFields(Kept):
    """The top-level fields that tell one sort of record from another."""

    kind: Any = ""
    api_version: Any = ""
    type: Any = ""
    object: Raw = Raw()
    observed_at: Raw = Raw()
    items: Raw = Raw()
    audit_id: Raw = field(default=Raw(), name="auditID")
    msg: Raw = Raw()
    ts: Raw = Raw()

    @property
    def is_log_line(self) -> bool:
        return bool(self.msg and self.ts)

    @property
    def is_watch_event(self) -> bool:
        return bool(self.object) and self.type in _WATCH_TYPES

    @property
    def is_known(self) -> bool:
        """Whether it is of a sort that gives observations, and so is no envelope."""
        return (
            self.is_watch_event or self.is_log_line or bool(self.audit_id or (self.kind and self.api_version))
        )


class Record(msgspec.Struct, gc=False):
    line: int
    text: bytes
    outline: TopFields
    # A log store gives its lines in any order, and may have lost some.
    enveloped: bool = False
    shipped_at: datetime | None = None


class WatchLine(msgspec.Struct, gc=False):
    """A watch event that was decoded as it was cut."""

    line: int
    type: ChangeType
    kind: Kind
    api_version: str
    # Not yet trimmed. Raw for a kind that has no form to be decoded as.
    object: Kept | Raw
    observed_at: datetime | None


class Damage(NamedTuple):
    line: int
    reason: str


class Noise(NamedTuple):
    """A line that was never meant as a record, such as one of a stack trace in a log."""

    line: int


class ListEdge(NamedTuple):
    """Comes before a List's items and after them, with what has been read so far of its own fields."""

    api_version: Any
    kind: Any
    is_end: bool


Piece = Record | WatchLine | Damage | Noise | ListEdge

_OUTLINE = msgspec.json.Decoder(TopFields)


def decode(decoder: "msgspec.json.Decoder[T]", text: bytes | Raw) -> T:
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        raise DamagedRecordError(f"a field is not valid: {error}") from None
    except msgspec.DecodeError:
        raise DamagedRecordError("the record is not valid JSON, or is cut short") from None
    except UnicodeDecodeError:
        raise DamagedRecordError("the record is not valid UTF-8") from None


def record_of(line: int, text: bytes) -> Record | Damage:
    if len(text) > LARGEST_RECORD and len(text.rstrip()) > LARGEST_RECORD:
        return Damage(line, TOO_LARGE)
    if too_many_values(text):
        return Damage(line, TOO_MUCH)
    if too_deep(text):
        return Damage(line, TOO_DEEP)
    try:
        return Record(line, text, decode(_OUTLINE, text))
    except DamagedRecordError as error:
        return Damage(line, str(error))


def too_many_values(text: bytes) -> bool:
    """Counts without building them: each follows a comma or an opening bracket."""
    if len(text) <= MOST_VALUES or sum(map(text.count, b"[{,")) <= MOST_VALUES:
        return False
    return len(_outside_strings(text, None, _NOT_MARKS)) > MOST_VALUES


def _outside_strings(text: bytes, table: bytes | None, dropped: bytes) -> bytes:
    structure = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(table, dropped)
    return _STRING.sub(b"", structure.replace(b'""', b""))


def too_deep(text: bytes) -> bool:
    """Counts brackets in three ways, each slower and more exact than the one before."""
    if not (_has_more(text, b"{", DEEPEST_RECORD - _FEW_ARRAYS) or _has_more(text, b"[", _FEW_ARRAYS)):
        return False
    brackets = text.translate(_STEPS, _NOT_STRUCTURE)
    if brackets.count(1) - brackets.count(b"\x01\xff") < DEEPEST_RECORD:
        return False
    steps = _outside_strings(text, _STEPS, _NOT_STRUCTURE)
    return max(accumulate(memoryview(steps).cast("b")), default=0) > DEEPEST_RECORD


def _has_more(text: bytes, mark: bytes, than: int) -> bool:
    """`replace` leaps from one to the next, where `count` looks at every byte."""
    return mark in text.replace(mark, b" ", than)

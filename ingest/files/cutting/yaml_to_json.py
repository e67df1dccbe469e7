"""Writes one YAML document as JSON, straight from the parser's events.

A loader would turn timestamps into dates and `no` into false, and has no limit on depth or on aliases.
"""

import re
from dataclasses import dataclass

import msgspec
import yaml

from ingest.files.records import (
    DEEPEST_RECORD,
    LARGEST_OBJECT,
    MOST_VALUES,
    TOO_DEEP,
    TOO_MUCH,
    DamagedRecordError,
)

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]+)?(?:e[-+][0-9]{1,2})?")
_WORDS = dict.fromkeys(("", "~", "null", "Null", "NULL"), b"null") | {"true": b"true", "false": b"false"}
_TRUTHS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)
# YAML's other spellings count only in the kept fields that are true or false. In a label, `no` is text.
_SPELLINGS = dict.fromkeys(
    ("active", "controller", "globalDefault", "suspend", "unschedulable"), (b"false", b"true")
) | {"status": (b'"False"', b'"True"')}
_quoted = msgspec.json.Encoder().encode


@dataclass(slots=True)
class _Collection:
    is_mapping: bool
    anchor: str | None
    start: int
    children: int = 0
    last_key: str = ""


def yaml_to_json(text: bytes) -> bytes:
    writer = _Writer()
    try:
        for event in yaml.parse(text, yaml.CBaseLoader):
            writer.write(event)
    except (yaml.YAMLError, UnicodeError) as error:
        # The parser's own message can quote the text. It looks ahead, so it may meet its own limit first.
        too_deep = "nesting depth" in str(getattr(error, "problem", ""))
        raise DamagedRecordError(TOO_DEEP if too_deep else "the record is not valid YAML") from None
    return bytes(writer.json)


class _Writer:
    def __init__(self) -> None:
        self.json = bytearray()
        self._open: list[_Collection] = []
        self._anchored: dict[str | None, slice] = {}
        self._values = self._aliased_bytes = 0

    def write(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.ScalarEvent):
            is_key, start = self._separate(), len(self.json)
            if is_key:
                self._open[-1].last_key = event.value
            self.json += _scalar(event, is_key, self._open[-1].last_key if self._open else "")
            if event.anchor:
                self._anchored[event.anchor] = slice(start, len(self.json))
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) == DEEPEST_RECORD:
                raise DamagedRecordError(TOO_DEEP)
            self._separate()
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            self._open.append(_Collection(is_mapping, event.anchor, len(self.json)))
            self.json += b"{" if is_mapping else b"["
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = self._open.pop()
            self.json += b"}" if ended.is_mapping else b"]"
            if ended.anchor:
                self._anchored[ended.anchor] = slice(ended.start, len(self.json))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchored:
                raise DamagedRecordError("a YAML alias points outside its record")
            self._separate()
            aliased = self._anchored[event.anchor]
            self._aliased_bytes += aliased.stop - aliased.start
            if self._aliased_bytes > LARGEST_OBJECT:
                raise DamagedRecordError(TOO_MUCH)
            self.json += self.json[aliased]

    def _separate(self) -> bool:
        """Writes what goes before the next node, and says whether that is a key."""
        if not self._open:
            return False
        parent = self._open[-1]
        is_value = parent.is_mapping and parent.children % 2
        if parent.children:
            self.json += b":" if is_value else b","
        parent.children += 1
        self._values += not is_value
        if self._values > MOST_VALUES:
            raise DamagedRecordError(TOO_MUCH)
        return parent.is_mapping and not is_value


def _scalar(event: yaml.ScalarEvent, is_key: bool, key: str) -> bytes:
    text, is_plain = event.value, event.implicit[0]
    if is_plain and is_key and text == "<<":
        raise DamagedRecordError("YAML merge keys are not supported")
    if is_key or not is_plain:
        return _quoted(text)
    if key in _SPELLINGS and text.lower() in _TRUTHS:
        return _SPELLINGS[key][_TRUTHS[text.lower()]]
    return _WORDS.get(text) or (text.encode() if _NUMBER.fullmatch(text) else _quoted(text))

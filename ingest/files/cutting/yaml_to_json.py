"""Writes one YAML document as JSON, straight from the parser's events.

A loader would turn timestamps into dates and `no` into false, and has no limit on depth or on aliases.
"""

import re
from dataclasses import dataclass

import msgspec
import yaml

from ingest.files.records import DEEPEST_RECORD, LARGEST_RECORD, TOO_DEEP, TOO_LARGE, DamagedRecordError

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]+)?(?:e[-+][0-9]{1,2})?")
_WORDS = {"": b"null", "~": b"null", "null": b"null", "true": b"true", "false": b"false"}
_quoted = msgspec.json.Encoder().encode


@dataclass(slots=True)
class _Collection:
    is_mapping: bool
    anchor: str | None
    start: int
    children: int = 0


def yaml_to_json(text: bytes) -> bytes:
    writer = _Writer()
    try:
        for event in yaml.parse(text, _PARSER):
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

    def write(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.ScalarEvent):
            is_key, start = self._separate(), len(self.json)
            self.json += _scalar(event, is_key)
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
            self.json += self.json[self._anchored[event.anchor]]
            if len(self.json) > LARGEST_RECORD:
                raise DamagedRecordError(TOO_LARGE)

    def _separate(self) -> bool:
        """Writes what goes before the next node, and says whether that is a key."""
        if not self._open:
            return False
        parent = self._open[-1]
        is_value = parent.is_mapping and parent.children % 2
        if parent.children:
            self.json += b":" if is_value else b","
        parent.children += 1
        return parent.is_mapping and not is_value


def _scalar(event: yaml.ScalarEvent, is_key: bool) -> bytes:
    text, is_plain = event.value, event.implicit[0]
    if is_plain and is_key and text == "<<":
        raise DamagedRecordError("YAML merge keys are not supported")
    if is_key or not is_plain:
        return _quoted(text)
    return _WORDS.get(text) or (text.encode() if _NUMBER.fullmatch(text) else _quoted(text))

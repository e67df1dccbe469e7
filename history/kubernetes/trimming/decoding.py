"""Decodes an object's JSON into our types, forgiving what can be forgiven."""

import json
import math
import re
from collections.abc import Hashable
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from history.times import plausible

T = TypeVar("T")

# Far deeper than any real object, and shallow enough for every later step to recurse through.
_DEEPEST = 64
_SURROGATE = re.compile("[\ud800-\udfff]")


class MalformedObjectError(ValueError):
    """The text names the field at fault and never quotes the object, which may hold secrets."""


@cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)


def decode(raw: bytes | Raw, shape: type[T]) -> T:
    decoder: msgspec.json.Decoder[T] = _decoder(cast("Hashable", shape))
    try:
        return decoder.decode(raw)
    except (ValueError, RecursionError):
        # Go writes null for some empty lists and maps, and an edited file can hold broken text. Both are
        # rare, so they take the slow way.
        return convert(_parse_leniently(raw), shape)


def convert(value: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(cleaned(value), shape)
    except msgspec.ValidationError as error:
        raise MalformedObjectError(str(error)) from None


def cleaned(value: Any) -> Any:
    """Without nulls, and without text that UTF-8 cannot hold. It may be `value` itself."""
    try:
        text = msgspec.json.encode(value)
    except (TypeError, UnicodeEncodeError, RecursionError):
        return _cleaned(value)
    # Nearly all values are clean, and searching their text is quicker than walking them.
    is_clean = b"null" not in text and text.count(b"{") + text.count(b"[") <= _DEEPEST
    return value if is_clean else _cleaned(value)


def _cleaned(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise MalformedObjectError("it is nested too deeply")
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", value)
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_cleaned(item, depth + 1) for item in value if item is not None]
    return value


def _parse_leniently(raw: bytes | Raw) -> Any:
    try:
        return json.loads(bytes(raw).decode(errors="replace"), parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise MalformedObjectError(f"not valid JSON: {error}") from None


def _finite(text: str) -> float | None:
    """The journal could not read back a number that JSON cannot write."""
    number = float(text)
    return number if math.isfinite(number) else None


def in_utc(value: T) -> T:
    """The value with all its times in UTC. Structs are changed in place."""
    if isinstance(value, datetime):
        return cast("T", value.astimezone(UTC) if plausible(value) else value)
    if isinstance(value, Struct):
        for name in value.__struct_fields__:
            setattr(value, name, in_utc(getattr(value, name)))
    return cast("T", [in_utc(each) for each in value]) if isinstance(value, list) else value

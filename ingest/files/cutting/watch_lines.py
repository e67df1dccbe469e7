"""Decodes the usual line of a watch file in one pass, where any other record takes two."""

import re
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from history.kubernetes.kinds import KINDS, Kind, by_group_and_name, group_of
from history.kubernetes.objects import Instant, Kept
from history.kubernetes.trimming.forms import form_of
from ingest.files.records import CHANGE_TYPES, WatchLine, too_deep

# An API server writes these two fields of an object first.
_START = re.compile(
    rb'\{(?:"[a-zA-Z]++": ?"[^"\\]*+", ?)*+"object": ?'
    rb'(\{(?:"(?:apiVersion|kind)": ?"[\w./-]{1,300}+", ?){2})'
)
_KINDS = by_group_and_name(KINDS)


def watch_line(line: int, text: bytes) -> WatchLine | None:
    """None unless the line is a sound change of a known kind, with no other field."""
    start = _START.match(text)
    found = start and _reading_for(start[1])
    if not found or too_deep(text):
        return None
    kind, api_version, decoder = found
    try:
        event = decoder.decode(text)
    except ValueError:
        return None
    if event.type not in CHANGE_TYPES:
        return None
    return WatchLine(line, event.type, kind, api_version, event.object, event.observed_at or None)


@lru_cache(maxsize=256)
def _reading_for(start: bytes) -> "tuple[Kind, str, msgspec.json.Decoder[Any]] | None":
    head = msgspec.json.decode(start.rstrip(b", ") + b"}")
    api_version = head.get("apiVersion", "")
    kind = _KINDS.get((group_of(api_version), head.get("kind")))
    return (kind, api_version, _decoder(form_of(kind) or Raw)) if kind and api_version else None


@cache
def _decoder(form: type) -> "msgspec.json.Decoder[Any]":
    # `type` is no Literal. That would give the very object that is an Observation's default, MODIFIED, and
    # the journal's entry would then leave the field out.
    fields: Any = ("type", str), ("object", form), ("observed_at", Instant | UnsetType, UNSET)
    return msgspec.json.Decoder(msgspec.defstruct("Event", fields, bases=(Kept,), forbid_unknown_fields=True))

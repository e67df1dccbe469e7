"""Imports files."""

import lzma
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Raw

from history.objects import Instant, Kept
from history.observations import ChangeType, Event, Observation, Span
from history.trimming import Rules, Trimmer
from ingest.unchanged import UnchangedFilter
from store.database import Database
from store.recorder import record

_BATCH = 10_000


class _Line(Kept):
    type: ChangeType
    object: Raw
    observed_at: Instant


class _Head(Kept):
    kind: str
    api_version: str


def _observations(path: Path, trimmer: Trimmer) -> Iterator[Observation]:
    unchanged, kinds, times = UnchangedFilter(), set(), []
    decode_line, decode_head = msgspec.json.Decoder(_Line).decode, msgspec.json.Decoder(_Head).decode
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        for text in lines:
            line = decode_line(text)
            head = decode_head(line.object)
            kind = trimmer.kind_of(head.api_version, head.kind)
            seen = kind and trimmer.trim(kind, head.api_version, line.object)
            if not kind or not seen:
                continue
            kinds.add(kind.name)
            times = [min([*times, line.observed_at]), max([*times, line.observed_at])]
            if isinstance(seen, Event):
                expired = line.type == "DELETED"
                yield Observation(
                    "list" if expired else "watch", line.observed_at, seen, "ADDED" if expired else line.type
                )
            elif not unchanged.repeats(seen, deleted=line.type == "DELETED"):
                yield Observation("watch", line.observed_at, seen, line.type)
    if times:
        yield Observation("watch", times[1], Span(sorted(kinds), *times))


def import_file(database: Database, cluster: str, path: Path, rules: Rules) -> None:
    batch = []
    for observation in _observations(path, Trimmer(rules)):
        batch.append(observation)
        if len(batch) == _BATCH:
            record(database, cluster, batch)
            batch = []
    record(database, cluster, batch)

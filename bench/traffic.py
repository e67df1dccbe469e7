"""Multiplies the busy recording: each copy has new UIDs, names and versions, and a later time."""

import json
import lzma
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_RECORDING = Path(__file__).parent.parent / "tests/recordings/busy-0.19/watch.jsonl.xz"
_PER_COPY = ("Workload", "Job", "Pod", "Event")
_UID = re.compile(rb"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_GENERATION = re.compile(rb'("(?:generation|observedGeneration)":)(\d+)')
# Stands for the copy's number.
_MARK = b"@@@@"

# With this spacing, 100,000 Workloads take 90 days.
SPACING = timedelta(hours=5)
START = datetime(2026, 1, 1, tzinfo=UTC)
# Further copies start over, so that no time lies in the future.
_DATED_COPIES = 1500


class Change(NamedTuple):
    kind: str
    type: str
    # As the API server would send it.
    object: bytes


class Traffic:
    """The queues and nodes are shared by all copies. Whatever a copy leaves alive is deleted at its end."""

    def __init__(self) -> None:
        events = [json.loads(line) for line in lzma.decompress(_RECORDING.read_bytes()).splitlines()]
        events += _closing_deletions(events)
        objects = [event["object"] for event in events]
        own = {each["metadata"]["uid"].encode() for each in objects if each["kind"] in _PER_COPY}
        stems = {each["metadata"]["name"].partition("-")[0] for each in objects if each["kind"] == "Job"}
        text = b"".join(map(_line, events))
        text = _UID.sub(lambda uid: uid[0][:-4] + _MARK if uid[0] in own else uid[0], text)
        text = re.sub(rb"\b(%s)-(?=\d)" % "|".join(stems).encode(), rb"\1-" + _MARK, text)
        self._template = re.sub(
            rb'"resourceVersion":"(\d+)"',
            lambda found: b'"resourceVersion":"1%s%07d"' % (_MARK, int(found[1])),
            text,
        )
        # The recording lies within one hour.
        self._hour = events[0]["observedAt"][:14].encode()
        self._shapes = [(each["object"]["kind"], each["type"]) for each in events]
        self.changes = len(events)
        self.workloads = len({each["metadata"]["uid"] for each in objects if each["kind"] == "Workload"})

    def copies_for(self, workloads: int) -> int:
        return -(-workloads // self.workloads)

    def lines(self, copy: int) -> bytes:
        """One copy, as a file to import."""
        return self.numbered(self._template, copy)

    def numbered(self, template: bytes, copy: int) -> bytes:
        hour = (START + copy % _DATED_COPIES * SPACING).strftime("%Y-%m-%dT%H:").encode()
        return template.replace(_MARK, b"%04d" % copy).replace(self._hour, hour)

    def watched(self, copy: int) -> Iterator[Change]:
        return self._changes(self.lines(copy))

    def templates(self) -> Iterator[Change]:
        """Their objects are still to be `numbered`."""
        return self._changes(self._template)

    def _changes(self, lines: bytes) -> Iterator[Change]:
        for (kind, type_), line in zip(self._shapes, lines.splitlines(), strict=True):
            yield Change(kind, type_, line[line.index(b'"object":') + len('"object":') : -1])

    def write(self, path: Path, copies: range) -> Path:
        with path.open("wb") as file:
            file.writelines(map(self.lines, copies))
        return path


def _line(event: dict[str, Any]) -> bytes:
    line = json.dumps(event, separators=(",", ":")).encode() + b"\n"
    if event["object"]["kind"] in _PER_COPY:
        return line
    # A generation that started over with each copy would show a restore of etcd.
    return _GENERATION.sub(lambda found: b"%s1%s%03d" % (found[1], _MARK, int(found[2])), line)


def _closing_deletions(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    last = {event["object"]["metadata"]["uid"]: event for event in events}
    version = str(max(int(event["object"]["metadata"]["resourceVersion"]) for event in events) + 1)
    return [
        {
            "observedAt": events[-1]["observedAt"],
            "type": "DELETED",
            "object": event["object"]
            | {"metadata": event["object"]["metadata"] | {"resourceVersion": version}},
        }
        for event in last.values()
        if event["type"] != "DELETED" and event["object"]["kind"] in ("Workload", "Job", "Pod")
    ]


@cache
def traffic() -> Traffic:
    return Traffic()

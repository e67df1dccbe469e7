"""Cuts a container's log into records. Whatever is not one is noise, not damage."""

import codecs
import re
from collections.abc import Iterator

import msgspec

from ingest.files.buffer import ReadBuffer
from ingest.files.records import Damage, Noise, Piece, Record, record_of

# What `kubectl logs --prefix --timestamps`, stern, klog, logcli or the container runtime put first.
_PREFIX = rb' *+(?:[^\s{]{1,1000}+[ \t]++){0,5}?(?:\{(?:\w++="[^"]*+"(?:, )?)*+\} ++)?'
_JSON = re.compile(_PREFIX + rb'(?=\{\s*")')
# zap's console form: time, level, logger and caller, the message, then the other fields as JSON.
_LEVEL = rb"(?i:debug|info|warn|error|d?panic|fatal|level\(-[0-9]+\))"
_CONSOLE = re.compile(_PREFIX + rb"([0-9][-+:.0-9TZe]{9,40})[ \t]++" + _LEVEL + rb"([ \t])")
# Tabs that a terminal or a web page made into spaces, of which there may be just one.
_SPACED_ORIGIN = re.compile(rb" *+(?:(?:\S++ ++)?\S+\.go:[0-9]++ ++|events ++|\S++  ++)?")
# From stern, `grep --color` or zap's coloured levels.
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,40}[mK]")


def log_records(buffer: ReadBuffer) -> Iterator[Piece]:
    for number, line in buffer.lines():
        if line.strip():
            yield log_record(number, line)


def log_record(number: int, line: bytes) -> Record | Damage | Noise:
    line = line.removeprefix(codecs.BOM_UTF8)
    if b"\x1b" in line:
        line = _COLOUR.sub(b"", line)
    if not line.startswith(b"{"):
        # As a web page gives runs of spaces.
        line = line.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if console := _CONSOLE.match(line):
        split = _tabbed if console[2] == b"\t" else _spaced
        message, fields = split(line[console.end() :].rstrip())
        own = msgspec.json.encode({"ts": console[1].decode(), "msg": message.decode(errors="replace")})
        return record_of(number, own[:-1] + b',"' + fields if fields else own)
    prefix = _JSON.match(line)
    return record_of(number, line[prefix.end() :]) if prefix else Noise(number)


def _tabbed(rest: bytes) -> tuple[bytes, bytes]:
    words, _, fields = rest.partition(b'\t{"')
    return words.rpartition(b"\t")[2], fields


def _spaced(rest: bytes) -> tuple[bytes, bytes]:
    words, _, fields = rest.partition(b'  {"' if b'  {"' in rest else b' {"')
    return _SPACED_ORIGIN.sub(b"", words.rstrip(), count=1), fields

"""Cuts a container's log into records. Whatever is not one is noise, not damage."""

import codecs
import re
from collections.abc import Iterator

import msgspec

from ingest.files.records import Damage, Noise, Piece, Record, record_of
from ingest.files.window import Window

# The words that `kubectl logs --prefix --timestamps`, stern or the container runtime put first.
_PREFIX = rb" *(?:[^\s{]{1,1000} ){0,5}"
_JSON = re.compile(_PREFIX + rb'(?=\{")')
# zap's console form: time, level, logger and caller, the message, then the other fields as JSON.
_CONSOLE = re.compile(_PREFIX + rb"([0-9][-+:.0-9TZe]{9,40})\t(?:[A-Za-z]{4,6}|(?i:level)\(-[0-9]+\))\t")


def log_records(window: Window) -> Iterator[Piece]:
    for number, line in window.lines():
        if line.strip():
            yield log_record(number, line)


def log_record(number: int, line: bytes) -> Record | Damage | Noise:
    line = line.removeprefix(codecs.BOM_UTF8)
    if prefix := _JSON.match(line):
        return record_of(number, line[prefix.end() :])
    if not (console := _CONSOLE.match(line)):
        return Noise(number)
    words, has_fields, fields = line[console.end() :].rstrip().partition(b'\t{"')
    message = words.rpartition(b"\t")[2].decode(errors="replace")
    own = msgspec.json.encode({"ts": console[1].decode(), "msg": message})
    return record_of(number, own[:-1] + b',"' + fields if has_fields else own)

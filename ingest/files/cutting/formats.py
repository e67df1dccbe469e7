"""Tells a file's format from its first lines, and refuses those that cannot be used."""

import re
from collections.abc import Iterator
from typing import Literal

from ingest.files.buffer import ReadBuffer, as_bytes
from ingest.files.cutting.json_records import json_records
from ingest.files.cutting.lists import with_kinds
from ingest.files.cutting.log_records import log_record, log_records
from ingest.files.cutting.unwrapping import is_envelope, unwrapped
from ingest.files.cutting.yaml_records import yaml_records
from ingest.files.decoding import RefusedFileError
from ingest.files.records import Piece, Record

Format = Literal["json", "yaml", "log", "export", "empty"]

ADVICE = (
    "Import the output of `kubectl get workloads,jobs,pods,events,clusterqueues,localqueues -A -o json`, "
    "of `kubectl logs -n kueue-system deploy/kueue-controller-manager`, or an audit log."
)

# A file can begin with warnings, a stack trace or the end of a line that was cut.
_PATIENCE = 2**20
_LONGEST_LINE = 2**16
_EXPORT = re.compile(r'\s*\{\s*"kueueHistoryExport"\s*:\s*([0-9]+)')
_CR_ALONE = re.compile(r"[^\0\r\n]++\r[^\0\n]++")
_JSON = re.compile(r'\{\s*(?:["}]|$)|\[\s*(?:[\[\]{]|$)')
_YAML = re.compile(r"---(?:\s|$)|(?:- |  )?(?:apiVersion|kind|items|insertId):(?:\s|$)")
_AS_JSON = "Run `kubectl get` with `-o json`, as in `kubectl get workloads,jobs,pods,events -A -o json`."
# Only logs are refused for this. JSON and YAML are read all the same.
_OLD_LINE_ENDS = r"has lines that end in CR alone. Use `tr '\r' '\n' < FILE | kueue-history import -`."
_ARCHIVES = {
    r"^PK\x03\x04": "is a zip archive. Unpack it with `unzip`, and import the files in it.",
    r"(?s)^.{257}ustar": "is a tar archive. Unpack it with `tar -xf`, and import the files in it.",
    r"^\x28\xb5\x2f\xfd": "is compressed with zstd. Use `zstd -dc FILE | kueue-history import -`.",
}
_TEXTS = {
    r"(?m)^(?:NAMESPACE|NAME|LAST SEEN|EVENT)(?:\s|$)": f"is a table from kubectl. {_AS_JSON}",
    r"(?m)^Name:  ": f"is the output of `kubectl describe`. {_AS_JSON}",
}


def format_of(buffer: ReadBuffer) -> Format:
    """Leaves the buffer where it was."""
    _refuse_any(_ARCHIVES, buffer.peek(0, buffer.line_size(limit=_LONGEST_LINE)))
    offset, blank = 0, True
    while offset < _PATIENCE and (size := buffer.line_size(offset, _LONGEST_LINE)):
        line = buffer.peek(offset, size)
        found = _format_of_line(line.lstrip() if blank else line)
        if found in (None, "log") and not offset and _CR_ALONE.fullmatch(line):
            raise RefusedFileError(_OLD_LINE_ENDS)
        if found:
            return found
        offset, blank = offset + size, blank and line.isspace()
    if blank and not buffer.peek(offset):
        return "empty"
    _refuse_any(_TEXTS, buffer.peek(0, offset))
    raise RefusedFileError(f"is not JSON, YAML or a log that is known. {ADVICE}")


def pieces(buffer: ReadBuffer, file_format: str) -> Iterator[Piece]:
    """Each record with its kind, and out of its envelopes."""
    cut = {"json": json_records, "yaml": yaml_records, "log": log_records}[file_format]
    return unwrapped(with_kinds(cut(buffer)))


def _format_of_line(line: str) -> Format | None:
    if export := _EXPORT.match(line):
        if export[1] != "1":
            raise RefusedFileError("is an export from a newer release. Upgrade kueue-history.")
        return "export"
    is_json = _JSON.match(line)
    record = log_record(1, as_bytes(line))
    if isinstance(record, Record) and (record.outline.is_log_line or (not is_json and _is_logged(record))):
        return "log"
    if is_json:
        return "log" if line.startswith('{"level":') and '"ts":' in line else "json"
    return "yaml" if _YAML.match(line) else None


def _is_logged(record: Record) -> bool:
    return bool(record.outline.audit_id) or record.outline.kind == "Event" or is_envelope(record)


def _refuse_any(refusals: dict[str, str], start: str) -> None:
    for pattern, refusal in refusals.items():
        if re.search(pattern, start):
            raise RefusedFileError(refusal)

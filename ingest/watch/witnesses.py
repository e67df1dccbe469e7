"""Finds out whether etcd was restored, by asking the cluster about changes that it once reported.

A restore takes back the newest changes, so the newest few that were recorded are its witnesses.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from history.journal.observations import fingerprint
from history.kubernetes.kinds import KUEUE_GROUP
from history.kubernetes.objects import Kept
from ingest.kubernetes.client import ApiError, ListPage, Query
from ingest.kubernetes.discovery import Resource
from ingest.watch.source import KindSource
from store.recording.streams import Witness

WITNESSES = 8


class _ManagedFields(Kept):
    time: str | None = None
    subresource: str = ""


class _Metadata(Kept):
    name: str
    uid: str
    resource_version: str
    namespace: str = ""
    generation: int = 0
    managed_fields: list[_ManagedFields] | None = None


class _Object(Kept):
    metadata: _Metadata
    spec: Any = None


_decode_object = msgspec.json.Decoder(_Object).decode


def witness_of(raw: Raw, *, deleted: bool = False) -> Witness | None:
    try:
        seen = _decode_object(raw)
        version = int(seen.metadata.resource_version)
    except (ValueError, RecursionError):
        return None
    metadata, writers = seen.metadata, seen.metadata.managed_fields or []
    return Witness(
        metadata.namespace,
        metadata.name,
        metadata.uid,
        version,
        deleted,
        metadata.generation,
        max((each.time or "" for each in writers), default=""),
        max((each.time or "" for each in writers if not each.subresource), default=""),
        fingerprint(msgspec.json.encode(seen.spec, order="sorted")),
    )


def with_witness(witnesses: Sequence[Witness], new: Witness) -> list[Witness]:
    """The newest few, newest first, and one for each object."""
    by_uid = {each.uid: each for each in sorted([*witnesses, new], key=lambda each: each.version)}
    return sorted(by_uid.values(), key=lambda each: -each.version)[:WITNESSES]


def is_contradicted(witness: Witness, later: Witness, *, counts_edits: bool) -> bool:
    """Whether the object cannot have come to be as it was found at a revision past the witness's.

    With `counts_edits`, its generation rises with every change of its spec.
    """
    if witness.deleted or later.version < witness.version or later.generation < witness.generation:
        return True
    if later.version == witness.version:
        return (later.generation, later.written_at) != (witness.generation, witness.written_at)
    # A new default changes a spec too, but has no writer.
    edited = later.spec != witness.spec and later.edited_at != witness.edited_at
    return counts_edits and edited and later.generation == witness.generation


async def was_restored(source: KindSource, resource: Resource, witnesses: Sequence[Witness]) -> bool:
    """Only proof counts: an answer that is old, or lacks the object, is none."""
    for witness in witnesses:
        try:
            restored = await _testimony(source, resource, witness)
        except ApiError as error:
            if error.code not in (400, 403, 422):
                raise
            return False
        if restored is not None:
            return restored
    return False


async def _testimony(source: KindSource, resource: Resource, witness: Witness) -> bool | None:
    """Whether etcd was restored, or None if this witness cannot tell."""
    counts_edits, is_future = source.kind.group == KUEUE_GROUP, False
    exactly: Query = {"resourceVersion": witness.version, "resourceVersionMatch": "Exact"}
    try:
        revision, found = await _look_up(source, resource, witness, exactly)
        if revision == witness.version:
            if found is None:
                return not witness.deleted
            return is_contradicted(witness, found, counts_edits=counts_edits)
    except ApiError as error:
        is_future = any(sign in str(error).lower() for sign in ("too large resource", "future revision"))
        if error.code != 410 and not is_future:
            raise
    revision, found = await _look_up(source, resource, witness, {})
    if revision < witness.version:
        return is_future or None
    if found and is_contradicted(witness, found, counts_edits=counts_edits):
        return True
    return False if found and found.version == witness.version else None


async def _look_up(
    source: KindSource, resource: Resource, witness: Witness, when: Query
) -> tuple[int, Witness | None]:
    """The revision that the answer is of, and the object if it existed then."""
    query = {"fieldSelector": f"metadata.name={witness.name}", **when}
    page = await source.api.get(
        resource.path(witness.namespace), ListPage, query, source.pace.request_seconds
    )
    named = (witness_of(raw) for raw in page.items or [])
    revision = page.metadata.resource_version
    return (
        int(revision) if revision.isdecimal() else 0,
        next((each for each in named if each and each.uid == witness.uid), None),
    )

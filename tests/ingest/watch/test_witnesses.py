"""What counts as proof that etcd was restored."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from ingest.kubernetes.discovery import Resource
from ingest.watch.witnesses import is_contradicted, was_restored, with_witness
from store.recording.streams import Witness
from tests.support.watching import BRISK

SEEN = Witness("", "main", "uid", 20, False, 2, "12:00", "11:00", 1)


@pytest.mark.parametrize(
    ("later", "contradicts"),
    [
        ({}, False),
        ({"spec": 2}, False),
        ({"version": 30, "written_at": "13:00", "spec": 2}, False),
        ({"version": 30, "generation": 3, "edited_at": "13:00", "spec": 2}, False),
        ({"version": 10}, True),
        ({"written_at": "13:00"}, True),
        ({"version": 30, "generation": 1}, True),
        ({"version": 30, "edited_at": "13:00", "spec": 2}, True),
    ],
)
def test_only_a_state_that_cannot_follow_contradicts_a_witness(later, contradicts):
    assert is_contradicted(SEEN, SEEN._replace(**later), counts_edits=True) == contradicts


def test_the_newest_change_of_each_of_the_newest_objects_is_kept():
    kept = []
    for version in [*range(30), 15]:
        kept = with_witness(kept, SEEN._replace(uid=str(version % 10), version=version))
    assert [each.version for each in kept] == list(range(29, 21, -1))


def test_a_stale_answer_is_no_proof():
    """A cache in front of the server, which ignores the revision that is asked for."""
    old = {"metadata": {"name": "main", "uid": "uid", "resourceVersion": "10", "generation": 1}}

    async def get(path, shape, query, seconds):
        page = {"metadata": {"resourceVersion": "15"}, "items": [old]}
        return msgspec.json.decode(msgspec.json.encode(page), type=shape)

    source = SimpleNamespace(api=SimpleNamespace(get=get), kind=SimpleNamespace(group=""), pace=BRISK)
    assert not asyncio.run(was_restored(source, Resource("v1", "nodes", namespaced=False), [SEEN]))

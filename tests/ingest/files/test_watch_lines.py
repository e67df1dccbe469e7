"""A watch event that is decoded in one pass must give what it would in two."""

import io

import pytest

from history.kubernetes.rules import Rules
from ingest.files.cutting import json_records
from ingest.files.records import TOO_DEEP, Damage, Record, WatchLine
from store.journal.codec import to_json
from tests.support.files import interpret, pieces_of
from tests.support.histories import STORIES, watch_lines

POD = b'{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","uid":"a"}%s}'


def only_piece(around=b'{"type":"ADDED","object":%s}\n', more=b""):
    [piece] = pieces_of(io.BytesIO(around % (POD % more)))
    return piece


@pytest.mark.parametrize("rules", [Rules(), Rules(exclude_namespaces=("team-*",), drop_labels=("*name",))])
def test_a_recording_gives_the_same_entries_either_way(rules, monkeypatch):
    data = b"".join(list(watch_lines(STORIES[1]))[:1000])
    assert sum(isinstance(each, WatchLine) for each in pieces_of(io.BytesIO(data))) > 900
    quickly = interpret(data, rules)
    monkeypatch.setattr(json_records, "watch_line", lambda line, text: None)
    slowly = interpret(data, rules)
    assert list(map(to_json, quickly.observations)) == list(map(to_json, slowly.observations))
    assert quickly.spans == slowly.spans


@pytest.mark.parametrize(
    "odd",
    [
        {"around": b'{"type":"BOOKMARK","object":%s}\n'},
        {"around": b'{"observedAt":"noon","type":"ADDED","object":%s}\n'},
        {"around": b'{"type":"ADDED","object":%s,"observedAt":null}\n'},
        {"around": b'{"type":"ADDED","object":%s,"items":1}\n'},
        {"more": b',"spec":{"containers":null}'},
        {"more": b',"spec":{"nodeName":"\xff"}'},
    ],
)
def test_an_odd_line_is_left_to_the_long_way(odd):
    assert isinstance(only_piece(), WatchLine)
    assert isinstance(only_piece(**odd), Record)


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_the_limit_of_depth_holds_in_a_field_that_is_not_kept(opening, closing):
    def nested(depth):
        return only_piece(more=b',"x":' + opening * (depth - 2) + b"1" + closing * (depth - 2))

    assert isinstance(nested(200), WatchLine)
    assert nested(201) == Damage(1, TOO_DEEP)

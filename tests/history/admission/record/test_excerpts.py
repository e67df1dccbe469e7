"""A sweep of a few entries of each life gives what one of all its entries does."""

import json
import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from history.admission.record.excerpts import Excerpts
from history.admission.record.sweep import Sweep
from history.journal.observations import Absence, Observation
from history.kubernetes.objects import Config, ref_to
from history.lifecycle.life import Life
from history.lifecycle.revisions import revisions_of
from store.journal.codec import parse, to_json
from tests.support.histories import watch_lines
from tests.support.model import observations_in


@pytest.fixture(scope="module")
def busy():
    lines = map(json.loads, watch_lines("busy-0.19")[:5000])
    kinds = ("Workload", "ClusterQueue", "LocalQueue")
    seen = observations_in(line for line in lines if line["object"]["kind"] in kinds)
    queues = [each for each in seen if isinstance(each[0].object, Config)]
    return [row for each in queues for row in revisions_of(Life(each))], [e for e in seen if e not in queues]


def spoiled(observations, draw):
    """As a record with gaps, lists, restarted watches and wrong clocks would have them."""
    kept = []
    for each in observations:
        match draw.randrange(40):
            case 0 | 1 | 2 | 3:
                continue
            case 4 | 5 | 6 | 7:
                kept.append(replace(each, source=draw.choice(["list", "dump"])))
            case 8 | 9:
                kept.append(replace(each, type="ADDED"))
            case 10 if draw.random() < 0.2:
                kept.append(replace(each, observed_at=each.observed_at - timedelta(seconds=9)))
            case 11 if draw.random() < 0.2:
                kept.append(Observation("list", each.observed_at, Absence(ref_to(each.object))))
            case _:
                kept.append(each)
    return draw.sample(kept, len(kept))


def outline(snapshot):
    states = {uid: info.state for uid, info in snapshot.workloads.items()}
    return states, {name: line.sticky for name, line in snapshot.lines.items() if line.sticky}


@pytest.mark.parametrize("spoil", [False, True])
def test_excerpts_give_the_same_snapshots(busy, spoil):
    draw, (revisions, workloads) = random.Random(1), busy
    workloads = [spoiled(each, draw) if spoil else each for each in workloads]
    whole, excerpts = (
        Sweep(revisions, map(Life, workloads)),
        [Excerpts(list(map(to_json, e))) for e in workloads],
    )
    read = sticky = 0
    for since in draw.sample(whole.moments(), 16):
        until = since + timedelta(seconds=draw.choice([0, 3]))
        entries = [each.around(since, until) for each in excerpts]
        ours, theirs = Sweep(revisions, (Life(list(map(parse, each))) for each in entries)), whole.restarted()
        for moment in (since, until):
            expected = outline(theirs.advance(moment))
            assert outline(ours.advance(moment)) == expected
        read, sticky = read + sum(map(len, entries)), sticky + len(expected[1])
    assert sticky
    assert read < 16 * sum(map(len, workloads)) / 2

"""Folding in order, from cut to cut, equals folding from the start."""

import random
from contextlib import suppress

import msgspec
import pytest

from history.journal.observations import subject_of
from history.journal.spans import Spans
from history.kubernetes.events import Event
from history.lifecycle.cuts import Cut, LateEvidenceError
from history.lifecycle.life import Life
from history.lifecycle.sightings import mentioned_by
from history.lifecycle.workload.fold import Carry, Surroundings, WorkloadCut, fold
from history.lifecycle.workload.intervals.bindings import QueueBinding
from tests.support.builders import Scene, moment
from tests.support.churn import Churn
from tests.support.lives import life_of, observed

BINDINGS = [QueueBinding(moment(0), "main", "main"), QueueBinding(moment(0), "other", "second")]


@pytest.fixture(autouse=True)
def cut_early(monkeypatch):
    monkeypatch.setattr("history.lifecycle.workload.fold.LONG_WORKLOAD", 24)


def as_stored(cut):
    return cut and WorkloadCut(*msgspec.json.decode(msgspec.json.encode(cut), type=tuple[Cut, Carry]))


def by_value(rows):
    return rows._replace(evictions=list(map(msgspec.structs.asdict, rows.evictions)))


def names(observation, workload):
    mentioned = isinstance(observation.object, Event) and mentioned_by(observation.object)
    return bool(mentioned) and mentioned.uid == workload.uid


def fold_as_it_arrives(churn, sizes):
    """After each batch: the rows that were carried on, those from the start, and whether it resumed."""
    every = [observed(line) for line in churn.scene.lines()]
    own = [each for each in every if subject_of(each).uid == churn.workload.uid]
    mentions = [each for each in every if names(each, churn.workload)]
    rows = cut = None
    count = 1
    while count < len(own):
        count += next(sizes)
        now = own[:count][-1].observed_at
        seen = [[each for each in part if each.observed_at <= now] for part in (own, mentions)]
        around = Surroundings(None, Spans(), [run.until(now) for run in churn.runs], BINDINGS)
        whole, first_cut = fold(Life(*seen), around)
        resumed = None
        if cut and (
            life := cut.cut.life_after(
                *([each for each in part if each.observed_at > cut.cut.at] for part in seen)
            )
        ):
            with suppress(LateEvidenceError):
                pods = [run for run in around.pods if not run.ended_at or run.ended_at >= cut.carry.until]
                resumed, next_cut = fold(life, around._replace(pods=pods), cut)
        rows, cut = (rows.then(resumed.rows, cut.carry), next_cut) if resumed else (whole.rows, first_cut)
        cut = as_stored(cut)
        yield by_value(rows), by_value(whole.rows), bool(resumed)


@pytest.mark.parametrize("seed", range(6))
def test_folding_in_order_equals_folding_from_the_start(seed):
    chance = random.Random(seed)
    steps = list(fold_as_it_arrives(Churn(seed, 12), iter(lambda: chance.randint(1, 7), None)))
    for carried, whole, _ in steps:
        assert carried == whole
    assert any(resumed for *_, resumed in steps)


def test_an_evictions_id_does_not_pass_to_another_when_earlier_history_is_imported():
    scene = Scene()
    workload = scene.workload(scene.job("train"))
    for start in (10, 100, 200):
        workload.admit(start).evict(start + 20).release(start + 21).requeue(start + 30)

    def ids(lines):
        folded, _ = fold(life_of(workload, lines), Surroundings(None, Spans(), [], []))
        return {fact.eviction.id: fact.at for fact in folded.rows.evictions if not fact.eviction.not_before}

    later, whole = ids(scene.listed(190) + scene.lines(since=190)), ids(scene.lines())
    assert len(whole) == 3
    assert moment(220) in later.values()
    assert all(abs((whole.get(id_, at) - at).total_seconds()) < 1 for id_, at in later.items())

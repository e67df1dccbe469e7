"""Nothing that an object holds stops the recording, or loses the rest of its batch."""

import json
import random
from contextlib import suppress
from datetime import datetime

import pytest
from structlog.testing import capture_logs

from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.usage import USAGE
from history.journal.observations import Observation
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.decoding import MalformedObjectError
from history.kubernetes.trimming.trimmer import Trimmer
from store.maintenance.rebuild import rebuild
from store.maintenance.upkeep import settle
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.damage import ODD_TIMES, ODD_VALUES, damaged
from tests.support.histories import STORIES, watch_lines
from tests.support.snapshots import in_batches, observations_of, projections, record_batches, timelines

TRIMMER = Trimmer(Rules())


def observed(line, body=None):
    """`body` takes the place of the line's object, whose kind it keeps, as it would on a watch."""
    api_version = line["object"]["apiVersion"]
    kind = TRIMMER.kind_of(api_version, line["object"]["kind"])
    seen = TRIMMER.trim(kind, api_version, json.dumps(body or line["object"]).encode())
    return Observation("watch", datetime.fromisoformat(line["observedAt"]), seen, line["type"])


def damaged_observations(name, chance):
    for text in watch_lines(name):
        line = json.loads(text)
        while chance.random() < 0.6:
            text = damaged(text, chance)
        if chance.random() < 0.004:
            line["observedAt"] = chance.choice(ODD_TIMES)
        with suppress(MalformedObjectError):
            yield observed(line, json.loads(text)["object"])


@pytest.mark.thorough
def test_a_recording_with_damage_all_over_is_recorded_and_can_be_asked_about(new_history):
    observations = list(damaged_observations(STORIES[1], random.Random(7)))
    with capture_logs() as logs:
        recorded = record_batches(new_history(), in_batches(observations, 200))
    assert logs == []
    assert len(observations_of(recorded)) > len(watch_lines(STORIES[1])) / 2
    assert len(timelines(recorded)) > 40
    for question in (WORKLOADS, PODS, EVENTS, EVICTIONS):
        assert recorded.items(question, since=moment(0))


@pytest.mark.parametrize("text", [each for each in ODD_VALUES if each and isinstance(each, str)], ids=len)
def test_text_that_postgres_refuses_is_still_recorded(new_history, text):
    scene = Scene()
    job = scene.job("job", labels={text: text})
    workload = scene.workload(job, 0, queue=text).wait(1, text).admit(2, text, text)
    workload.preempt(3, message=f"Preempted to accommodate a workload (UID: {text}) due to {text}")
    pod = scene.pod("pod", 2, owner=job, annotations={"kueue.x-k8s.io/workload": text}).schedule(2, text)
    event = scene.event(pod, 3, text, text)
    event.body["involvedObject"].update(uid=text, name=text)
    event.metadata["uid"] = "another"
    event.write(4)
    recorded = record_batches(new_history(), [list(map(observed, scene.lines()))])
    shown = text.replace("\0", "\N{SYMBOL FOR NULL}").replace("\ud800", "\N{REPLACEMENT CHARACTER}")
    assert len(observations_of(recorded)) == len(scene.lines())
    assert recorded.workload("job").local_queue == shown
    assert recorded.items(EVICTIONS)[0].message.endswith(shown)
    # The journal keeps a NUL as it came.
    assert recorded.items(EVENTS)[0].message == text.replace("\ud800", "\N{REPLACEMENT CHARACTER}")


def test_a_lone_surrogate_from_any_source_loses_nothing(new_history):
    scene = Scene()
    scene.event(scene.pod("pod"), 1, "Odd", "text")
    pod, event = map(observed, scene.lines())
    event.object.message = "half \ud83d a face"
    recorded = record_batches(new_history(), [[pod, event]])
    assert recorded.timeline("pod")[-1].message == "half \N{REPLACEMENT CHARACTER} a face"
    assert observations_of(recorded)[0] == pod


def test_a_grace_period_of_ages_is_no_trouble(new_history):
    scene = Scene()
    pod = scene.pod("pod").schedule(1).run(2)
    pod.metadata.update(deletionTimestamp="9999-01-01T00:00:00Z", deletionGracePeriodSeconds=2**62)
    pod.exit(5, 143)
    with capture_logs() as logs:
        [found] = new_history().load_lines(scene.lines()).items(PODS)
    assert (found.state, logs) == ("deleted", [])


def test_a_workload_that_cannot_be_folded_is_a_gap_in_reports_until_a_rebuild(new_history, monkeypatch):
    scene = Scene()
    scene.workload(scene.job("job"), 0).admit(1)
    scene.pod("bystander").schedule(1)
    monkeypatch.setattr("store.projections.workloads.fold", lambda *_: {}["a secret"])
    with capture_logs() as logs:
        recorded = new_history().load_lines(scene.lines())
        settle(recorded.database, "default")
    assert "secret" not in str(logs)
    assert "unprojected" in [gap.reason for gap in recorded.ask(USAGE).coverage.gaps]
    assert recorded.items(PODS)[0].state == "scheduled"
    monkeypatch.undo()
    rebuild(recorded.database, "default")
    assert recorded.workload("job").state == "admitted"


def test_a_batch_commits_with_its_cursor_or_not_at_all(new_history, recording):
    def lose_the_lease(connection):
        raise TimeoutError

    recorded, batch = new_history(), observations_of(recording(STORIES[1]))[:300]
    with pytest.raises(TimeoutError):
        record(recorded.database, "default", batch, lose_the_lease)
    assert not observations_of(recorded)
    assert not any(projections(recorded).values())
    assert record(recorded.database, "default", batch + batch) == (300, 300)
    assert record(recorded.database, "default", batch) == (0, 300)

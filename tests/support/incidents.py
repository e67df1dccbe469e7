"""Small made-up records of what the recordings lack, for the tests of the commands and the pages."""

from history.journal.observations import Absence, Observation
from history.kubernetes.objects import Ref
from store.recording.recorder import record
from store.recording.streams import Position, save_positions
from tests.support.builders import Scene, moment, preemption_message


def with_a_hole(history):
    """Nothing is watched from 100 s to 1,000 s. `lost` is never seen again, and a list lacks `gone`."""
    scene = Scene()
    scene.thing("ResourceFlavor", "default", namespace="")
    queue, local_queue = scene.cluster_queue(), scene.local_queue()
    for name in ("lost", "gone"):
        job = scene.job(name)
        workload = scene.workload(job).admit(10)
        pod = scene.pod(f"{name}-0", 10, owner=job).schedule(11).run(12)
    other = scene.workload(scene.job("other"))
    for at in (100, 1000, 1100):
        for each in (queue, local_queue, other):
            each.write(at)
        scene.event(scene.pod(f"other-{at}", at), at, "Started", "")
    history.load_lines(scene.lines(until=101)).load_lines(scene.lines(since=1000))
    absent = [Absence(Ref(each.kind, "team", each.name, each.uid), moment(100)) for each in (workload, pod)]
    record(history.database, "default", [Observation("list", moment(1000), each) for each in absent])
    return history


def with_a_retry(history):
    """`checked` waits 60 s, in which it loses its quota once. `held` is put on hold."""
    scene = Scene()
    scene.cluster_queue()
    scene.local_queue()
    checked = scene.workload(scene.job("checked")).reserve(10)
    checked.evict(20, "AdmissionCheck", "At least one admission check is false").release(21)
    checked.admit(60).finish(90)
    scene.workload(scene.job("held")).wait(5, "The workload is on hold", "OnHold")
    return history.load_lines(scene.lines())


def with_a_violation(history, cluster="default"):
    """`bully` takes quota from `meek`, although its policy is never to."""
    scene = Scene()
    for name in ("bully", "meek"):
        scene.cluster_queue(name, cohortName="all")
        scene.local_queue(name, cluster_queue=name)
    victim = scene.workload(scene.job("small", 1), 1, queue="meek").admit(2, "meek")
    preemptor = scene.workload(scene.job("big", 9), 9, queue="bully")
    message = preemption_message(preemptor, "InCohortReclamation", "/all/bully", "/all/meek")
    victim.preempt(10, reason="InCohortReclamation", message=message).release(11)
    preemptor.admit(12, "bully").finish(30)
    return history.load_lines(scene.lines(), cluster=cluster)


def with_a_filter(history):
    """A watcher recorded the Workloads of one namespace only."""
    position = Position("Workload", "stopped", scope="team", covered_from=moment(0), covered_to=moment(30))
    with with_a_violation(history).database.writing() as connection:
        save_positions(connection, "default", [position])
    return history


def with_a_bad_clock(history):
    scene = Scene()
    scene.event(Scene().pod("early"), 36 * 366 * 86400, "Started", "")
    return with_a_retry(history).load_lines(scene.lines())

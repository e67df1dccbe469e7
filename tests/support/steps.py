"""Steps and events of the feed, for tests that need no database."""

from history.contract.record.feed import CloudEvent, Step
from history.contract.wire import Reference
from tests.support.builders import moment

JOB = Reference(
    cluster="c", uid="u", kind="Workload", namespace="research", name="train", resolution="resolved"
)


def step(type_, at, **fields):
    plain = {"reason": "", "message": "", "labels": {}, "cluster_queue": "main", "local_queue": "main"}
    whose = {"cluster": "c", "namespace": "research", "job": "train", "subject": JOB, "object": JOB}
    return Step(type=type_, at=moment(at), inferred=False, link="/workloads/u", **whose, **plain | fields)


def event(data, **fields):
    names = dict.fromkeys(("specversion", "id", "source", "type", "datacontenttype", "cursor"), "")
    return CloudEvent(subject="u", time=data.at, data=data, **names | fields)

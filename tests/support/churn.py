"""Seeded long lives: a Workload that is admitted and evicted again and again, and a Node that is edited."""

import random

from history.lifecycle.workload.intervals.runs import PodRun
from tests.support.builders import NO_QUOTA, Scene, moment, preemption_message

_MESSAGES = [NO_QUOTA, NO_QUOTA.replace("1 more", "2 more"), NO_QUOTA.replace("default", "spot")]
_PAUSES = [0, 0.01, 0.3, 1, 3, 20, 90]
# How long an Event trails its change. The last is longer than a cut allows for.
_LAGS = [0.005] * 12 + [0.4, 2, 45]


class Churn:
    def __init__(self, seed, rounds):
        self._random, self.now, self.scene = random.Random(seed), 1.0, Scene()
        self.runs = []
        self.scene.local_queue("main")
        self.scene.local_queue("other", cluster_queue="second")
        self.node = self.scene.node("node-1")
        self.job = self.scene.job("train", at=1, labels={"round": "0"})
        self.workload = self.scene.workload(self.job, at=1, count=2)
        for _ in range(rounds):
            self._wait()
            self._run()
            self._edit_others()
        if self._chance(0.5):
            self.workload.admit(self._later()).finish(self._later())

    def _later(self):
        self.now += self._random.choice(_PAUSES) + 0.002
        return self.now

    def _chance(self, share):
        return self._random.random() < share

    def _event(self, about, reason, message, **options):
        if self._chance(0.85):
            at = self.now + self._random.choice(_LAGS)
            self.scene.event(about, at, reason, message, series=self._chance(0.5), **options)

    def _wait(self):
        for _ in range(self._random.randrange(3)):
            message = self._random.choice(_MESSAGES)
            self.workload.wait(self._later(), message)
            self._event(self.workload, "Pending", message, type_="Warning")
        if self._chance(0.15):
            self.workload.edit(self._later(), priority=self._random.randrange(3))
        if self._chance(0.1):
            self.workload.edit(self._later(), queueName=self._random.choice(["main", "other"]))
        if self._chance(0.1):
            self.workload.edit(self._later(), active=False).edit(self._later(), active=True)
        if self._chance(0.1):
            self.workload.wait(self._later(), "on hold", "OnHold").wait(self._later())

    def _run(self):
        workload = self.workload
        queue = "main" if workload.spec["queueName"] == "main" else "second"
        if self._chance(0.3):
            workload.reserve(self._later(), queue)
            if self._chance(0.4):
                workload.evict(self._later(), "AdmissionCheck", "Retry").release(self._later())
                workload.requeue(self._later())
                return
        workload.admit(self._later(), queue, self._random.choice(["default", "spot"]))
        self._event(
            workload, "Admitted", f"Admitted by ClusterQueue {queue}, wait time since reservation was 0s"
        )
        pods = [self._start_pod() for _ in range(self._random.randrange(4))]
        if pods and self._chance(0.3):
            self._stop_pod(*pods.pop(0))
        if ready := self._chance(0.5):
            workload.set(self._later(), "PodsReady", True, "Started").write(self.now)
        preempted = self._evict()
        lingering = pods[: self._random.randrange(2)]
        for pod in pods[len(lingering) :]:
            self._stop_pod(*pod)
        if ready:
            workload.set(self._later(), "PodsReady", False, "WaitForStart")
        workload.release(self._later())
        for pod in lingering:
            self._stop_pod(*pod)
        if not preempted:
            workload.requeue(self._later())

    def _evict(self):
        workload = self.workload
        if self._chance(0.25):
            workload.evict(self._later())
            self._event(workload, "EvictedDueToPodsReadyTimeout", "Exceeded the PodsReady timeout")
            return False
        by = self.scene.workload(None, at=self._later(), name=f"urgent-{len(self.scene.written)}", priority=9)
        workload.preempt(self._later(), by)
        self._event(workload, "Preempted", preemption_message(by))
        self._event(workload, "EvictedDueToPreempted", preemption_message(by))
        victim = f"{workload.namespace}/{workload.name} (UID: {workload.uid})"
        self._event(by, "PreemptedWorkload", f"Preempted workload {victim} in ClusterQueue main")
        return True

    def _start_pod(self):
        node = f"node-{self._random.randrange(4)}"
        pod = self.scene.pod(f"train-{len(self.scene.written)}", at=self._later(), owner=self.job)
        scheduled_at = self._later()
        running_at = self._later() if self._chance(0.8) else None
        pod.schedule(scheduled_at, node)
        if running_at:
            pod.run(running_at)
        return pod, PodRun(node, moment(scheduled_at), running_at and moment(running_at), None)

    def _stop_pod(self, pod, run):
        pod.delete(self._later())
        self.runs.append(run._replace(ended_at=moment(self.now)))

    def _edit_others(self):
        for _ in range(self._random.randrange(8)):
            self.node.edit(self._later(), unschedulable=self._chance(0.5))
            self.job.metadata["labels"]["round"] = str(self._random.randrange(2))
            self.job.write(self.now)

"""One run of a replay: jobs arrive, run and stop, and after each such moment the model decides."""

from collections.abc import Callable, Sequence
from datetime import datetime
from heapq import heappop, heappush
from math import ceil, inf
from typing import Any

from msgspec.structs import replace

from history.admission.record.sweep import Sweep
from history.admission.scheduling.loop import LiveSnapshot
from history.admission.setup import settings as switches
from history.admission.setup.tree import QuotaNode
from history.admission.state.workloads import Reservation, WorkloadInfo, sends_to_the_back
from history.replay.arrivals import Arrival, Pause, RecordedAttempt
from history.replay.tally import Tally
from history.replay.timings import Delays, Timings
from history.times import from_seconds

# With no time to stop, two queues could preempt each other for ever.
_QUICKEST_STOP = 0.05
# Even so they may go on for a month. Once a job has been preempted this often in a row, each time within
# so many seconds of getting quota, each further stop takes twice as long as the last.
_LONGEST_STREAK, _SOON = 100, 60
_PROGRESS_STEP = 200


class _Job:
    """A Workload from its arrival to its end."""

    def __init__(self, arrival: Arrival, seconds: float) -> None:
        self.arrival, self.seconds = arrival, seconds
        # Without its reservation.
        self.info = arrival.info
        self.queue = arrival.queue
        self.pending_since: float | None = None
        # While it stops for a preemption.
        self.preempted_at: float | None = None
        self.pause: Pause | None = None
        self.attempts = self.evictions = 0
        # Counts its releases of quota. A timer that was set in an earlier turn does nothing.
        self.turn = 0
        self.is_over = False
        self.running_at = inf
        # How often in a row it was preempted soon after it got quota, with no job coming or going between.
        self.streak = 0
        # Each size of its present reservation, and since when it has had it.
        self.sizes: list[tuple[float, Reservation]] = []


class Run:
    def __init__(self, setups: Sweep, timings: Timings, pace: Delays, since: float) -> None:
        """`setups` has the queues, settings and Nodes of each moment, and no Workloads."""
        self.tally = Tally()
        self._setups, self._timings, self._pace, self._now = setups, timings, pace, since
        self._setup = setups.advance(from_seconds(since))
        self.snapshot = LiveSnapshot(self._setup.configuration, self._setup.at)
        self._jobs: dict[str, _Job] = {}
        # By namespace and name.
        self._slices: dict[tuple[str, str], _Job] = {}
        self._timers: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._timers_set = 0
        # When a job last came or went.
        self._news_at = -inf
        self._waking: set[QuotaNode] = set()
        self.snapshot.follow(self._setup)

    def play(self, arrivals: Sequence[Arrival], until: float, advance: Callable[[int], None]) -> Tally:
        """`arrivals` are in order of time. `advance` is told how many more of them have come."""
        for moment in self._setups.moments():
            if self._now < moment.timestamp() < until:
                self._at(moment.timestamp(), self._edit_setup, moment)
        for number, arrival in enumerate(arrivals, 1):
            self._go_on_to(arrival.at)
            self._arrive(arrival)
            if number % _PROGRESS_STEP == 0:
                advance(_PROGRESS_STEP)
        self._go_on_to(until)
        for job in self._jobs.values():
            self._stop_pending(job)
            self._stop_holding(job)
        advance(len(arrivals) % _PROGRESS_STEP)
        return self.tally

    def _at(self, moment: float, action: Callable[..., None], *arguments: Any) -> None:
        if moment < inf:
            self._timers_set += 1
            heappush(self._timers, (moment, self._timers_set, action, arguments))

    def _go_on_to(self, moment: float) -> None:
        """Kueue decides once all that happens at one moment has happened."""
        timers = self._timers
        while self._now < moment:
            while timers and timers[0][0] <= self._now:
                _, _, action, arguments = heappop(timers)
                action(*arguments)
            self._schedule()
            self._now = max(self._now, min(timers[0][0] if timers else inf, self.snapshot.due_at, moment))

    def _schedule(self) -> None:
        for entry in self.snapshot.settle(self._now, self._pace.cycle_seconds):
            job = self._jobs[entry.workload.uid]
            if entry.decision == "reserve":
                self._start(job)
                if entry.replaced:
                    self._finish(self._jobs[entry.replaced])
            for uid in entry.evicted:
                self._preempt(self._jobs[uid])

    # Coming and going.

    def _arrive(self, arrival: Arrival) -> None:
        job = self._jobs[arrival.info.uid] = _Job(arrival, self._timings.to_run(arrival))
        self._news_at = self._now
        self._at(arrival.withdrawn_at, self._finish if arrival.ends_finished else self._leave, job)
        if name := job.info.state.metadata.name:
            self._slices[job.info.local_queue[0], name] = job
        for at, info in arrival.edits:
            self._at(at, self._edit, job, info)
        for attempt in arrival.interruptions:
            self._at(attempt.evicted_at, self._interrupt, job, attempt)
        for pause in arrival.pauses:
            self._at(pause.started_at, self._pause, job, pause)
            self._at(pause.ended_at, self._resume, job, pause)
        if arrival.holding:
            self.snapshot.put(replace(job.info, reservation=arrival.holding))
            self._start(job, arrival.at)
            self._at(arrival.released_at, self._requeue, job, job.turn)
            self._drain(job)
        else:
            self._drop_pending_slice(job)
            self._enqueue(job)

    def _drop_pending_slice(self, job: _Job) -> None:
        """A new slice takes over from whichever the pending one was to replace."""
        other = self._slices.get((job.info.local_queue[0], job.info.replaces))
        if other and not other.sizes and not other.is_over:
            job.info = replace(job.info, replaces=other.info.replaces)
            self._finish(other)

    def _finish(self, job: _Job, turn: int | None = None) -> None:
        if turn in (None, job.turn) and not job.is_over:
            self.tally.finished[job.queue].append(self._now)
            job.preempted_at = None
            self._leave(job)

    def _leave(self, job: _Job) -> None:
        if not job.is_over:
            job.is_over, self._news_at = True, self._now
            self._take_out(job)
            del self._jobs[job.info.uid]

    def _edit(self, job: _Job, info: WorkloadInfo) -> None:
        job.info = replace(info, queued_at=job.info.queued_at, replaces=job.info.replaces)
        if job.sizes:
            self._put_holder(job, self._reservation(job))
        elif not job.is_over:
            self._take_out(job)
            self._enqueue(job)

    def _pause(self, job: _Job, pause: Pause) -> None:
        job.pause = pause
        if not job.is_over and (not job.sizes or pause.state in ("deactivated", "on-hold")):
            self._take_out(job)
            self._enqueue(job)

    def _resume(self, job: _Job, pause: Pause) -> None:
        if job.pause is pause:
            job.pause = None
            if not job.is_over and not job.sizes:
                self._take_out(job)
                self._enqueue(job)

    # Waiting.

    def _enqueue(self, job: _Job) -> None:
        if not job.pause or job.pause.state == "pending":
            job.queue, job.pending_since = self._queue_of(job), self._now
        if not job.pause:
            self.snapshot.put(job.info)

    def _queue_of(self, job: _Job) -> str:
        local_queue = self.snapshot.configuration.local_queues.get(job.info.local_queue)
        return local_queue.cluster_queue if local_queue else ""

    def _stop_pending(self, job: _Job) -> None:
        if job.pending_since is not None and job.pending_since < self._now:
            self.tally.pending[job.queue] += job.pending_since, self._now
        job.pending_since = None

    def _take_out(self, job: _Job) -> None:
        self._stop_pending(job)
        self.snapshot.remove(job.info.uid)
        if job.sizes:
            self._stop_holding(job)
            self._wake_later(job.queue)

    def _wake_later(self, name: str) -> None:
        if (queue := self.snapshot.tree.queues.get(name)) and queue.root not in self._waking:
            self._waking.add(queue.root)
            self._at(self._now + self._pace.wake_delay, self._wake, queue.root, self._waking)

    def _wake(self, root: QuotaNode, waking: set[QuotaNode]) -> None:
        # An edit since then has woken everyone by itself.
        if waking is self._waking:
            self._waking.remove(root)
            for each in self.snapshot.tree.roots if self.snapshot.has_topologies else [root]:
                self.snapshot.wake_at(each, self._now)

    # Holding quota.

    def _reservation(self, job: _Job) -> Reservation:
        reservation = self.snapshot.workloads[job.info.uid].reservation
        assert reservation
        return reservation

    def _put_holder(self, job: _Job, reservation: Reservation) -> None:
        self.snapshot.put(replace(job.info, reservation=reservation))
        self._wake_later(job.queue)

    def _start(self, job: _Job, since: float | None = None) -> None:
        """It has quota. `since` is for one that got it before the window."""
        arrival, reservation, turn = job.arrival, self._reservation(job), job.turn
        self._stop_pending(job)
        since, delay = self._now if since is None else since, self._timings.to_start(arrival, job.attempts)
        job.queue, job.sizes, job.attempts = reservation.queue, [(since, reservation)], job.attempts + 1
        running = job.running_at = inf if since < arrival.stuck_until else since + delay
        if running > self._now and self.snapshot.settings.on(switches.BLOCK_ADMISSION):
            self.snapshot.not_ready.add(job.info.uid)
            self._at(running, self._be_ready, job, turn)
        done = [parts for seconds, parts in arrival.shrinks if running + seconds <= self._now]
        for seconds, parts in arrival.shrinks[len(done) :]:
            # A reservation from before the window has shrunk already.
            shares = {name: part / (done[-1][name] or 1) for name, part in parts.items()} if done else parts
            self._at(running + seconds, self._shrink, job, turn, shares)
        self._at(running + job.seconds, self._finish, job, turn)

    def _be_ready(self, job: _Job, turn: int) -> None:
        if turn == job.turn:
            self.snapshot.be_ready(job.info.uid)

    def _shrink(self, job: _Job, turn: int, parts: dict[str, float]) -> None:
        if turn == job.turn:
            usage = {
                slot: min(units, ceil(round(units * parts.get(slot[1], 1), 6)))
                for slot, units in job.sizes[0][1].usage.items()
            }
            job.sizes.append((self._now, replace(self._reservation(job), usage=usage)))
            self._put_holder(job, job.sizes[-1][1])

    def _periods(self, job: _Job) -> list[tuple[Reservation, float, float]]:
        ends = [*(at for at, _ in job.sizes[1:]), self._now]
        return [(held, start, end) for (start, held), end in zip(job.sizes, ends, strict=False)]

    def _stop_holding(self, job: _Job) -> None:
        for held, start, end in self._periods(job):
            self.tally.hold(job.queue, held.usage, start, end)
            if job.preempted_at is not None:
                self.tally.lose(job.queue, held.usage, end - start, job.preempted_at)
        job.sizes, job.turn, job.preempted_at = [], job.turn + 1, None

    # Evictions.

    def _preempt(self, job: _Job) -> None:
        self.tally.preemptions[job.queue].append(self._now)
        job.preempted_at = self._now
        reserved_at = job.sizes[0][0]
        job.streak = job.streak + (self._news_at < reserved_at) if self._now - reserved_at < _SOON else 0
        if job.streak > _LONGEST_STREAK:
            self.tally.loops.add(job.queue)
        self._stop(job)

    def _drain(self, job: _Job) -> None:
        if job.sizes and self.snapshot.drains(job.info.uid) and self.snapshot.evict(job.info.uid):
            self._stop(job)

    def _stop(self, job: _Job) -> None:
        seconds = self._timings.to_stop(job.arrival, job.evictions, early=self._now < job.running_at)
        seconds = max(seconds, _QUICKEST_STOP * 2 ** min(40, max(0, job.streak - _LONGEST_STREAK)))
        job.evictions += 1
        # Pods that are still gated are left alone.
        lost = job.arrival.plain and self._now >= job.running_at
        self._at(self._now + seconds, self._lose_pods if lost else self._requeue, job, job.turn)

    def _lose_pods(self, job: _Job, turn: int) -> None:
        """A Pod's Workload goes with it. A group's waits for replacements."""
        if turn == job.turn and job.arrival.plain == "pod":
            self._leave(job)
        elif turn == job.turn:
            if self.snapshot.settings.on(switches.AWAITS_REPLACEMENTS):
                job.pause = Pause("pending", self._now, inf)
            self._requeue(job, turn)

    def _interrupt(self, job: _Job, attempt: RecordedAttempt) -> None:
        if job.sizes and self.snapshot.evict(job.info.uid):
            self._at(attempt.ended_at, self._requeue, job, job.turn)
            if sends_to_the_back(attempt.reason, self.snapshot.settings.on):
                job.info = replace(job.info, queued_at=self._now // 1)

    def _requeue(self, job: _Job, turn: int) -> None:
        if turn == job.turn:
            self._take_out(job)
            self._enqueue(job)

    # Queues, settings and Nodes.

    def _edit_setup(self, moment: datetime) -> None:
        self._setup = self._setups.advance(moment)
        if self._setup.configuration is not self.snapshot.configuration:
            not_ready = self.snapshot.not_ready
            self.snapshot = self.snapshot.under(self._setup.configuration, reread=False)
            self.snapshot.not_ready, self._waking = not_ready, set()
            for job in self._jobs.values():
                if job.pending_since is not None and job.queue != self._queue_of(job):
                    self._stop_pending(job)
                    job.queue, job.pending_since = self._queue_of(job), self._now
                self._drain(job)
        self.snapshot.follow(self._setup)

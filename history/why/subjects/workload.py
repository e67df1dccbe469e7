"""A Workload's explanation: where it stands, what holds it, and what held or stopped it before."""

from datetime import timedelta

from history.contract.decisions.why import Waited
from history.journal import spans
from history.kubernetes.multikueue import worker_of
from history.kubernetes.objects import Workload
from history.lifecycle.timeline.whole_job import was_dispatched
from history.lifecycle.workload.facts.reading import outcome_of
from history.times import SECOND
from history.why.evictions.evictions import explain_evictions
from history.why.evictions.repetition import AGAIN_AND_AGAIN, explain_loop
from history.why.evictions.replacements import explain_replacement
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Phrase
from history.why.parts.records import Inquiry, Pods, Queued
from history.why.pods.pods import PodInquiry
from history.why.pods.startup import explain_creation
from history.why.queue.checks import failed_checks
from history.why.queue.holds import missing_pods
from history.why.queue.waits import MOST_WAITS, open_wait, past_waits, wait_by_hearsay, waited_for_admission
from history.why.subjects import endings
from history.why.subjects.narrative import Narrative, by_cause, say_enough, without
from history.words import between, times

UNEVENTFUL = "nothing on record held it up or stopped it"

_STATUS = {"evicted": " is being stopped", "deactivated": " is deactivated", "on-hold": " is on hold"}


def pods_are_known(inquiry: Inquiry, queued: Queued) -> bool:
    """Whether having no Pod on record shows that none ran."""
    since = queued.attempts[-1].reserved_at if queued.attempts else inquiry.at
    return not was_dispatched(queued.view) and inquiry.records.watched("Pod", since)


def explain_workload(inquiry: Inquiry, queued: Queued, pods: Pods) -> Narrative:
    return _WorkloadInquiry(inquiry, queued, pods).narrative()


def _gave_up(leading: list[Chapter]) -> bool:
    return bool(leading) and leading[0].cause.kind == "requeue-limit"


class _WorkloadInquiry:
    def __init__(self, inquiry: Inquiry, queued: Queued, pods: Pods) -> None:
        self.inquiry, self.queued, self.pods, self.view = inquiry, queued, pods, queued.view
        self.end = next((each for each in self.view.facts if each.type in ("finished", "deleted")), None)
        self.phase = queued.phases[-1] if queued.phases else None
        self.state = self.end.type if self.end else self.phase.state if self.phase else "unknown"
        self.attempt = queued.attempts[-1] if queued.attempts else None
        self.pods_known = pods_are_known(inquiry, queued)
        self.sees_pods = inquiry.records.may_list("Pod", self.view.reference.namespace or "")
        self.of_pods = PodInquiry(inquiry, pods)
        self.wait = None if self.end else open_wait(inquiry, queued)

    def narrative(self) -> Narrative:
        inquiry, queued, ended = self.inquiry, self.queued, self.end is not None
        evictions = explain_evictions(inquiry, queued, self.state, pods_known=self.pods_known)
        holdups, mishaps = self._holdups(), self.of_pods.mishaps()
        loop = explain_loop(inquiry, queued, ended=ended)
        replaced = explain_replacement(self.view, ended=ended or self.state == "unknown")
        leading = self._leading([*loop, *self._now(), *evictions, *replaced, *holdups, *mishaps], mishaps)
        stops = without([*loop, *evictions], leading)
        tally, stop_count = self._tally(leading)
        abridged = stop_count >= AGAIN_AND_AGAIN
        earlier = self._earlier(
            leading, stops, without([*replaced, *mishaps], leading), holdups, abridged=abridged
        )
        stage = self._stage(leading)
        state = "unknown" if self.end and outcome_of(self.end) == "unknown" else self.state
        status = self._status(stage, leading)
        narrative = Narrative(stage, state, [self.view.reference, status], leading, earlier, predicate=status)
        narrative.tally, narrative.abridged = tally, abridged and not _gave_up(leading)
        narrative.waited = by_cause(
            [
                *waited_for_admission(inquiry, queued),
                *self.of_pods.waited_unschedulable(),
                *self._waited_starting(),
            ]
        )
        if self.wait:
            narrative.wait_seconds, narrative.prospects = self.wait.seconds, self.wait.prospects
        self._join_up(narrative)
        return narrative

    def _earlier(
        self,
        leading: list[Chapter],
        stops: list[Chapter],
        mishaps: list[Chapter],
        holdups: list[Chapter],
        *,
        abridged: bool,
    ) -> list[Chapter]:
        """The past, the most telling first. What only repeats another chapter is left out of the summary."""
        setbacks = [each for each in stops if each.sort == "setback"]
        stops = without(stops, setbacks)
        if self.phase:
            most = 1 if abridged or say_enough(leading) else MOST_WAITS
            waits = past_waits(self.inquiry, self.queued, advise=not (leading or stops or mishaps), most=most)
        else:
            waits = wait_by_hearsay(self.inquiry, self.queued)
        untold = stops[1:] if abridged else []
        if any(each.cause.kind == "preemption-loop" for each in leading):
            untold = stops + waits
        elif _gave_up(leading):
            untold = [each for each in stops if each.cause.kind == "pods-ready-timeout"] + waits
        for each in [*untold, *setbacks[1:]]:
            each.clause = ""
        delays = sorted(without(holdups + waits, leading), key=self._length, reverse=True)
        return [
            *(self.wait.before if self.wait else []),
            *(*stops[:1], *mishaps, *stops[1:2]),
            *(*delays[:1], *setbacks, *stops[2:], *delays[1:]),
            *endings.partial_admission(self.queued),
        ]

    def _length(self, chapter: Chapter) -> timedelta:
        return (chapter.cause.until or self.inquiry.at) - (chapter.cause.since or chapter.cause.at)

    def _holdups(self) -> list[Chapter]:
        admitted, of_pods = self.state in ("admitted", "running"), self.of_pods
        workload: Workload | None = self.view.asked(self.inquiry.at)
        lacks_pods = admitted and workload is not None and len(of_pods.live) < workload.admitted_pod_count
        since = self.attempt.reserved_at if self.attempt else self.inquiry.at
        creation = explain_creation(self.inquiry, self.pods, since, wanted=lacks_pods)
        return [*filter(None, [creation]), *of_pods.holdups(wanted=admitted, running=self.state == "running")]

    def _now(self) -> list[Chapter]:
        """What its own state says."""
        when = When("admission", True, self.inquiry.at, self.phase.started_at if self.phase else None)
        if self.state == "on-hold":
            clause = "its job wants no quota for now, as when a StatefulSet is scaled to zero"
            advice = "It goes back in the queue when its job is scaled up."
            return [Chapter.of(when.diagnose("on-hold", clause, advice))]
        failed = failed_checks(self.inquiry, self.view, when) if self.state == "evicted" else None
        if failed and failed.cause.kind == "admission-check-rejected":
            return [Chapter.of(failed, sequel=[", and will not be tried again: ", failed.clause])]
        return [self.wait.chapter] if self.wait and self.wait.chapter else []

    def _leading(self, chapters: list[Chapter], mishaps: list[Chapter]) -> list[Chapter]:
        if self.end:
            since = self.attempt.reserved_at - SECOND if self.attempt else self.view.life.created_at
            last = [each for each in mishaps if each.began_at >= since]
            return endings.why_it_failed(self.inquiry, self.end, next(iter(self.pods.owners), None), last)
        current = [each for each in chapters if each.current and self.state != "unknown"]
        if current and current[0].cause.kind == "admission-check-rejected":
            # Whatever else would have let it try again no longer matters.
            for each in current[1:]:
                each.diagnoses[0].minor = True
        ran = bool(self.attempt and self.attempt.running_at)
        if self.state == "admitted" and not current and not self.of_pods.live and not ran:
            return self._no_pods()
        return current

    def _tally(self, leading: list[Chapter]) -> tuple[Phrase, int]:
        """How often it was stopped after admission: in words if more than once, and as a number."""
        attempts = self.queued.attempts
        links = [
            each
            for each in self.queued.links
            if not each.attempt or each.attempt > len(attempts) or attempts[each.attempt - 1].admitted_at
        ]
        links = links[: len(links) - any(each.cause.interruption for each in leading if each.current)]
        verb = "preempted" if all(each.preemption for each in links) else "evicted"
        return [IT, f" was {verb} {times(len(links))}"] if len(links) > 1 else "", len(links)

    def _stage(self, leading: list[Chapter]) -> str:
        if self.end:
            return "ended"
        if self.state == "running":
            return "scheduling" if any(each.cause.stage == "scheduling" for each in leading) else "running"
        if self.state == "admitted" and not leading and self.attempt and self.attempt.running_at:
            return "running"
        if self.state == "admitted":
            return "scheduling" if self.pods_known or leading else "unknown"
        if _gave_up(leading):
            return "admission" if self.attempt and not self.attempt.admitted_at else "scheduling"
        return "unknown" if self.state == "unknown" else "admission"

    def _status(self, stage: str, leading: list[Chapter]) -> Phrase:
        at, attempt = self.inquiry.at, self.attempt
        if self.end:
            return endings.how_it_ended(self.end)
        if self.wait:
            return self.wait.status
        if self.state in _STATUS:
            return _STATUS[self.state]
        if self.state == "unknown" or not attempt or not self.phase:
            return self._out_of_sight()
        if self.state == "running":
            return " is running"
        if stage == "running":
            return (
                " is still admitted, though its last running Pod ended "
                f"{between(self.phase.started_at, at)} ago"
            )
        admitted = f" was admitted {between(attempt.admitted_at or attempt.reserved_at, at)} ago"
        state: Workload | None = self.view.seen(at)
        if worker := state and worker_of(state):
            return f"{admitted}, to run in the MultiKueue worker cluster {worker}"
        if stage == "unknown":
            return f"{admitted}, and whether its Pods are running is not on record"
        return admitted if leading else f"{admitted}, and its Pods are not running yet"

    def _out_of_sight(self) -> str:
        if not self.phase:
            return " is known only from Events or a log"
        return (
            f" has been out of sight for {between(self.phase.started_at, self.inquiry.at)}, so its "
            "state is not known"
        )

    def _join_up(self, narrative: Narrative) -> None:
        """Chooses the words between its status and its causes, and the closing sentence."""
        outcome = outcome_of(self.end) if self.end else None
        if self.state in ("admitted", "running"):
            narrative.link = ", but "
        elif self.wait:
            narrative.link = ", and "
        told = [each for each in narrative.earlier if each.clause]
        between_pods = self.state == "admitted" and not narrative.leading
        if outcome == "unknown" or narrative.stage == "unknown" or between_pods:
            narrative.link_to_past = "; before that, " if self.phase else ", which say that "
        elif outcome == "withdrawn":
            narrative.link_to_past = " after "
        elif all(each.sort != "interruption" for each in told):
            narrative.link_to_past = ", but first "
        owner = self.view.reference.owner
        if outcome == "withdrawn" and owner and owner.kind == "Pod" and self.queued.evictions:
            narrative.closing = "Kueue deletes a single Pod that it evicts, and does not requeue it"
        elif self.state == "evicted" and narrative.leading:
            narrative.leading[-1].details.append("the quota stays reserved until the job has stopped")
        elif outcome == "withdrawn":
            narrative.closing = "" if told else "it had not finished"
        elif outcome != "unknown" and narrative.stage in ("running", "ended"):
            quiet = not narrative.chapters and all(each.state != "unknown" for each in self.queued.phases)
            narrative.closing = endings.given_back(self.queued) or UNEVENTFUL * quiet

    def _no_pods(self) -> list[Chapter]:
        if not self.pods_known or not self.sees_pods or not self.phase:
            return []
        when = When("scheduling", True, self.inquiry.at, self.phase.started_at)
        if missing := missing_pods(self.view, when):
            return [Chapter.of(missing)]
        if owner := self.view.reference.owner:
            clause = f"its {owner.kind} has no Pod at the moment"
            advice = f"If this lasts, check that the {owner.kind}'s controller is running."
        else:
            clause, advice = "it has no Pod, and no job to create one", "Create its Pods, or delete it."
        return [Chapter.of(when.diagnose("no-pods", clause, advice))]

    def _waited_starting(self) -> list[Waited]:
        """From each admission to its first running Pod, less the time that the scheduler refused one."""
        if not self.pods_known or not self.sees_pods:
            return []
        admissions = {each.admitted_at for each in self.queued.attempts}
        admitted = [
            (each.started_at, each.ended_at or self.inquiry.at)
            for each in self.queued.phases
            if each.state == "admitted" and each.started_at in admissions
        ]
        starting = spans.without(admitted, self.of_pods.refused)
        return [Waited("scheduling", "starting", (end - start).total_seconds()) for start, end in starting]

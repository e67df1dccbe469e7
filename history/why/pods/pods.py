"""What held or stopped a job's Pods. Of thousands, only the few that tell the story are read."""

from datetime import datetime, timedelta
from functools import cached_property

from history.contract.decisions.why import Waited
from history.journal.spans import merge
from history.lifecycle.view import LifeView
from history.times import Period
from history.why.parts.diagnoses import Chapter
from history.why.parts.phrases import IT, Name, Phrase
from history.why.parts.records import Inquiry, Pods, PodSpan
from history.why.pods.disruptions import explain_disruption
from history.why.pods.failures import explain_failure
from history.why.pods.scheduling import explain_gate, explain_refusal
from history.why.pods.startup import explain_slow_start, explain_start

# Restarts and waiting containers show only in a Pod's own history.
MOST_READ = 50

# A running job's new Pod gets this long before its mere lack of progress counts as a cause.
_SETTLING = timedelta(seconds=10)


class PodInquiry:
    """`alone` is for a question about one Pod, which sentences then call "it"."""

    def __init__(self, inquiry: Inquiry, pods: Pods, *, alone: bool = False) -> None:
        self.inquiry, self.pods, self.alone = inquiry, pods, alone
        self.spans = pods.spans
        self.live = [each for each in pods.spans if not each.ended_at]
        unplaced = [each for each in self.live if not each.scheduled_at]
        self.unplaced = sorted(unplaced, key=lambda each: each.unschedulable_at is None)
        self.starting = [each for each in self.live if each.scheduled_at and not each.running_at]
        self.failed = sorted((each for each in self.spans if each.ending == "failed"), key=self._end)
        # The slowest first.
        self.slow_to_place = sorted(self.spans, key=lambda each: each.created_at - self._placed(each))
        self.slow_to_start = sorted(
            (each for each in self.spans if each.scheduled_at),
            key=lambda each: self._placed(each) - (each.running_at or self._end(each)),
        )
        telling = [*self.unplaced[:1], *self.starting[:10], *self.failed[:1]]
        telling += [*self.slow_to_place[:1], *self.slow_to_start[:1], *self.live, *reversed(self.spans)]
        self.read = list(dict.fromkeys(telling))[:MOST_READ]
        uids = [each.uid for each in self.read] + [each.victim.uid or "" for each, _ in pods.disruptions]
        self.views = {each.reference.uid or "": each for each in inquiry.records.views(uids)}
        self.read = [each for each in self.read if each.uid in self.views]
        if len(self.spans) > MOST_READ:
            inquiry.note_unknown(
                f"Container restarts were looked for in {MOST_READ} of its {len(self.spans):,} Pods."
            )

    def _end(self, span: PodSpan) -> datetime:
        return span.ended_at or self.inquiry.at

    def _placed(self, span: PodSpan) -> datetime:
        return span.scheduled_at or self._end(span)

    def _who(self, view: LifeView) -> Phrase:
        return IT if self.alone else ["Pod ", Name(view.reference.name or "", view.reference)]

    def holdups(self, *, wanted: bool, running: bool) -> list[Chapter]:
        """What holds Pods now, if the job wants them running, and otherwise what held one longest."""
        chapters = [each for each in (self._placing(wanted), self._starting(wanted)) if each]
        stuck = self.unplaced[:1] or self.starting[:1]
        if wanted and stuck and stuck[0] in self.read and not any(each.current for each in chapters):
            span, view = stuck[0], self.views[stuck[0].uid]
            if view.versions and (not running or self.inquiry.at - span.created_at >= _SETTLING):
                chapters.append(
                    explain_slow_start(self.inquiry, view, span, self._who(view))
                    if span.scheduled_at
                    else explain_gate(self.inquiry, view, self._who(view))
                )
        return chapters

    def _placing(self, wanted: bool) -> Chapter | None:
        unseen = [each for each in self.read if not self.views[each.uid].versions]
        for span in [*self.unplaced[:1], *self.slow_to_place[:1], *unseen]:
            if span not in self.read:
                continue
            view, end = self.views[span.uid], self._placed(span)
            until = None if wanted and span in self.unplaced else end
            if not view.last("queued"):
                # Known only from Events, so all that is certain is when it was refused.
                until = max((each.times[-1] for each in view.sightings("FailedScheduling")), default=end)
            alike = sum(
                each.unschedulable_at <= end and self._placed(each) > span.created_at
                for each in (self.spans if until else self.unplaced)
                if each.unschedulable_at
            )
            if chapter := explain_refusal(self.inquiry, view, until, max(alike, 1), self._who(view)):
                return chapter
        return None

    def _starting(self, wanted: bool) -> Chapter | None:
        found = []
        for span in self.read:
            view = self.views[span.uid]
            span = span if wanted else span._replace(ended_at=self._end(span))
            if chapter := explain_start(self.inquiry, view, span, self._who(view)):
                found.append(chapter)
        if not found:
            return None
        return max(
            found, key=lambda each: (each.current, (each.cause.until or self.inquiry.at) - each.began_at)
        )

    def mishaps(self) -> list[Chapter]:
        """Disruptions, and the first failure, oldest first."""
        chapters = [
            explain_disruption(self.inquiry, eviction, count, view, self._who(view))
            for eviction, count in self.pods.disruptions
            if (view := self.views.get(eviction.victim.uid or ""))
        ]
        failures = [(fact, view) for view in self.views.values() if (fact := view.last("pod-failed"))]
        # A kubelet's rejection has been told as an eviction.
        failures = [each for each in failures if not each[0].eviction]
        if failures:
            ended = [each for each in failures if each[1].last("finished")]
            fact, view = min(ended or failures, key=lambda each: each[0].order)
            others = len(self.failed) - 1 if ended else 0
            chapters.append(explain_failure(self.inquiry, view, fact, self._who(view), max(others, 0)))
        return sorted(chapters, key=lambda each: each.began_at)

    @cached_property
    def refused(self) -> list[Period]:
        """When the scheduler was refusing any of them."""
        periods = (
            (each.unschedulable_at, self._placed(each)) for each in self.spans if each.unschedulable_at
        )
        return merge(((start, end) for start, end in periods if start < end), timedelta.resolution)

    def waited_unschedulable(self) -> list[Waited]:
        return [
            Waited("scheduling", "unschedulable", (end - start).total_seconds())
            for start, end in self.refused
        ]

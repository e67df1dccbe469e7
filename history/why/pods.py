"""What held or stopped a job's Pods. Of thousands, only the few that tell the story are read."""

from datetime import datetime, timedelta

from history.kubernetes.objects import Pod
from history.times import Period
from history.why.disruptions import explain_disruption, explain_failure
from history.why.findings import Finding, Inquiry
from history.why.records import Pods, PodSpan, Story
from history.why.scheduling import explain_gate, explain_refusal
from history.why.startup import explain_slow_start, explain_start

# Restarts and waiting containers show only in a Pod's own story.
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
        self.failed = sorted((each for each in self.spans if each.failed), key=self._end)
        self.slow_to_place = sorted(self.spans, key=lambda each: each.created_at - self._placed(each))
        self.slow_to_start = sorted(
            (each for each in self.spans if each.scheduled_at),
            key=lambda each: self._placed(each) - (each.running_at or self._end(each)),
        )
        telling = [*self.unplaced[:1], *self.starting[:10], *self.failed[:1]]
        telling += [*self.slow_to_place[:1], *self.slow_to_start[:1], *self.live, *reversed(self.spans)]
        self.read = list(dict.fromkeys(telling))[:MOST_READ]
        uids = [each.uid for each in self.read] + [
            each.eviction.victim.uid or "" for each in pods.disruptions
        ]
        self.stories = {each.reference.uid or "": each for each in inquiry.records.pods(uids)}
        self.read = [each for each in self.read if each.uid in self.stories]
        if len(self.spans) > MOST_READ:
            inquiry.note_unknown(
                f"Container restarts were looked for in {MOST_READ} of its {len(self.spans):,} Pods."
            )

    def _end(self, span: PodSpan) -> datetime:
        return span.ended_at or self.inquiry.at

    def _placed(self, span: PodSpan) -> datetime:
        return span.scheduled_at or self._end(span)

    def _who(self, story: Story[Pod]) -> str:
        return "it" if self.alone else f"Pod {story.reference.name}"

    def holdups(self, *, wanted: bool, running: bool) -> list[Finding]:
        """What holds Pods now, if they are `wanted`, and otherwise what held one longest."""
        findings = [each for each in (self._placing(wanted), self._starting(wanted)) if each]
        stuck = self.unplaced[:1] or self.starting[:1]
        if wanted and stuck and stuck[0] in self.read and not any(each.current for each in findings):
            span, story = stuck[0], self.stories[stuck[0].uid]
            if story.versions and (not running or self.inquiry.at - span.created_at >= _SETTLING):
                findings.append(
                    explain_slow_start(self.inquiry, story, span, self._who(story))
                    if span.scheduled_at
                    else explain_gate(self.inquiry, story, self._who(story))
                )
        return findings

    def _placing(self, wanted: bool) -> Finding | None:
        unseen = [each for each in self.read if not self.stories[each.uid].versions]
        for span in [*self.unplaced[:1], *self.slow_to_place[:1], *unseen]:
            if span not in self.read:
                continue
            story, end = self.stories[span.uid], self._placed(span)
            until = None if wanted and span in self.unplaced else end
            if not story.last("queued"):
                # Known only from Events, so all that is certain is when it was refused.
                until = max((each.last_at for each in story.events("FailedScheduling")), default=end)
            alike = sum(
                each.unschedulable_at <= end and self._placed(each) > span.created_at
                for each in (self.spans if until else self.unplaced)
                if each.unschedulable_at
            )
            if finding := explain_refusal(self.inquiry, story, until, max(alike, 1), self._who(story)):
                return finding
        return None

    def _starting(self, wanted: bool) -> Finding | None:
        found = []
        for span in self.read:
            story = self.stories[span.uid]
            span = span if wanted else span._replace(ended_at=self._end(span))
            if finding := explain_start(self.inquiry, story, span, self._who(story)):
                found.append(finding)
        if not found:
            return None
        return max(
            found, key=lambda each: (each.current, (each.causes[0].until or self.inquiry.at) - each.began_at)
        )

    def mishaps(self) -> list[Finding]:
        """Disruptions, and the first failure, oldest first."""
        findings = [
            explain_disruption(self.inquiry, each, story, self._who(story))
            for each in self.pods.disruptions
            if (story := self.stories.get(each.eviction.victim.uid or ""))
        ]
        failures = [(fact, story) for story in self.stories.values() if (fact := story.last("pod-failed"))]
        if failures:
            ended = [each for each in failures if each[1].last("finished")]
            fact, story = min(ended or failures, key=lambda each: each[0].order)
            others = len(self.failed) - 1 if ended else 0
            findings.append(explain_failure(story, fact, self._who(story), max(others, 0)))
        return sorted(findings, key=lambda each: each.began_at)

    def unschedulable(self) -> list[Period]:
        """When the scheduler was refusing any of them."""
        periods: list[Period] = []
        for start, end in sorted(
            (each.unschedulable_at, self._placed(each)) for each in self.spans if each.unschedulable_at
        ):
            if periods and start <= periods[-1][1]:
                periods[-1] = periods[-1][0], max(end, periods[-1][1])
            elif start < end:
                periods.append((start, end))
        return periods

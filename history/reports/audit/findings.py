"""The audit's conclusion, and its findings in order of weight."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from history.contract.reports.audit import (
    LOST,
    STARVED,
    VIOLATIONS,
    WAIT,
    AuditedJournal,
    ChangeAndWaits,
    Conclusion,
    Finding,
    Objectives,
    QueueSummary,
    Result,
)
from history.contract.reports.cost import Cost
from history.contract.reports.goodput import Goodput
from history.reports.audit.results import PREEMPTED
from history.reports.audit.wording import exact_percent, figure_of, limit_of, measure_name, percent
from history.reports.wording.amounts import format_hours, hours_name, scarcest_first
from history.reports.wording.money import format_money, unpriced_text
from history.times import format_duration
from history.words import counted

# A broken rule outweighs a broken promise of quota, and that outweighs poor service.
_BY_WEIGHT = (VIOLATIONS, STARVED, WAIT, LOST)
_MOST_NAMED = 3
_BREACHES = {
    VIOLATIONS: "Kueue broke its own rules more often than allowed in {}",
    STARVED: "{} waited too long for quota that was {} own, while others borrowed it",
    LOST: "{} lost too much of {} work to preemption",
}


class Grounds(NamedTuple):
    objectives: Objectives
    records: Sequence[AuditedJournal]
    results: Sequence[Result]
    queues: Sequence[QueueSummary]
    goodput: Goodput
    cost: Cost | None
    changes: Sequence[ChangeAndWaits]


def conclude(grounds: Grounds) -> tuple[Conclusion, str, list[Finding]]:
    """The conclusion, the sentence that sums it up, and the findings."""
    words = _Findings(grounds)
    breaches, doubts = list(words.breaches()), list(words.doubts())
    findings = [
        Finding(weight, text)
        for weight, texts in (("breach", breaches), ("doubt", doubts), ("note", words.notes()))
        for text in texts
    ]
    conclusion: Conclusion = "breached" if breaches else "inconclusive" if doubts else "met"
    return conclusion, words.summary(conclusion), findings


class _Findings:
    def __init__(self, grounds: Grounds) -> None:
        self._grounds, self._several = grounds, len(grounds.records) > 1

    def _queues(self, conclusion: str | None = None) -> int:
        results = self._grounds.results
        return len(
            {(each.cluster, each.cluster_queue) for each in results if conclusion in (None, each.conclusion)}
        )

    def summary(self, conclusion: Conclusion) -> str:
        every, open_ = self._queues(), self._queues("inconclusive")
        if conclusion == "met":
            whom = "The one queue" if every == 1 else f"Each of the {every:,} queues"
            return f"{whom} got what the objectives promise, and no gap in the record could hide a breach."
        if conclusion == "breached":
            rest = (
                f" For {counted(open_, 'queue')}, the record cannot settle every objective." if open_ else ""
            )
            whom = f"{self._queues('breached'):,} of {counted(every, 'queue')}"
            return f"{whom} did not get what the objectives promise.{rest}"
        return "No breach is proved, but the record is not enough to show that the objectives were met."

    def _name(self, cluster: str, queue: str | None) -> str:
        return f'"{queue}" in {cluster}' if self._several else f'"{queue}"'

    def _grouped(self, conclusion: Conclusion) -> list[list[Result]]:
        """By measure, and within each the worst first."""
        groups = defaultdict(list)
        for each in self._grounds.results:
            if each.conclusion == conclusion:
                groups[_BY_WEIGHT.index(each.objective.measure), each.objective.percentile].append(each)
        return [sorted(groups[key], key=_excess, reverse=True) for key in sorted(groups)]

    def breaches(self) -> Iterator[str]:
        for results in self._grouped("breached"):
            objective, queues = results[0].objective, counted(len(results), "queue")
            if objective.measure == WAIT:
                lead = f"{measure_name(objective)} was too long in {queues}"
            else:
                lead = _BREACHES[objective.measure].format(queues, "their" if results[1:] else "its")
            limits = {limit_of(each.objective) for each in results}
            named = [
                f"{self._name(each.cluster, each.cluster_queue)} with {figure_of(each)}"
                + (f" {each.remark}" if each.remark else "")
                + (f", against a limit of {limit_of(each.objective)}" if len(limits) > 1 else "")
                for each in results
            ]
            limit = f" The limit is {limits.pop()}." if len(limits) == 1 else ""
            yield f"{lead}: {_some(named, '; ')}.{limit}"

    def doubts(self) -> Iterator[str]:
        grounds, floor = self._grounds, self._grounds.objectives.min_coverage
        for record in grounds.records:
            where = f" in cluster {record.cluster}" if self._several else ""
            if record.watched_share < floor:
                yield (
                    f"Only {percent(record.watched_share)} of the period was fully watched{where}, "
                    f"and the floor is {exact_percent(floor)}. "
                    f"The record lacks {format_duration(record.unwatched_seconds)}."
                )
            if count := record.set_aside_in_window:
                yield (
                    f"No figure uses {counted(count, 'entry', 'entries')} dated in the period{where}. "
                    "That was marked as lying in the future when it was recorded, "
                    "which the hash chain cannot confirm."
                )
        if not grounds.results:
            yield "No queue that has an objective is on record in this period."
        for results in self._grouped("inconclusive"):
            names = _some([self._name(each.cluster, each.cluster_queue) for each in results], ", ")
            yield f"{measure_name(results[0].objective)}: not settled for {names}. {self._why_open(results)}"
        unplaced = [each for each in grounds.queues if not each.cluster_queue]
        count = sum(each.admissions.total + each.preemptions.total for each in unplaced)
        if count and any(each.measure == VIOLATIONS for each in grounds.objectives.items):
            yield f"For {counted(count, 'decision')}, the queue is not on record, so no rule was checked."

    def _why_open(self, results: Sequence[Result]) -> str:
        clusters = {each.cluster for each in results}
        if seconds := sum(
            each.unwatched_seconds for each in self._grounds.records if each.cluster in clusters
        ):
            return f"The {format_duration(seconds)} that were not fully watched could change the answer."
        if results[0].objective.measure == VIOLATIONS:
            return "Some verdicts are undetermined: the record neither clears nor convicts those decisions."
        return "Some Workloads were lost from sight, and what they did could change the answer."

    def notes(self) -> Iterator[str]:
        grounds = self._grounds
        faulted = {each.objective.measure for each in grounds.results if each.conclusion == "breached"}
        if (starved := [each for each in grounds.queues if each.starved_seconds]) and STARVED not in faulted:
            named = [
                f"{self._name(each.cluster, each.cluster_queue)} for {format_duration(each.starved_seconds)}"
                for each in sorted(starved, key=lambda each: -each.starved_seconds)
            ]
            yield f"Starved of its own quota, with no breach proved: {_some(named, ', ')}."
        applied = {(each.objective.cluster_queue, each.objective.cohort) for each in grounds.results}
        scopes = dict.fromkeys((each.cluster_queue, each.cohort) for each in grounds.objectives.items)
        if idle := [
            f'"{queue or cohort}"'
            for queue, cohort in scopes
            if (queue, cohort) not in {*applied, (None, None)}
        ]:
            yield f"The objectives for {_some(idle, ', ')} applied to no queue in this period."
        yield from self._verdicts()
        yield from self._lost()
        if edits := [each.change for each in grounds.changes if each.change.type == "edited"]:
            unknown = sum(not each.actor for each in edits)
            users = sorted({each.actor for each in edits if each.actor})
            users += ["a user who is not on record"] if unknown else []
            times = counted(len(edits), "time") if edits[1:] else "once"
            yield f"Quota or policy was edited {times}, by {_some(users, ', ')}."
        if cost := grounds.cost:
            rest = f" {unpriced_text(cost.unpriced)}" if cost.unpriced else ""
            yield f"The quota that was held cost {format_money(cost.total)} {cost.currency}.{rest}"
        if count := sum(each.set_aside_count - each.set_aside_in_window for each in grounds.records):
            entries = counted(count, "entry", "entries")
            yield f"Set aside from all figures for an impossible date, outside the period: {entries}."

    def _verdicts(self) -> Iterator[str]:
        queues = self._grounds.queues
        admissions, preemptions = [each.admissions for each in queues], [each.preemptions for each in queues]
        made = [sum(each.total for each in side) for side in (admissions, preemptions)]
        broken = sum(each.violations for each in (*admissions, *preemptions))
        open_ = sum(each.undetermined for each in (*admissions, *preemptions))
        if any(made):
            lead = f"Kueue made {counted(made[0], 'admission')} and {counted(made[1], 'preemption')}"
            if broken or open_:
                yield f"{lead}. Of those, {broken:,} broke its rules, and {open_:,} could not be judged."
            else:
                yield f"{lead}, all within its rules."

    def _lost(self) -> Iterator[str]:
        held, lost = Counter[str](), Counter[str]()
        for row in self._grounds.goodput.items:
            held[row["resource"]] += row["resourceSeconds"]
            lost[row["resource"]] += row["lostByCause"].get(PREEMPTED, 0)
        for resource in scarcest_first(+lost)[:1]:
            part, whole = format_hours(resource, [lost[resource], held[resource]])
            yield (
                f"Preemption cost at most {part} of the {whole} {hours_name(resource, held)} held, "
                f"or {percent(lost[resource] / held[resource])}."
            )


def _excess(result: Result) -> tuple[float, float]:
    measured = result.measured or 0
    return measured / result.objective.limit if result.objective.limit else inf, measured


def _some(texts: Sequence[str], separator: str) -> str:
    rest = len(texts) - _MOST_NAMED
    return separator.join([*texts[:_MOST_NAMED], *([f"and {rest:,} more"] if rest > 0 else [])])

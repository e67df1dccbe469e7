"""Verdicts on Kueue's preemptions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Row, and_

from history.kubernetes.quantities import Amounts
from history.verdicts.preemptions.checks import judge_preemption
from history.verdicts.preemptions.holdings import Holdings
from history.verdicts.verdict import VIOLATION, Judgement
from store.postgres.schema import evictions
from store.queries.reading.reader import Reader
from store.queries.verdicts.past import Past
from store.queries.verdicts.preemption_evidence import CaseRow, PreemptionEvidence

BY_KUEUE_PREEMPTION = and_(evictions.c.preemption, evictions.c.by == "kueue")


class Judged(NamedTuple):
    judgement: Judgement
    preemptor_queue: str | None
    # Resource-seconds that the victim had held in the attempt that was cut short.
    interrupted: Amounts


class Brief(NamedTuple):
    """What the report of preemptions needs of a `Judged`."""

    verdict: str
    preemptor_queue: str | None
    interrupted: Amounts


def in_brief(judged: Judged) -> Brief:
    return Brief(judged.judgement.verdict, judged.preemptor_queue, judged.interrupted)


def judgements_of(reader: Reader, rows: Sequence[Row[Any]]) -> list[Judgement | None]:
    """For any rows of `evictions`. Only Kueue's preemptions have one."""
    wanted = [row.preemption and row.by == "kueue" for row in rows]
    chosen = [CaseRow._make(getattr(row, name) for name in CaseRow._fields) for row in compress(rows, wanted)]
    judged = iter(judge_preemptions(reader, chosen))
    return [next(judged).judgement if each else None for each in wanted]


def judge_preemptions(reader: Reader, rows: Sequence[CaseRow]) -> list[Judged]:
    """For Kueue's preemptions, in the same order."""
    places = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.cluster].append(place)
    judged: dict[int, Judged] = {}
    for cluster, own in places.items():
        judged.update(zip(own, _judge_in(reader, cluster, [rows[place] for place in own]), strict=True))
    return [judged[place] for place in range(len(rows))]


def _judge_in(reader: Reader, cluster: str, rows: Sequence[CaseRow]) -> list[Judged]:
    evidence = PreemptionEvidence(reader, cluster)
    cases, interrupted = evidence.read_cases(rows)
    across_queues = [case.at for case in cases if case.victim.queue != case.preemptor.queue]
    holdings = Holdings(lambda: evidence.read_charges(across_queues))

    def judge_all(places: list[int], past: Past) -> None:
        # Each kind of evidence is wanted once at most, so this ends.
        while places:
            for n in places:
                case = cases[n]
                watched = past.watched(case.since, case.at, (rows[n].namespace, rows[n].preemptor_namespace))
                judgements[n] = judge_preemption(case, past.setups(case.since, case.at), watched, holdings)
            places = [n for n in places if judgements[n].wants_bounds or judgements[n].wants_states]
            evidence.add_bounds([cases[n] for n in places if judgements[n].wants_bounds])
            evidence.add_states([(rows[n], cases[n]) for n in places if judgements[n].wants_states])

    judgements: dict[int, Judgement] = {}
    last = max(case.at for case in cases)
    past = Past(reader, cluster, min(case.since for case in cases), last)
    judge_all(sorted(range(len(cases)), key=lambda n: cases[n].at), past)
    if accused := [n for n, each in judgements.items() if each.verdict == VIOLATION]:
        decisions = [(cases[n].at, cases[n].preemptor.created_at or cases[n].at) for n in accused]
        oldest = dict(zip(accused, past.oldest_snapshots(decisions), strict=True))
        if blocked := [n for n in accused if oldest[n] < cases[n].since]:
            for n in blocked:
                cases[n].reach_back(oldest[n])
            judge_all(blocked, Past(reader, cluster, min(oldest.values()), last))
    return [Judged(judgements[n], case.preemptor.queue, interrupted[n]) for n, case in enumerate(cases)]

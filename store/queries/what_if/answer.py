"""Loads a window, has it replayed, and puts the answer together."""

import time
from functools import partial

from sqlalchemy import select

from history.admission.record.sweep import Sweep
from history.admission.setup.configuration import KINDS, configuration_of
from history.contract.decisions.what_if import WhatIf, WhatIfQuery
from history.errors import NotFoundError, UsageError
from history.lifecycle.revisions import newest_of_each_name
from history.replay import wording
from history.replay.arrivals import arrival_of
from history.replay.comparison import compare
from history.replay.experiment import Experiment
from history.replay.proposals.proposal import Proposal
from history.replay.proposals.schema import SPECS
from history.replay.timings import Stopwatch
from history.reports.window import recorded_window
from history.times import TICK, Period, from_seconds
from store.queries.effort import EFFORT, carry_out
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_during
from store.queries.reporting.accounts import RIGHTS, kinds_that_matter
from store.queries.snapshots import Sweeps
from store.queries.what_if.recorded import recorded_curves
from store.queries.what_if.workloads import WorkloadLoader

# The part of the progress bar that loading takes.
_LOADING = 0.25


class _Progress:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._done, self._checked_at = reader, 0.0, time.monotonic()

    def advance(self, part: float) -> None:
        self._done += part
        EFFORT.get().report(self._done)
        # A request that was abandoned is ended by its next statement.
        if time.monotonic() - self._checked_at > 1:
            self._reader.rows(select(1))
            self._checked_at = time.monotonic()


def what_if(reader: Reader, query: WhatIfQuery) -> WhatIf:
    reader.require(*RIGHTS)
    proposal = Proposal(query.apply, query.set)
    cluster, (since, until) = _cluster(reader), _window(reader, query)
    recorded = revisions_during(reader, cluster, KINDS, since, until)
    if not any(each.kind == "ClusterQueue" for each in recorded):
        raise NotFoundError(
            "no ClusterQueue is on record in this window, so there is nothing to replay it with"
        )
    later = revisions_during(reader, cluster, [*SPECS, "Topology", "AdmissionCheck"], until, None)
    applied = proposal.applied_to(recorded, later, since, until)
    sides = [recorded, applied.revisions] if proposal.parts else [recorded]
    sweeps = Sweeps(reader, cluster)
    setups = [sweeps.of_setups(recorded, each, since, until) for each in sides]

    progress = _Progress(reader)
    experiment = _experiment(reader, cluster, (since, until), setups[0], progress)
    tasks = [partial(experiment.run, each, number) for number in range(experiment.runs) for each in setups]
    size = max(1, len(experiment.arrivals))
    runs = carry_out(tasks, lambda done: progress.advance((1 - _LOADING) * done / size))
    on_record = recorded_curves(reader, cluster, since, until, experiment.edges)
    queues = {each.name for side in sides for each in side if each.kind == "ClusterQueue"}
    queues |= {key[0] for key in on_record if key[0]}
    curves = [each.curves for each in runs]
    replays, proposals = curves[:: len(sides)], curves[len(sides) - 1 :: len(sides)]
    items, total = compare(experiment.edges, sorted(queues), on_record, replays, proposals)

    coverage = reader.coverage(kinds_that_matter(reader), query.since, query.until)
    counts, misfit = experiment.counts, wording.misfit(total, experiment.counts)
    features = wording.features(
        [configuration_of(newest_of_each_name(each)) for each in sides], experiment.arrivals
    )
    return WhatIf(
        cluster=cluster,
        since=since,
        until=until,
        proposal=proposal.parts,
        warnings=[
            *filter(None, [misfit]),
            *wording.holes(coverage),
            *features,
            *wording.loops({name for each in runs for name in each.loops}),
            *applied.warnings,
        ],
        fits_record=not misfit,
        items=items,
        total=total,
        times=experiment.times,
        runs=experiment.runs,
        counts=counts,
        assumptions=list(
            wording.assumptions(counts, setups[0].restarted().advance(until - TICK).configuration)
        ),
        summary=wording.summary(items, proposed=bool(proposal.parts)),
        coverage=coverage,
    )


def _cluster(reader: Reader) -> str:
    if len(reader.clusters) > 1:
        raise UsageError(f"a replay is of one cluster; choose one of {', '.join(reader.clusters)}")
    if not reader.clusters:
        raise NotFoundError("nothing is recorded yet")
    return str(reader.clusters[0])


def _window(reader: Reader, query: WhatIfQuery) -> Period:
    """Before the record began, only the Workloads that outlived that time are known."""
    whole = recorded_window(reader.records.values(), None, query.until)
    if whole is None or (since := max(whole[0], query.since or whole[0])) >= whole[1]:
        raise NotFoundError("nothing is on record in this window")
    return since, whole[1]


def _experiment(
    reader: Reader, cluster: str, window: Period, setups: Sweep, progress: _Progress
) -> Experiment:
    since, until = window
    loader = WorkloadLoader(reader, cluster, since, until)
    configuration = setups.restarted().advance(until - TICK).configuration
    arrivals, stopwatch = [], Stopwatch()
    for each in loader.load(configuration, lambda done: progress.advance(_LOADING * done / len(loader))):
        counted_until = reader.open_until(cluster, from_seconds(each.created_at))
        arrivals.append(arrival_of(each, since.timestamp(), counted_until.timestamp()))
        stopwatch.add(each)
    return Experiment(arrivals, since, until, stopwatch.pace)

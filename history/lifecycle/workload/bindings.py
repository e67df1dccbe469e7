"""Which ClusterQueue a Workload waited in. It names only its LocalQueue."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from history.lifecycle.workload.rows import Phase
from history.times import NEVER, SECOND


class QueueBinding(NamedTuple):
    """A LocalQueue's ClusterQueue, which cannot change unless the LocalQueue is made anew."""

    created_at: datetime
    local_queue: str
    cluster_queue: str


def bind_phases(
    phases: Sequence[Phase], local_queues: Sequence[str], bindings: Sequence[QueueBinding]
) -> Iterator[Phase]:
    """`local_queues` go with the phases one to one. For one that is not on record, an admission tells."""
    admitted_by = {
        local_queue: phase.cluster_queue
        for phase, local_queue in zip(phases, local_queues, strict=True)
        if phase.cluster_queue
    }
    for phase, local_queue in zip(phases, local_queues, strict=True):
        if not phase.cluster_queue:
            own = sorted(each for each in bindings if each.local_queue == local_queue)
            if not own or (phase.cause != "missing-queue" and own[0].created_at >= (phase.ended_at or NEVER)):
                phase.cluster_queue = admitted_by.get(local_queue, "")
            for binding in own:
                # Creation times have whole seconds, and kinds arrive on separate streams.
                if binding.created_at < phase.started_at + SECOND:
                    phase.cluster_queue = binding.cluster_queue
                elif (
                    binding.created_at < (phase.ended_at or NEVER)
                    and binding.cluster_queue != phase.cluster_queue
                ):
                    yield replace(phase, ended_at=binding.created_at)
                    phase = replace(
                        phase,
                        cluster_queue=binding.cluster_queue,
                        started_at=binding.created_at,
                        explained_at=None,
                    )
        yield phase

"""Which ClusterQueue a Workload waited in. It names only its LocalQueue."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from history.lifecycle.workload.rows import Phase
from history.times import NEVER, SECOND


class QueueBinding(NamedTuple):
    """A LocalQueue's ClusterQueue, which cannot change unless the LocalQueue is made anew."""

    created_at: datetime
    local_queue: str
    cluster_queue: str


class Binder(Struct):
    """Gives phases their ClusterQueues. Where a LocalQueue is not on record, an admission tells."""

    # By LocalQueue, the ClusterQueue that last admitted the Workload from it.
    admitted_by: dict[str, str] = {}
    # The LocalQueues for which `admitted_by` was all there was to go by.
    guessed: set[str] = set()

    def bind(self, phase: Phase, local_queue: str, bindings: Sequence[QueueBinding]) -> Iterator[Phase]:
        """The phase with its ClusterQueue, in pieces if a LocalQueue was made within it."""
        if not phase.cluster_queue:
            phase = replace(phase)
            own = sorted(each for each in bindings if each.local_queue == local_queue)
            end = phase.ended_at or NEVER
            if not own or (phase.cause != "missing-queue" and own[0].created_at >= end):
                phase.cluster_queue = self.admitted_by.get(local_queue, "")
                self.guessed.add(local_queue)
            for created_at, _, queue in own:
                # Creation times have whole seconds, and kinds arrive on separate streams.
                if created_at < phase.started_at + SECOND:
                    phase.cluster_queue = queue
                elif created_at < end and queue != phase.cluster_queue:
                    yield replace(phase, ended_at=created_at)
                    phase = replace(phase, cluster_queue=queue, started_at=created_at, explained_at=None)
        yield phase

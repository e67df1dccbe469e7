"""What is known of one reservation of quota."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from history.admission.record.sweep import Update
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.journal.observations import version_of
from history.kubernetes.objects import Workload
from history.verdicts.circumstances import Setup, Watched


class AdmissionCase(NamedTuple):
    at: datetime
    workload: Workload
    # As the model reads that write, in the last state before it.
    info: WorkloadInfo | None
    # Oldest first: the states before the write, and some after it.
    before: Sequence[Snapshot]
    after: Sequence[Snapshot]
    # Workloads whose reservations were written just after, and so may have been decided before.
    following: frozenset[str]
    # The changes to Workloads that were seen just after.
    next_updates: Sequence[Update]
    setups: Sequence[Setup]
    watched: Watched
    # If not, `before` has only the last state, which can acquit but not convict.
    whole: bool

    def overtaken(self) -> set[str]:
        """Workloads with a change that was seen just after, but was made before."""
        version = version_of(self.workload)
        return {uid for _, uid, state in self.next_updates if state and version_of(state) < version}

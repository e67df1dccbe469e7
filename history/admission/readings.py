"""What the model has made of the record's objects, kept for the sweeps of one question."""

from collections.abc import Hashable, Sequence

from history.admission.configuration import Configuration, configuration_of
from history.admission.snapshot import Snapshot
from history.admission.workloads import WorkloadInfo, info_of
from history.kubernetes.objects import Workload
from history.lifecycle.revisions import Revision


class Readings:
    def __init__(self) -> None:
        self._configurations: dict[Hashable, Configuration] = {}
        self._infos: dict[Hashable, WorkloadInfo] = {}

    def configuration(
        self, revisions: Sequence[Revision], api_version: str = "", *, shares_reported: bool = False
    ) -> Configuration:
        numbers = ((each.uid, each.number) for each in revisions if each.kind != "Node")
        if (key := (api_version, shares_reported, *numbers)) not in self._configurations:
            self._configurations[key] = configuration_of(
                revisions, api_version, shares_reported=shares_reported
            )
        return self._configurations[key]

    def info(self, workload: Workload, snapshot: Snapshot) -> WorkloadInfo:
        """A sweep keeps its settings just as long as nothing changes that bears on requests."""
        key = id(workload), snapshot.settings
        # A backoff ends by the clock.
        if key not in self._infos or workload.status.requeue_state:
            self._infos[key] = info_of(workload, snapshot.configuration, snapshot.at)
        return self._infos[key]

"""What the model has made of the record's objects, kept for the sweeps of one question."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import msgspec

from history.admission.setup.configuration import Configuration, configuration_of, tree_of
from history.admission.setup.settings import KueueSettings
from history.admission.setup.tree import QuotaTree
from history.admission.state.sizes import Sizes
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo, info_of
from history.kubernetes.objects import Workload
from history.lifecycle.revisions import Revision


class Readings:
    def __init__(self) -> None:
        self._configurations: dict[Hashable, Configuration] = {}
        self._trees: dict[bytes, QuotaTree] = {}
        self._infos: dict[Hashable, WorkloadInfo] = {}
        self._sizes: dict[KueueSettings, dict[bytes, Sizes]] = defaultdict(dict)

    def tree(self, revisions: Sequence[Revision]) -> QuotaTree:
        """Moments often have the same specs, and then they share all that is worked out for a tree."""
        nodes = [each for each in revisions if each.kind in ("ClusterQueue", "Cohort")]
        specs = msgspec.json.encode([(each.kind, each.name, each.spec) for each in nodes])
        if specs not in self._trees:
            self._trees[specs] = tree_of(nodes)
        return self._trees[specs]

    def configuration(
        self, revisions: Sequence[Revision], api_version: str = "", *, shares_reported: bool = False
    ) -> Configuration:
        numbers = ((each.uid, each.number) for each in revisions if each.kind != "Node")
        if (key := (api_version, shares_reported, *numbers)) not in self._configurations:
            self._configurations[key] = configuration_of(
                revisions, api_version, shares_reported=shares_reported, tree=self.tree(revisions)
            )
        return self._configurations[key]

    def info(self, workload: Workload, snapshot: Snapshot) -> WorkloadInfo:
        """A sweep keeps its settings just as long as nothing changes that bears on requests."""
        key = id(workload), snapshot.settings
        # A backoff ends by the clock.
        if key not in self._infos or workload.status.requeue_state:
            self._infos[key] = info_of(
                workload, snapshot.configuration, snapshot.at, self._sizes[snapshot.settings]
            )
        return self._infos[key]

"""What each Workload asked for, as the model sees one that has just arrived."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from history.admission.record.sweep import Update
from history.admission.setup.configuration import Configuration
from history.admission.state.sizes import pod_sets_key
from history.admission.state.workloads import BOOST, REPLACES, WorkloadInfo, info_of
from history.kubernetes.objects import Metadata, Workload, WorkloadSpec, WorkloadStatus
from history.kubernetes.workloads import is_elastic
from history.times import EPOCH

_encode = msgspec.msgpack.Encoder().encode


def whole_state(newest_first: Iterable[Workload]) -> Workload | None:
    """The newest in which no Pod is done yet. It is likeliest to have Kueue's own total of the request."""
    state = None
    for state in newest_first:
        if not state.status.reclaimable_pods:
            break
    return state


class Requests:
    """Most Workloads ask for what another did before, and then share its objects."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._known: dict[bytes, WorkloadInfo] = {}
        self._shapes: dict[bytes, WorkloadInfo] = {}

    def of(self, state: Workload) -> WorkloadInfo:
        metadata, status = state.metadata, state.status
        given = status.admission.pod_set_assignments if status.admission else ()
        totals = [(each.count, each.resource_usage) for each in given] or status.resource_requests
        name = metadata.name if is_elastic(state) else ""
        key = _encode((_asked(state), name, totals))
        if (known := self._known.get(key)) is None:
            known = self._known[key] = self._arriving(state, name)
        created = metadata.creation_timestamp
        return replace(known, uid=metadata.uid, queued_at=created.timestamp() if created else 0.0)

    def over_time(self, updates: Sequence[Update]) -> list[tuple[float, WorkloadInfo]]:
        """For a Workload that was edited."""
        states = [(each.at, each.state) for each in updates if each.state]
        stretches = (list(same) for _, same in groupby(states, key=lambda each: _asked(each[1])))
        return [
            (stretch[0][0].timestamp(), self.of(state))
            for stretch in stretches
            if (state := whole_state(each for _, each in reversed(stretch)))
        ]

    def _arriving(self, state: Workload, name: str) -> WorkloadInfo:
        """Its gates, its variants and all that happened to it are left behind."""
        status = WorkloadStatus(
            admission=state.status.admission, resource_requests=state.status.resource_requests
        )
        info = info_of(replace(state, status=status), self._configuration, EPOCH)
        bare = Workload(Metadata(name, "", state.metadata.namespace), WorkloadSpec())
        twin = self._shapes.setdefault(info.shape, info)
        return replace(
            info,
            shape=twin.shape,
            pod_sets=twin.pod_sets,
            state=bare,
            held=None,
            allowed_flavors=(),
            # Kueue admitted it, so the LimitRanges of that time allowed it.
            out_of_range=None if status.admission else info.out_of_range,
        )


def _asked(state: Workload) -> object:
    metadata, spec = state.metadata, state.spec
    marks = metadata.annotations.get(BOOST), metadata.annotations.get(REPLACES)
    return metadata.namespace, spec.queue_name, spec.priority, marks, pod_sets_key(state)

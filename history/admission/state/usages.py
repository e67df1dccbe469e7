"""Admission fair sharing: what each LocalQueue has used, by which its Workloads are ordered."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import inf

from history.admission.setup.configuration import Configuration, LocalQueueKey
from history.admission.setup.tree import QuotaNode
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.objects import Usage
from history.kubernetes.quantities import parse_quantities
from history.kubernetes.specs import from_units


def weighted_usages(
    configuration: Configuration,
    queue: QuotaNode,
    holders: Iterable[WorkloadInfo],
    samples: Mapping[LocalQueueKey, Usage],
) -> dict[LocalQueueKey, float]:
    """Kueue's last sample, with a penalty for each reservation since, by the LocalQueue's weight."""
    weights, penalties = configuration.settings.resource_weights, defaultdict[LocalQueueKey, float](float)
    for info in holders:
        sampled_at = samples.get(info.local_queue, Usage()).last_update
        if info.reservation and (not sampled_at or info.reservation.at >= sampled_at.timestamp()):
            for (_, name), units in info.reservation.usage.items():
                penalties[info.local_queue] += weights.get(name, 1.0) * from_units(name, units)
    usages = {}
    for key, local_queue in configuration.local_queues.items():
        if local_queue.cluster_queue == queue.name:
            consumed = parse_quantities(samples.get(key, Usage()).consumed_resources)
            usage = sum(weights.get(name, 1.0) * amount for name, amount in consumed.items())
            usage += configuration.settings.entry_penalty * penalties[key]
            usages[key] = usage / local_queue.weight if local_queue.weight > 0 else inf
    return usages

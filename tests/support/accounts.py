"""Shorthand for the tests of the reports."""

from collections import Counter

from history.contract.access import Access
from tests.support.builders import Scene

GPU = "nvidia.com/gpu"


class Tenant(Access):
    def __init__(self, *namespaces):
        self.own = frozenset(namespaces)

    def namespaces(self, cluster, kind):
        return self.own


def totals(report, field, *keys):
    """The sum of a field over the rows, by these keys."""
    sums = Counter()
    for row in report.items:
        key = tuple(row[name] for name in keys)
        sums[key[0] if len(key) == 1 else key] += row[field]
    return dict(sums)


def short_of(*flavors, resource=GPU):
    reasons = (
        f"insufficient unused quota for {resource} in flavor {each}, 1 more needed" for each in flavors
    )
    return "couldn't assign flavors to pod set main: " + ", ".join(reasons)


def groups(**flavors):
    """A spec's resourceGroups. Each flavor has, by resource, a nominal quota or all the fields of one."""

    def resources(quotas):
        for name, quota in quotas.items():
            yield {"name": name, **(quota if isinstance(quota, dict) else {"nominalQuota": quota})}

    return [
        {"flavors": [{"name": name, "resources": list(resources(each))} for name, each in flavors.items()]}
    ]


class Teams(Scene):
    """Each team has a ClusterQueue, and a namespace with a LocalQueue, of its name."""

    def team(self, name, gpus=4, cohort="all", **spec):
        spec = {
            "resourceGroups": groups(default={GPU: gpus}),
            **({"cohortName": cohort} if cohort else {}),
            **spec,
        }
        self.local_queue(cluster_queue=name, namespace=name)
        return self.thing("ClusterQueue", name, 0, spec, namespace="")

    def submit(self, team, at, gpus=1, name=None, **options):
        options.setdefault("requests", {GPU: gpus})
        return self.workload(self.job(name or f"at-{at}", at, namespace=team), at, **options)

    def hold(self, team, gpus, since, until=None, flavor="default", **options):
        workload = self.submit(team, since, gpus, **options).admit(since, team, flavor)
        return workload if until is None else workload.finish(until)

    def ending(self, at):
        """The watch lines, of a recording that lasts until then."""
        self.node("last", at)
        return self.lines()

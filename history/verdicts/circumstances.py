"""What any verdict rests on: the queues that Kueue may have seen, and what the record covers."""

from collections.abc import Iterable
from typing import NamedTuple

from history.admission.setup.settings import KueueSettings
from history.admission.setup.tree import QuotaTree

# In seconds. Kueue decides on a cache. It is taken to be at most this far behind the API server,
LAG = 10.0
# and at most this far ahead of the decision's timestamp, which is in whole seconds on Kueue's clock.
LEAD = 2.0

# A gap in these leaves no verdict.
VERDICT_KINDS = ("Workload", "ClusterQueue")
NOT_WATCHED = "Workloads and ClusterQueues were not being watched then, so their state is not known."


class Setup(NamedTuple):
    """One state of the queues and of Kueue's settings."""

    tree: QuotaTree
    settings: KueueSettings
    # ClusterQueues and Cohorts, by kind and name, that were first seen later and may have differed then.
    unseen: frozenset[tuple[str, str]] = frozenset()


class Watched(NamedTuple):
    """What the record covers."""

    # Workloads and ClusterQueues at the moment of the decision.
    then: bool
    # The kinds that were watched for all the time that Kueue's cache may reflect.
    throughout: frozenset[str]
    # No namespace is known to be left out.
    all_namespaces: bool

    def doubt(self, kinds: Iterable[str] = ()) -> str | None:
        """Why a failed check proves nothing, if it rests on these kinds as well as the `VERDICT_KINDS`."""
        if missed := [
            kind for kind in dict.fromkeys((*VERDICT_KINDS, *kinds)) if kind not in self.throughout
        ]:
            return f"But a change to a {' or '.join(missed)} just before or after may have been missed."
        return None

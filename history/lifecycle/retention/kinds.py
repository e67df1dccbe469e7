"""What outlasts any age."""

from history.journal.observations import Absence, Observation, Pruning, Span, subject_of
from history.kubernetes.events import Event
from history.kubernetes.kinds import KINDS, KUEUE_GROUP, SETTINGS

CONFIG_KINDS = {SETTINGS, *(kind.name for kind in KINDS if kind.shape == "config")}
# These are small, and explain Workloads that outlive them.
PERMANENT_KINDS = {
    SETTINGS,
    "Namespace",
    *(kind.name for kind in KINDS if kind.shape == "config" and kind.group == KUEUE_GROUP),
}


def is_lasting(observation: Observation) -> bool:
    """Whether its age alone never makes it due for pruning. A Node's states go only with its deletion."""
    seen, kind = observation.object, subject_of(observation).kind
    if isinstance(seen, Span | Pruning):
        return True
    if isinstance(seen, Event) or kind not in CONFIG_KINDS:
        return False
    return kind in PERMANENT_KINDS or not (observation.type == "DELETED" or isinstance(seen, Absence))

"""How Kueue itself was configured, as far as the record shows."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from typing import NamedTuple

from history.kubernetes.specs import Spec, amounts_in, entries, section, text, texts

# A switch is anything that changes a rule: a setting, a feature gate, or the release.
FAIR_SHARING = "fairSharing"
FINAL_SHARE = "fairSharing.preemptionStrategies: LessThanOrEqualToFinalShare"
INITIAL_SHARE = "fairSharing.preemptionStrategies: LessThanInitialShare"
BLOCK_ADMISSION = "waitForPodsReady.blockAdmission"
REQUEUE_BY_CREATION = "waitForPodsReady.requeuingStrategy.timestamp: Creation"
ADMISSION_FAIR_SHARING = "admissionFairSharing"
IGNORE_UNDECLARED = "resources.quotaCheckStrategy: IgnoreUndeclared"
PRIORITY_BOOST = "PriorityBoost"
PRIORITY_SORTING = "PrioritySortingWithinCohort"
TIMESTAMP_BUFFER = "SchedulerTimestampPreemptionBuffer"
PREEMPT_WITHIN_NOMINAL = "FairSharingPreemptWithinNominal"
NON_BORROWING_FIRST = "FairSharingPrioritizeNonBorrowing"
EQUIVALENCE_HASHING = "SchedulingEquivalenceHashing"
HIERARCHICAL_PREEMPTION = "Kueue 0.12 or later"
FLAVOR_NEEDS_VICTIMS = "Kueue 0.12.3 or later"
STICKY_HEAD = "Kueue 0.14.1 or later"
TIES_BY_UID = "Kueue 0.15.5 or later"
PREFERENCE_AS_NAMED = "Kueue 0.16.2 or later"
OWN_LABELS_ONLY = "Kueue 0.18.2 or later"
AWAITS_REPLACEMENTS = "Kueue 0.18.3 or later"

# (minor, patch)
Release = tuple[int, int]
_NEWEST = (999, 0)
# From which release each is on by default, after the patches of earlier ones that it was backported to.
_GATES: dict[str, tuple[Release, ...]] = {
    PRIORITY_BOOST: (),
    TIMESTAMP_BUFFER: (),
    PRIORITY_SORTING: ((0, 0),),
    PREEMPT_WITHIN_NOMINAL: ((15, 6), (16, 3)),
    NON_BORROWING_FIRST: ((15, 5), (16, 2)),
    EQUIVALENCE_HASHING: ((18, 0),),
}
RELEASES: dict[str, tuple[Release, ...]] = {
    HIERARCHICAL_PREEMPTION: ((12, 0),),
    FLAVOR_NEEDS_VICTIMS: ((12, 3),),
    STICKY_HEAD: ((13, 6), (14, 1)),
    TIES_BY_UID: ((15, 5), (16, 2)),
    PREFERENCE_AS_NAMED: ((16, 2),),
    OWN_LABELS_ONLY: ((17, 6), (18, 2)),
    AWAITS_REPLACEMENTS: ((17, 7), (18, 3)),
}
# A queue that asks for admission fair sharing most likely gets it.
_LIKELY = (FINAL_SHARE, INITIAL_SHARE, ADMISSION_FAIR_SHARING)

_TAG = re.compile(r":v?0\.([0-9]{1,3})\.([0-9]{1,3})")
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ms|h|m|s)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


class Transformation(NamedTuple):
    outputs: dict[str, float]
    retains_input: bool
    multiply_by: str


class KueueSettings:
    """`recorded` has the switches that are on record. `on` guesses the others, and notes that it did."""

    def __init__(self, config: Spec, recorded: Mapping[str, bool], likely: Release = _NEWEST) -> None:
        self.recorded = dict(recorded)
        self.guessed: dict[str, bool] = {}
        self.source = config, self.recorded
        self._likely = likely
        resources, sharing = section(config, "resources"), section(config, "admissionFairSharing")
        self.excluded_prefixes = tuple(texts(resources, "excludeResourcePrefixes"))
        self.transformations = {
            text(each, "input"): Transformation(
                amounts_in(each, "outputs"), text(each, "strategy") != "Replace", text(each, "multiplyBy")
            )
            for each in entries(resources, "transformations")
        }
        self.resource_weights = amounts_in(sharing, "resourceWeights")
        half_life = _seconds(text(sharing, "usageHalfLifeTime"))
        interval = _seconds(text(sharing, "usageSamplingInterval", default="5m"))
        # The part of its request that an admission adds to its LocalQueue's usage until the next sample.
        self.entry_penalty: float = 1 - 0.5 ** (interval / half_life) if half_life else 0.0
        strategies = texts(section(config, "fairSharing"), "preemptionStrategies")
        self.initial_share_first = strategies[:1] == ["LessThanInitialShare"]

    def on(self, switch: str) -> bool:
        if (value := self.recorded.get(switch)) is None and (value := self.guessed.get(switch)) is None:
            since = _GATES.get(switch, RELEASES.get(switch))
            value = switch in _LIKELY if since is None else _has(self._likely, since)
            self.guessed[switch] = value
        return value

    def possible(self, switch: str) -> tuple[bool, ...]:
        """The likelier value first."""
        value = self.on(switch)
        return (value,) if switch in self.recorded else (value, not value)

    def assuming(self, switches: Mapping[str, bool]) -> "KueueSettings":
        twin = copy(self)
        twin.recorded, twin.guessed = self.recorded | dict(switches), {}
        return twin


def read_settings(
    specs: Iterable[Spec], api_version: str = "", *, shares_reported: bool = False
) -> KueueSettings:
    """From the specs of the KueueSettings objects of one moment, and from what Kueue's objects give away.

    `api_version` is that of a queue or a Workload. Kueue reports shares only under fair sharing.
    """
    deployment: Spec = {}
    config: Spec = {}
    for spec in specs:
        if "image" in spec:
            deployment = spec
        elif "configVersion" in spec:
            config = spec
    oldest, newest = _releases(deployment, api_version or text(config, "configVersion"))
    # The command line and the ConfigMap can both set gates, so a default holds only if both are on record.
    defaults = RELEASES | (_GATES if deployment and config else {})
    recorded = {
        switch: _has(oldest, since)
        for switch, since in defaults.items()
        if oldest == newest or not since or since[-1] <= oldest
    }
    recorded |= _configured(config) if config else {}
    gates = {**section(config, "featureGates"), **section(deployment, "featureGates")}
    recorded |= {name: on for name, on in gates.items() if isinstance(on, bool)}
    if recorded.get("AdmissionFairSharing") is False:
        recorded[ADMISSION_FAIR_SHARING] = False
    if recorded.get("DisableWaitForPodsReady"):
        recorded[BLOCK_ADMISSION] = recorded[REQUEUE_BY_CREATION] = False
    if not recorded.get("QuotaCheckStrategy", newest >= (19, 0)):
        recorded[IGNORE_UNDECLARED] = False
    if shares_reported and not config:
        recorded[FAIR_SHARING] = True
    # What is only likely: an older API version is also served by later releases.
    likely = (14, 8) if api_version.endswith("/v1beta1") and newest == _NEWEST else newest
    return KueueSettings(config, recorded, likely)


def _has(release: Release, since: tuple[Release, ...]) -> bool:
    return any(release >= each for each in since if each[0] == release[0] or each == since[-1])


def _releases(deployment: Spec, api_version: str) -> tuple[Release, Release]:
    """The oldest and the newest that it can be."""
    if tag := _TAG.search(text(deployment, "image")):
        return (int(tag[1]), int(tag[2])), (int(tag[1]), int(tag[2]))
    return (15 if api_version.endswith("/v1beta2") else 0, 0), _NEWEST


def _configured(config: Spec) -> dict[str, bool]:
    fair, ready = section(config, "fairSharing"), section(config, "waitForPodsReady")
    strategies = texts(fair, "preemptionStrategies")
    # v1beta1 has a switch in each section. Later, the section's presence turns it on.
    old = text(config, "configVersion").endswith("/v1beta1")
    waits = ready.get("enable") is True or not old
    return {
        FAIR_SHARING: fair.get("enable") is True if old else config.get("fairSharing") is not None,
        FINAL_SHARE: not strategies or "LessThanOrEqualToFinalShare" in strategies,
        INITIAL_SHARE: not strategies or "LessThanInitialShare" in strategies,
        BLOCK_ADMISSION: waits and ready.get("blockAdmission", old) is True,
        REQUEUE_BY_CREATION: text(section(ready, "requeuingStrategy"), "timestamp") == "Creation",
        ADMISSION_FAIR_SHARING: config.get("admissionFairSharing") is not None,
        IGNORE_UNDECLARED: text(section(config, "resources"), "quotaCheckStrategy") == "IgnoreUndeclared",
    }


def _seconds(duration: str) -> float:
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(duration))

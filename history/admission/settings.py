"""How Kueue itself was configured, as far as the record shows."""

from collections.abc import Iterable
from typing import NamedTuple

from history.kubernetes.specs import Spec, section, text


class KueueSettings(NamedTuple):
    """None means that it is not on record."""

    fair_sharing: bool | None = None
    # Empty for Kueue's default, which is both strategies.
    preemption_strategies: tuple[str, ...] = ()
    # Only the gates that were set, as (name, on). Those on the command line come last.
    feature_gates: tuple[tuple[str, bool], ...] = ()
    # Both the Deployment and the ConfigMap are on record, so a gate that is not listed has its default.
    complete: bool = False

    def gate(self, name: str, *, default: bool) -> bool | None:
        return dict(self.feature_gates).get(name, default if self.complete else None)


def read_settings(specs: Iterable[Spec]) -> KueueSettings:
    """From the specs of the KueueSettings objects of one moment."""
    deployment: Spec = {}
    config: Spec = {}
    for spec in specs:
        if "image" in spec:
            deployment = spec
        elif "configVersion" in spec:
            config = spec
    gates = {**section(config, "featureGates"), **section(deployment, "featureGates")}
    strategies = section(config, "fairSharing").get("preemptionStrategies")
    return KueueSettings(
        fair_sharing=_fair_sharing(config) if config else None,
        preemption_strategies=tuple(map(str, strategies)) if isinstance(strategies, list) else (),
        feature_gates=tuple((name, on) for name, on in gates.items() if isinstance(on, bool)),
        complete=bool(deployment and config),
    )


def _fair_sharing(config: Spec) -> bool:
    # v1beta1 has a switch. Later, the section's presence turns it on.
    if text(config, "configVersion").endswith("/v1beta1"):
        return section(config, "fairSharing").get("enable") is True
    return config.get("fairSharing") is not None

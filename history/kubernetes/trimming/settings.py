"""What is kept of Kueue's own settings. Its Deployment and ConfigMap are never stored whole."""

import re
from datetime import datetime
from typing import Any

import msgspec
import yaml

from history.kubernetes.kinds import SETTINGS
from history.kubernetes.objects import Config, Metadata
from history.kubernetes.specs import section, text
from history.kubernetes.trimming.decoding import cleaned

_CONFIG_KEYS = (
    "featureGates",
    "fairSharing",
    "admissionFairSharing",
    "waitForPodsReady",
    "manageJobsWithoutQueueName",
    "managedJobsNamespaceSelector",
)
# Of these sections only some keys are kept: `multiKueue` can also hold a credential plugin's command.
_SECTION_KEYS = {
    "resources": ("excludeResourcePrefixes", "transformations", "quotaCheckStrategy", "deviceClassMappings"),
    "multiKueue": ("gcInterval", "origin", "workerLostTimeout", "dispatcherName"),
}
# As Go reads it: with one dash or two, and only the last one counts.
_GATES_FLAG = re.compile(r"(?<!\S)--?feature-gates[= ](\S*)")
_BOOLEANS = dict.fromkeys(("true", "t", "1"), True) | dict.fromkeys(("false", "f", "0"), False)


def from_deployment(deployment: dict[str, Any]) -> dict[str, Any]:
    containers = deployment.get("spec", {}).get("template", {}).get("spec", {}).get("containers") or [{}]
    manager = next((each for each in containers if each.get("name") == "manager"), containers[0])
    words = " ".join([*manager.get("command", []), *manager.get("args", [])])
    gates = {}
    for flag in _GATES_FLAG.findall(words)[-1:]:
        for pair in flag.split(","):
            gate, _, value = pair.partition("=")
            if gate.isalnum() and value.lower() in _BOOLEANS:
                gates[gate] = _BOOLEANS[value.lower()]
    return {"image": manager.get("image", ""), "featureGates": gates}


def from_config_map(config_map: dict[str, Any]) -> dict[str, Any]:
    for content in config_map.get("data", {}).values():
        try:
            document = yaml.safe_load(content)
        except (yaml.YAMLError, ValueError, RecursionError):
            continue
        if isinstance(document, dict) and document.get("kind") == "Configuration":
            kept = {key: document[key] for key in _CONFIG_KEYS if key in document}
            for name, keys in _SECTION_KEYS.items():
                if part := {key: value for key, value in section(document, name).items() if key in keys}:
                    kept[name] = part
            return {"configVersion": str(document.get("apiVersion", "")), **_as_json(kept)}
    return {}


def from_lease(lease: dict[str, Any]) -> dict[str, Any]:
    """Who leads, and since when. Not `renewTime`, which changes every few seconds."""
    return {key: text(section(lease, "spec"), key) for key in ("holderIdentity", "acquireTime")}


READERS = {"Deployment": from_deployment, "ConfigMap": from_config_map, "Lease": from_lease}


def _as_json(settings: dict[str, Any]) -> dict[str, Any]:
    """YAML also has dates, sets and keys that are not text. Keep them as the journal will read them back."""
    return msgspec.json.decode(msgspec.json.encode(cleaned(settings)), type=dict[str, Any])


def kubernetes_version(version: str, now: datetime) -> Config:
    """The version has no object of its own, so the time of asking orders its states."""
    metadata = Metadata("kubernetes", "kubernetes-version", resource_version=str(int(now.timestamp())))
    return Config(SETTINGS, metadata, spec={"kubernetesVersion": version})

"""What an operator has chosen to record."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from history.kubernetes.kinds import KINDS, LEADER_LEASE, SETTINGS, Kind
from history.kubernetes.objects import Ref


@dataclass(frozen=True)
class Rules:
    """Annotations, labels and namespaces are glob patterns."""

    keep_annotations: tuple[str, ...] = ()
    drop_labels: tuple[str, ...] = ()
    only_namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    extra_kinds: tuple[Kind, ...] = ()
    kueue_namespace: str = "kueue-system"
    kueue_deployment: str = "kueue-controller-manager"
    kueue_config_map: str = "kueue-manager-config"

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return KINDS + self.extra_kinds

    def settings_name(self, kind: Kind) -> str:
        return {"Deployment": self.kueue_deployment, "ConfigMap": self.kueue_config_map}.get(
            kind.name, LEADER_LEASE
        )

    def holds_settings(self, kind: Kind, namespace: str, name: str) -> bool:
        """Whether this Deployment, ConfigMap or Lease is Kueue's own."""
        return (namespace, name) == (self.kueue_namespace, self.settings_name(kind))

    @property
    def filters_namespaces(self) -> bool:
        return bool(self.only_namespaces or self.exclude_namespaces)

    def records_namespace(self, namespace: str) -> bool:
        if not namespace:
            return True
        wanted = not self.only_namespaces or matches(namespace, self.only_namespaces)
        return wanted and not self.excludes(namespace)

    def records(self, about: Ref) -> bool:
        """Whether what is about this object is recorded. A Namespace lies in itself."""
        namespace = about.name if about.kind == "Namespace" else about.namespace
        return about.kind == SETTINGS or self.records_namespace(namespace)

    def excludes(self, namespace: str) -> bool:
        return matches(namespace, self.exclude_namespaces)


@lru_cache(maxsize=4096)
def matches(text: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)

"""What the list and the watch of one kind share."""

from dataclasses import dataclass

from history.journal.filters import filter_of
from history.kubernetes.kinds import SETTINGS, Kind
from history.kubernetes.rules import Rules
from ingest.kubernetes.client import ApiServer, Query
from ingest.kubernetes.discovery import Discovery
from ingest.kubernetes.pace import Pace
from ingest.kubernetes.stats import Stats
from ingest.watch.writer import Writer
from store.postgres.database import Database


@dataclass(frozen=True)
class KindSource:
    kind: Kind
    rules: Rules
    api: ApiServer
    discovery: Discovery
    database: Database
    cluster: str
    writer: Writer
    pace: Pace
    stats: Stats
    # If set, only this one is followed.
    namespace: str = ""

    @property
    def watched_namespace(self) -> str:
        """Empty for the whole cluster."""
        return self.rules.kueue_namespace if self.is_settings else self.namespace

    @property
    def is_settings(self) -> bool:
        return self.kind.shape == "settings"

    @property
    def name(self) -> str:
        """A kind that shares its name with Kueue's settings, or with an earlier kind, goes by Kind.group."""
        namesakes = [each for each in self.rules.kinds if each.name == self.kind.name]
        first = min(namesakes, key=lambda each: each.shape != "settings")
        return self.kind.name if first == self.kind else f"{self.kind.name}.{self.kind.group}"

    @property
    def recorded_as(self) -> str:
        return SETTINGS if self.is_settings else self.kind.name

    @property
    def selector(self) -> Query:
        if self.is_settings:
            return {"fieldSelector": f"metadata.name={self.rules.settings_name(self.kind)}"}
        return {}

    @property
    def scope(self) -> str:
        """Which objects are recorded. A cursor holds only while this stays the same."""
        rules = self.rules
        if self.namespace:
            return self.namespace
        if self.is_settings:
            return f"{rules.kueue_namespace}/{rules.settings_name(self.kind)}"
        if not self.kind.namespaced and self.kind.name != "Namespace":
            return ""
        return filter_of(rules.only_namespaces, rules.exclude_namespaces)

    @property
    def named_namespaces(self) -> list[str]:
        """Those to watch one by one if the whole cluster is forbidden. A pattern names none."""
        wanted = self.rules.only_namespaces
        if (
            self.is_settings
            or not self.kind.namespaced
            or any(sign in each for each in wanted for sign in "*?[")
        ):
            return []
        return sorted({each for each in wanted if self.rules.records_namespace(each)})

    def answers_for(self, namespace: str, name: str) -> bool:
        """Whether a list would have this object if it still existed."""
        if self.is_settings:
            return f"{namespace}/{name}" == self.scope
        return self.rules.records_namespace(namespace)

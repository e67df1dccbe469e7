"""Edits to queues, quotas and settings."""

from datetime import datetime
from typing import Annotated, Any

from history.contract.question import ListQuery, Namespace, Question, about
from history.contract.wire import Page, Wire
from history.errors import UsageError
from history.kubernetes.kinds import KINDS, KUEUE_GROUP, SETTINGS

CONFIG_KINDS = (*(kind.name for kind in KINDS if kind.shape == "config"), SETTINGS)
# Nodes, volumes and the like change too often to be listed unasked.
USUAL_CONFIG_KINDS = (
    *(kind.name for kind in KINDS if kind.shape == "config" and kind.group == KUEUE_GROUP),
    "PriorityClass",
    SETTINGS,
)


class ChangesQuery(ListQuery, kw_only=True, frozen=True):
    kind: Annotated[
        str | None,
        about(
            f"One of {', '.join(CONFIG_KINDS)}. By default Kueue's own and PriorityClass, or any with a name."
        ),
    ] = None
    name: Annotated[str | None, about("The object's name.")] = None
    namespace: Namespace = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind and not self.kinds:
            raise UsageError(f"kind: {self.kind!r} is not one of {', '.join(CONFIG_KINDS)}")

    @property
    def kinds(self) -> tuple[str, ...]:
        if self.kind is None:
            return CONFIG_KINDS if self.name else USUAL_CONFIG_KINDS
        return tuple(kind for kind in CONFIG_KINDS if kind.lower() == self.kind.lower())


class FieldChange(Wire):
    """`path` is within the spec, or begins with `metadata`. Null stands for a field that is absent."""

    path: str
    before: Any
    after: Any


class ConfigChange(Wire, kw_only=True):
    """`type` is `created`, `edited` or `deleted`. `before` and `after` are whole specs."""

    cluster: str
    at: datetime
    type: str
    kind: str
    namespace: str | None
    name: str
    uid: str
    changes: list[FieldChange]
    # The program that wrote it, as it named itself.
    manager: str | None
    # The user, where an audit log says.
    actor: str | None
    # It was found afterwards, so it may stand for several edits, made at other times.
    inferred: bool
    before: dict[str, Any] | None
    after: dict[str, Any] | None


CONFIG_CHANGES = Question(
    "listConfigChanges",
    "/config-changes",
    "Edits to queues, quotas and settings, newest first",
    ChangesQuery,
    Page[ConfigChange],
)

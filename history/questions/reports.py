"""The reports: accounting and audit."""

import re
from collections.abc import Sequence
from datetime import UTC, tzinfo
from typing import Annotated, ClassVar

from history.errors import UsageError
from history.questions.common import WindowQuery, about
from history.reports.steps import Step
from history.times import parse_zone

LABEL, ANNOTATION = "label:KEY", "annotation:KEY"

_METADATA_GROUP = re.compile(r"(label|annotation):[A-Za-z0-9][-A-Za-z0-9_./]{0,316}")
_MOST_GROUPS = 16


class ReportQuery(WindowQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = ()
    DEFAULT_GROUPS: ClassVar[Sequence[str]] = ()

    group_by: Annotated[str | None, about("What to group by, separated by commas.")] = None
    step: Annotated[Step | None, about("A row for each hour, day or month, not one for the window.")] = None
    timezone: Annotated[str | None, about("For days and steps, such as Europe/Berlin. By default UTC.")] = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.groups) > _MOST_GROUPS:
            raise UsageError(f"groupBy: give at most {_MOST_GROUPS} groups")
        for name in self.groups:
            metadata = _METADATA_GROUP.fullmatch(name)
            if (f"{metadata[1]}:KEY" if metadata else name) not in self.GROUPS:
                raise UsageError(f"groupBy: unknown group {name!r}; the groups are {', '.join(self.GROUPS)}")

    @property
    def groups(self) -> list[str]:
        names = self.group_by.split(",") if self.group_by else self.DEFAULT_GROUPS
        return list(dict.fromkeys(name.strip() for name in names))

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone) if self.timezone else UTC

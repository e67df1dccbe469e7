"""What a question is, and how its parameters are read from text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from history.contract.periods import PERIODS, parse_period
from history.contract.tabular import page_to_csv
from history.contract.wire import Page
from history.errors import UsageError
from history.times import parse_time, parse_zone

PREFIX = "/api/v1"
MOST_ITEMS = 1000

_TIME = "RFC 3339, a date, an age such as 36h or 7d, today or yesterday."
# Whether a day stands for its end.
_TIME_PARAMETERS = {"since": False, "until": True, "at": True}


def about(description: str) -> Meta:
    return Meta(description=description)


def several(text: str | None) -> list[str]:
    """The values of a filter that takes several, with commas between them."""
    return [each for part in text.split(",") if (each := part.strip())] or [text] if text else []


def plain(name: str) -> str:
    """ClusterQueue, cluster-queue, cluster_queue and `cluster queue` are one name."""
    return re.sub(r"[-_\s]", "", name).lower()


Cluster = Annotated[str | None, about("One cluster. By default, all that you may see.")]
Namespace = Annotated[str | None, about("One namespace.")]
At = Annotated[datetime | None, about(f"As of this moment: {_TIME}")]
Node = Annotated[str | None, about("A node's name.")]
Limit = Annotated[int, Meta(ge=1, le=MOST_ITEMS, description="The most items in one page.")]
Cursor = Annotated[str | None, about("The nextCursor of the page before.")]
SEVERAL = "Several take commas."
REASONS = f"In any letter case. {SEVERAL}"


class Query(Struct, rename="camel", kw_only=True, frozen=True):
    cluster: Cluster = None


class WindowQuery(Query, kw_only=True, frozen=True):
    since: Annotated[datetime | None, about(f"The window's start: {_TIME}")] = None
    until: Annotated[datetime | None, about(f"The window's end, which it leaves out: {_TIME}")] = None
    # `Question.parse` turns it into the other two.
    period: Annotated[str | None, about(f"In place of since and until: {PERIODS}.")] = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            since, until = (each.isoformat(timespec="seconds") for each in (self.since, self.until))
            raise UsageError(f"the window runs backward: since {since} is after until {until}")


class ListQuery(WindowQuery, kw_only=True, frozen=True):
    limit: Limit = 100
    cursor: Cursor = None


class ObjectQuery(Query, kw_only=True, frozen=True):
    uid: str


Q = TypeVar("Q", bound=Query)
A = TypeVar("A")


@dataclass(frozen=True)
class Question(Generic[Q, A]):
    """`path` is under `PREFIX`. Its placeholders are fields of the query."""

    operation_id: str
    path: str
    summary: str
    query: type[Q]
    answer: type[A]
    # With this, the route also takes format=csv.
    to_csv: Callable[[A], str] | None = None

    def __post_init__(self) -> None:
        if self.is_list and not self.to_csv:
            object.__setattr__(self, "to_csv", partial(page_to_csv, self.answer))

    @property
    def is_list(self) -> bool:
        return issubclass(get_origin(self.answer) or self.answer, Page)

    @property
    def path_parameters(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    def parse(self, parameters: Mapping[str, str], zone: tzinfo = UTC) -> Q:
        """Reads parameters by their HTTP names. An unknown one is an error: no typo may widen an audit."""
        known = {field.encode_name: field.type for field in msgspec.structs.fields(self.query)}
        values: dict[str, Any] = dict(parameters)
        now = datetime.now(UTC)
        for name, text in parameters.items():
            if name not in known:
                options = ", ".join(sorted(set(known) - set(self.path_parameters)))
                raise UsageError(f"unknown parameter {name!r}; the parameters are {options}")
            if not text or "\0" in text or re.search("[\ud800-\udfff]", text):
                raise UsageError(f"{name}: {'not valid text' if text else 'the value is empty'}")
        for name in ("timezone", "period", *_TIME_PARAMETERS):
            try:
                if name in parameters and name == "timezone":
                    zone = parse_zone(parameters[name])
                elif name in parameters and name == "period":
                    if "since" in parameters or "until" in parameters:
                        raise ValueError("give either a period or since and until, not both")
                    values["since"], values["until"] = parse_period(values.pop(name), now, zone)
                elif name in parameters:
                    values[name] = parse_time(parameters[name], now, zone, end_of_day=_TIME_PARAMETERS[name])
            except ValueError as error:
                raise UsageError(f"{name}: {error}") from None
        try:
            return msgspec.convert(values, self.query, strict=False)
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `$.")
            name = where.rstrip("`")
            if name in parameters and (choices := _choices(known[name])):
                problem = f"{parameters[name]!r} is not one of {', '.join(choices)}"
            elif name in parameters:
                problem = re.sub(r"Expected `int[^`]*`(, got `str`)?", "give a whole number", problem)
            raise UsageError(f"{name}: {problem}" if where else problem) from None


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def as_parameters(query: Query) -> dict[str, str]:
    """The inverse of `Question.parse`."""
    values = msgspec.to_builtins(query)
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in values.items()
        if value is not None
    }

"""One request for a page: what it asked for, and the history as its reader may see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from api.service import AnyRequest, history_for, parameters_of
from api.web.links import Links, Value, as_texts
from api.web.moments import exact_clock, is_relative, parse_moment
from api.web.wording import clock
from history.contract.caveats import Caveats
from history.contract.periods import parse_period
from history.contract.question import A, Q, Query, Question, WindowQuery
from history.contract.record.status import STATUS, ClusterStatus
from history.contract.wire import Coverage, Page
from history.errors import ForbiddenError, HistoryError, NotFoundError, UnavailableError, UsageError
from history.times import EPOCH, TICK, end_of_second, parse_time, parse_zone

T = TypeVar("T")

_ON_EVERY_PAGE = ("cluster", "timezone")


@dataclass(frozen=True)
class Missing:
    """Stands for a part of a page that could not be had. The rest of the page still shows."""

    error: HistoryError

    def __bool__(self) -> bool:
        return False

    @property
    def is_unrecorded(self) -> bool:
        return isinstance(self.error, NotFoundError)


@dataclass(frozen=True)
class ChartWindow:
    """`start` and `end` are drawn. `since` and `until` are asked, and None reaches as far as the record."""

    start: datetime
    end: datetime
    since: datetime | None
    until: datetime | None

    @property
    def bounds(self) -> dict[str, Value]:
        return {"since": self.since, "until": self.until}


def required(part: T | Missing) -> T:
    if isinstance(part, Missing):
        raise part.error
    return part


def refuse_unknown_names(*parts: object) -> None:
    """For parts that have the reader's filters: a typing error must not pass for an empty answer."""
    for each in parts:
        if isinstance(each, Missing) and each.is_unrecorded:
            raise each.error


class Visit:
    def __init__(self, request: AnyRequest, fields: Sequence[str] = ()) -> None:
        """Cannot fail, so that an error page has a Visit too. `fields` are the page's own parameters.

        A page that takes a window takes a `period` too.
        """
        fields = [each for name in fields for each in (("until", "period") if name == "until" else (name,))]
        self.request, self.fields = request, fields
        self.user: str | None = request.state.get("user")
        known = (*fields, *_ON_EVERY_PAGE)
        offered = request.query_params.multi_items()
        self.given = {name: text.strip() for name, text in offered if name in known and text.strip()}
        self.cluster = self.given.get("cluster")
        self.links = Links(quote("/" + request.scope["path"].lstrip("/")), self.given)
        self.zone: tzinfo = UTC
        self.clusters: list[ClusterStatus] = []
        self.since: datetime | None = None
        self.until: datetime | None = None
        self.at: datetime | None = None

    def begin(self) -> None:
        """Checks what all pages share, and finds out what is on record."""
        self.clusters = history_for(self.request).ask(STATUS, Query()).clusters
        self.links.several_clusters = len(self.clusters) > 1
        try:
            self.zone = parse_zone(self.given.get("timezone", "UTC"))
        except ValueError as error:
            del self.given["timezone"]
            raise UsageError(f"timezone: {error}") from None
        names = [each.cluster for each in self.clusters]
        if names and self.cluster and self.cluster not in names:
            del self.given["cluster"]
            raise NotFoundError(f"no cluster is recorded as {self.cluster!r}; there are: {', '.join(names)}")
        known = sorted((*self.fields, *_ON_EVERY_PAGE))
        for name in parameters_of(self.request):
            if name not in known:
                raise UsageError(f"unknown parameter {name!r}; this page takes {', '.join(known)}")
        self.since = self._time("since", partial(parse_time, end_of_day=False))
        self.until = self._time("until", partial(parse_time, end_of_day=True))
        self.at = self._time("at", parse_moment)
        if "period" in self.given:
            if self.since or self.until:
                raise UsageError("period: give either a period or since and until, not both")
            try:
                self.since, self.until = parse_period(self.given["period"], datetime.now(UTC), self.zone)
            except ValueError as error:
                raise UsageError(f"period: {error}") from None
        # Refuses a window that runs backward.
        WindowQuery(since=self.since, until=self.until)

    @property
    def through_at(self) -> datetime | None:
        """The `until` of what had happened by `at`. A window leaves out its end, and a moment does not."""
        return self.at and self.at + TICK

    @property
    def is_past_the_record(self) -> bool:
        return self.at is not None and self.at > end_of_second(self.record_end)

    def clock(self, moment: datetime) -> str:
        """The page's own moment has its fraction, if it does not reach to the end of its second."""
        return exact_clock(moment, self.zone, as_of=True) if moment == self.at else clock(moment, self.zone)

    def caveats(self, *answers: Any) -> Caveats:
        """Of the answers that are not missing."""
        return Caveats([each.coverage for each in answers if each], self.clock)

    def _time(self, name: str, parse: Callable[[str, datetime, tzinfo], datetime]) -> datetime | None:
        if name not in self.given:
            return None
        try:
            return parse(self.given[name], datetime.now(UTC), self.zone)
        except ValueError as error:
            raise UsageError(f"{name}: {error}") from None

    def pick(self, *names: str) -> dict[str, Value]:
        """These parameters, to hand on to a question."""
        return {name: self._times.get(name, self.given.get(name)) for name in names}

    @property
    def _times(self) -> dict[str, datetime | None]:
        return {"since": self.since, "until": self.until, "at": self.at}

    def in_field(self, name: str) -> str:
        """As it was given, except that a time of day is in the reader's zone."""
        text, moment = self.given.get(name, ""), self._times.get(name)
        return exact_clock(moment, self.zone, as_of=name == "at") if moment and ":" in text else text

    @property
    def in_any_zone(self) -> dict[str, str]:
        """What was given, in a form that means the same instants in another time zone."""
        fixed = {
            name: moment
            for name, moment in self._times.items()
            if moment and not is_relative(self.given.get(name, ""))
        }
        replaced = {"timezone": None, **({"period": None} if self.since else {})}
        texts = {name: exact_clock(moment, UTC, as_of=name == "at") + "Z" for name, moment in fixed.items()}
        return as_texts({**self.given, **texts, **replaced})

    def ask(self, question: Question[Q, A], **parameters: Value) -> A:
        """`parameters` go by their HTTP names."""
        query = question.parse(as_texts({"cluster": self.cluster} | parameters), self.zone)
        return history_for(self.request).ask(question, query)

    def part(self, question: Question[Q, A], **parameters: Value) -> A | Missing:
        try:
            return self.ask(question, **parameters)
        except (ForbiddenError, NotFoundError, UnavailableError) as error:
            return Missing(error)

    def related(self, question: Question[Q, Page[T]], **parameters: Value) -> Page[T] | Missing:
        """A part whose filters the page chose, not the reader: a name that is not on record has no rows."""
        found = self.part(question, **parameters)
        if isinstance(found, Missing) and found.is_unrecorded:
            return Page([], None, Coverage(complete=False, gaps=[]))
        return found

    def rows(self, question: Question[Q, Page[T]], **parameters: Value) -> Page[T]:
        """As `related`, for what the page cannot do without."""
        return required(self.related(question, **parameters))

    @property
    def filters(self) -> set[str]:
        """Those of the page's own parameters that were given."""
        return self.given.keys() & self.fields

    @property
    def chosen_clusters(self) -> list[ClusterStatus]:
        return [each for each in self.clusters if self.cluster in (None, each.cluster)]

    @property
    def record_end(self) -> datetime:
        return self.extent[1]

    @property
    def extent(self) -> tuple[datetime, datetime]:
        """The first and last moments on record."""
        chosen = self.chosen_clusters
        last = max((each.last_at for each in chosen if each.last_at), default=datetime.now(UTC))
        firsts = [max(each.first_at, each.pruned_before or EPOCH) for each in chosen if each.first_at]
        return min([*firsts, last]), last

    def window(self, longest: timedelta = timedelta(hours=24)) -> ChartWindow:
        """Unless told: all of a short record, or of a long one the stretch around `at` or at its end."""
        first, last = self.extent
        since, until = self.since, self.until
        if since is None and (until or last) - first > longest:
            if until is None and self.at and self.at + longest / 2 < last:
                until = max(self.at + longest / 2, first + longest)
            since = (until or last) - longest
        return ChartWindow(
            since or min(first, until or first), until or max(last, since or last), since, until
        )

"""What a command that asks questions works with: the database or a server, and how to show answers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import wraps
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from cli import options
from cli.options import Command, option, time_zone, together
from cli.output.terminal import note, print_csv, print_json
from cli.wiring.storage import Storage, storage_options
from history.contract.caveats import Caveats
from history.contract.objects.lookup import LOOKUP
from history.contract.question import MOST_ITEMS, A, Q, Question
from history.contract.record.status import STATUS
from history.contract.tabular import items_to_csv
from history.contract.wire import Coverage, Page, Reference
from history.errors import NotFoundError, UsageError
from history.times import parse_zone

if TYPE_CHECKING:
    from cli.wiring.remote import Remote
    from store.postgres.database import Database

P = TypeVar("P", bound=Page[Any])

NOTHING_YET = "Nothing is recorded yet: start `kueue-history run`, or `kueue-history import` a file."

_TABLE_ROWS = 100
_GAPS_SHOWN = 5
_FILTERS_SHOWN = 2


class Asker(Protocol):
    def ask(self, question: Question[Q, A], query: Q) -> A: ...


@dataclass
class Session:
    asker: Asker
    # None is every cluster.
    cluster: str | None
    zone: tzinfo
    output: str
    # None if a server is asked.
    database: "Database | None" = None

    def query(self, question: Question[Q, A], **given: object) -> Q:
        """From options as they were typed, named as the query's fields are."""
        names = {field.name: field.encode_name for field in msgspec.structs.fields(question.query)}
        given = {"cluster": self.cluster} | given
        return question.parse(
            {names[name]: str(value) for name, value in given.items() if value is not None}, self.zone
        )

    def ask(self, question: Question[Q, A], **given: object) -> A:
        return self.asker.ask(question, self.query(question, **given))

    def pages(self, question: Question[Any, P], limit: int | None, **given: object) -> P:
        """As one page. A `limit` of 0 is everything, and None is what suits the output."""
        if limit is None:
            limit = _TABLE_ROWS if self.output == "table" else 0
        query = self.query(question, limit=min(limit or MOST_ITEMS, MOST_ITEMS), **given)
        whole = self.asker.ask(question, query)
        while whole.next_cursor and (not limit or len(whole.items) < limit):
            size = min(limit - len(whole.items), MOST_ITEMS) if limit else MOST_ITEMS
            page = self.asker.ask(question, replace(query, cursor=whole.next_cursor, limit=size))
            whole.items += page.items
            whole.next_cursor = page.next_cursor
        return whole

    def find(self, name: str, namespace: str | None, at: str | None = None) -> Reference:
        """What a NAME argument stands for."""
        found = self.ask(LOOKUP, name=name, namespace=namespace, at=at)
        if found.match is None:
            choices = "".join(f"\n  {self._identify(each)}" for each in found.candidates)
            flags = "-n" if len({each.cluster for each in found.candidates}) == 1 else "--cluster or -n"
            raise UsageError(f"{name!r} is ambiguous. Add {flags}, or give kind/name or a UID:{choices}")
        if found.others:
            which = "the one of that time" if at else "the newest"
            note(f"{name!r} has had several lives, and this is {which}. For another, give its UID:")
            for other in found.others[:10]:
                note(f"  {self._identify(other)}")
        return found.match

    def _identify(self, reference: Reference) -> str:
        kind = reference.owner.kind if reference.kind == "Workload" and reference.owner else reference.kind
        where = "" if self.cluster else f" in {reference.cluster}"
        gone = f", deleted {self.time(reference.deleted_at)}" if reference.deleted_at else ""
        return f"{reference.uid}  {kind} {reference.label}{where}{gone}"

    @property
    def zone_name(self) -> str | None:
        """None for a zone that no question could name, such as a POSIX rule."""
        try:
            return str(parse_zone(str(self.zone)))
        except ValueError:
            return None

    def cluster_cell(self, cluster: str) -> str | None:
        """Empty if one cluster was asked about, so that a table leaves the column out."""
        return None if self.cluster else cluster

    def time(self, moment: datetime | None) -> str:
        return moment.astimezone(self.zone).strftime("%Y-%m-%d %H:%M:%S") if moment else ""

    def time_header(self, name: str = "TIME") -> str:
        return f"{name} ({self.zone})"

    def show(self, answer: A, as_table: Callable[["Session", A], None], as_csv: Callable[[A], str]) -> None:
        if self.output == "json":
            print_json(answer)
            return
        if self.output == "csv":
            print_csv(as_csv(answer))
        else:
            as_table(self, answer)
        if getattr(answer, "next_cursor", None):
            note("There are more: narrow the question, or pass --limit 0 for all.")
        if coverage := getattr(answer, "coverage", None):
            self.note_caveats(coverage)

    def show_page(self, page: P, item_type: type, as_table: Callable[["Session", P], None]) -> None:
        self.show(page, as_table, lambda page: items_to_csv(item_type, page.items))

    def caveats(self, coverage: Coverage) -> Caveats:
        return Caveats([coverage], self.time)

    def note_caveats(self, coverage: Coverage) -> None:
        caveats = self.caveats(coverage)
        if coverage.recorded_until is None:
            note(NOTHING_YET)
        elif caveats.holes:
            note("This answer may be incomplete. Changes can be missing:")
        for gap in caveats.holes[-_GAPS_SHOWN:]:
            period = " to ".join(dict.fromkeys((self.time(gap.start), self.time(gap.end))))
            note(f"  {period}  {', '.join(gap.kinds)}: {caveats.reason(gap)}")
        if len(caveats.holes) > _GAPS_SHOWN:
            note(f"  and in {len(caveats.holes) - _GAPS_SHOWN} earlier gaps, which -o json lists")
        for line in caveats.filters[-_FILTERS_SHOWN:]:
            note(line)
        if len(caveats.filters) > _FILTERS_SHOWN:
            note("So it was at earlier times too, which -o json lists.")
        if caveats.record_end:
            note(f"{caveats.record_end} Nothing later is known.")
        if caveats.has_several_clusters:
            note(f"This covers {caveats.scope}.")
            if self.cluster and caveats.other_clusters:
                note(_left_out(caveats.other_clusters))

    def with_clusters(self, error: NotFoundError) -> NotFoundError:
        """A name may be unknown only because it is in another cluster."""
        recorded = [each.cluster for each in self.ask(STATUS, cluster=None).clusters]
        if self.cluster not in recorded or len(recorded) == 1:
            return error
        others = [name for name in recorded if name != self.cluster]
        return NotFoundError(f"{error}\nThis covers cluster {self.cluster}.\n{_left_out(others)}")


def _left_out(clusters: list[str]) -> str:
    return f"It leaves out {', '.join(clusters)}: add --all-clusters, or choose with --cluster."


@dataclass(frozen=True)
class ServerOptions:
    server: str | None
    server_ca: str | None
    token: str | None
    kubeconfig: str | None
    context: str | None

    def remote(self) -> "Remote":
        from cli.wiring.remote import Remote

        return Remote(self.server or "", self._token, self.server_ca)

    def _token(self) -> str:
        if self.token:
            return self.token
        from cli.wiring.credentials import kubeconfig_token

        return kubeconfig_token(self.kubeconfig, self.context)


@contextmanager
def _asker(storage: Storage, server: ServerOptions) -> Iterator[tuple[Asker, "Database | None"]]:
    if server.server:
        yield server.remote(), None
    else:
        from store.queries.catalog import History

        with storage.open() as database:
            yield History(database), database


def _in_session(command: Command) -> Command:
    @wraps(command)
    def with_session(
        storage: Storage,
        remote: ServerOptions,
        cluster: str | None,
        timezone: str | None,
        output: str,
        **values: Any,
    ) -> Any:
        zone, everywhere = time_zone(timezone), values.pop("all_clusters")
        with _asker(storage, remote) as (asker, database), options.naming_options():
            session = Session(asker, None if everywhere else cluster, zone, output, database)
            try:
                return command(session, **values)
            except NotFoundError as error:
                raise session.with_clusters(error) from None

    return with_session


def asking(
    default_cluster: str | None = "default", output: options.Decorator = options.output
) -> options.Decorator:
    """Adds the options of a question, and passes the command a `Session`. Put it below the others."""
    return together(
        output,
        options.timezone,
        options.cluster("The cluster to ask about.", default_cluster),
        options.all_clusters("Ask about every recorded cluster."),
        storage_options,
        options.gathered(
            "remote",
            ServerOptions,
            option(
                "--server",
                metavar="URL",
                callback=options.giving_way_to("database_url", "data_dir"),
                help="Ask a running server instead of the database.",
            ),
            option("--server-ca", metavar="FILE", help="The authority of the server's certificate, as PEM."),
            option(
                "--token", help="For a server that asks for one. By default the kubeconfig's credentials."
            ),
            options.kubeconfig,
        ),
        _in_session,
    )

"""Checks a cluster's journal against its chain, and its projections against its journal."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, Table, select, union

from history.journal.chain import ChainCheck, FullEntry, Head, LeftOut, TamperingError
from store.journal import pages
from store.journal.blocks import StoredEntry
from store.journal.entries import batches, heads, plan_by_key
from store.journal.parts import chain_parts
from store.maintenance.lookups import LookupCheck
from store.maintenance.turns import Progress
from store.postgres import bulk, schema, staging, tables
from store.postgres.database import Database
from store.recording.projecting import project_what_can_be, standings

# It only spares the writer work, and how far back it reaches depends on how entries were batched.
_NOT_COMPARED = ("essence_version",)
_IDENTIFYING = ("uid", "workload_uid", "victim_uid", "id", "kind")


def recorded_clusters(database: Database) -> dict[str, int]:
    """Every cluster that any table speaks of, even one that has lost its head, with its length."""
    with database.reading() as connection:
        every = tables.journal, tables.blocks, tables.pages, tables.pruned, *schema.PROJECTIONS
        names = connection.scalars(union(*(select(table.c.cluster) for table in every)))
        return dict.fromkeys(names, 0) | {name: head.seq for name, head in heads(connection).items()}


def verify(
    database: Database,
    cluster: str,
    checkpoints: Sequence[Head],
    progress: Progress,
    *,
    projections: bool = True,
) -> ChainCheck:
    """Raises `TamperingError` at the first thing wrong. Writers do not have to wait for it."""
    with database.writing() if projections else database.reading() as connection:
        if projections:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        check = _verify_chain(connection, cluster, checkpoints, progress)
        if projections:
            _verify_projections(connection, cluster, progress)
    return check


def _verify_chain(
    connection: Connection, cluster: str, checkpoints: Sequence[Head], progress: Progress
) -> ChainCheck:
    links = (Head(page.first_seq, page.link) for page in pages.every(connection, cluster))
    check = ChainCheck(cluster, checkpoints, stored_links=links)
    head = heads(connection).get(cluster, check.head)
    lookups = LookupCheck(connection, cluster)
    in_hand: list[StoredEntry] = []

    def parts() -> Iterator[FullEntry | LeftOut]:
        for part in chain_parts(connection, cluster):
            if isinstance(part, LeftOut):
                yield part
            else:
                in_hand[:] = [part]
                yield FullEntry(part.seq, part.link, part.text)

    for observation in check.follow(parts()):
        lookups.follow(in_hand[0], observation)
        if check.held % 10_000 == 0:
            progress(10_000)
    check.finish(head)
    lookups.finish()
    return check


def _verify_projections(connection: Connection, cluster: str, progress: Progress) -> None:
    """Projects the journal anew into temporary tables, which hide the real ones from this transaction."""
    if (standing := standings(connection).get(cluster)) and standing.behind:
        detail = f"the projections are {standing.behind:,} entries behind the journal; `rebuild` mends it"
        raise TamperingError("projection", None, detail)
    home = staging.home_schema(connection)
    # Temporary tables come first only by default: a role's search path can put them last.
    connection.exec_driver_sql(f"SET LOCAL search_path = pg_temp, {home}")
    for table in (schema.projected, *schema.PROJECTIONS):
        like = f"(LIKE {home}.{table.name} INCLUDING ALL)"
        connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {table.name} {like} ON COMMIT DROP")
    plan_by_key(connection)
    position = 0
    for batch in batches(connection, cluster):
        project_what_can_be(connection, cluster, batch, position)
        position = batch[-1].seq
        progress(len(batch))
    plan_by_key(connection, on=False)
    for table in schema.DETERMINED:
        stored, rebuilt = f"{home}.{table.name}", f"pg_temp.{table.name}"
        if which := _first_difference(connection, cluster, table, stored, rebuilt):
            fault = f"has a row that the journal does not give ({which})"
        elif which := _first_difference(connection, cluster, table, rebuilt, stored):
            fault = f"lacks a row that the journal gives ({which})"
        else:
            continue
        raise TamperingError("projection", None, f"the table {table.name} {fault}; `rebuild` mends it")


def _first_difference(
    connection: Connection, cluster: str, table: Table, ours: str, theirs: str
) -> str | None:
    columns = ", ".join(f'"{column.name}"' for column in table.columns if column.name not in _NOT_COMPARED)
    key = next((name for name in _IDENTIFYING if name in table.columns), "cluster")
    rows = bulk.execute(
        connection,
        f"""SELECT {key} FROM (
                SELECT {columns} FROM {ours} WHERE cluster = %(cluster)s
                EXCEPT ALL SELECT {columns} FROM {theirs} WHERE cluster = %(cluster)s
            ) AS different ORDER BY 1 LIMIT 1""",
        cluster=cluster,
    )
    return f"{key} {rows[0][0]}" if rows else None

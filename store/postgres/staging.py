"""Creates the projection tables beside those in use, and swaps them in."""

from collections.abc import Iterable
from importlib.resources import files

from sqlalchemy import Connection, insert
from sqlalchemy.schema import CreateIndex, CreateTable

from history.errors import HistoryError
from store.postgres import bulk, schema, whole_job
from store.postgres.columns import metadata

STAGING = "kueue_history_next"
_RETIRED = "kueue_history_retired"
_TABLES = (schema.projections_version, schema.projected, schema.judged, schema.verdicts, *schema.PROJECTIONS)
_SMALL_SAMPLE = "SET LOCAL default_statistics_target = 30"
_GROWN = """SELECT name FROM unnest(%(names)s::text[]) AS name JOIN pg_class ON oid = to_regclass(name)
            WHERE pg_has_role(relowner, 'USAGE') AND pg_relation_size(oid) / 8192 > CASE WHEN EXISTS (
                SELECT FROM pg_stats
                WHERE tablename = relname AND quote_ident(schemaname) = relnamespace::regnamespace::text
            ) THEN 1.25 * relpages ELSE 0 END"""
_IN_USE = """SELECT oid::regclass::text FROM pg_class
             WHERE relnamespace = %(home)s::regnamespace AND relname = ANY(%(names)s::name[])"""
_FOREIGN_VIEWS = """
    SELECT DISTINCT (pg_identify_object('pg_class'::regclass, ev_class, 0)).identity
    FROM pg_depend JOIN pg_rewrite rule ON rule.oid = objid
    WHERE classid = 'pg_rewrite'::regclass AND refobjid = ANY(%(tables)s::text[]::regclass[])"""
# A table that is new has no forerunner, and whoever may read the journal may read it.
_GRANTS = """
    SELECT format('GRANT %%s ON %%s TO %%s', privilege_type, new.oid::regclass,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
           || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM pg_class new JOIN pg_class journal ON journal.oid = 'journal'::regclass
    LEFT JOIN pg_class old ON (old.relname, old.relnamespace) = (new.relname, journal.relnamespace),
    aclexplode(CASE WHEN old.oid IS NULL THEN journal.relacl ELSE old.relacl END)
    WHERE new.relnamespace = %(staging)s::regnamespace AND new.relkind = 'r'"""


def _plain(names: Iterable[str]) -> list[str]:
    """SQLAlchemy's names are a class of its own."""
    return [name[:] for name in names]


_NAMES = _plain(table.name for table in _TABLES)


def home_schema(connection: Connection) -> str:
    """Quoted as SQL needs it."""
    sql = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'journal'::regclass"
    return str(bulk.execute(connection, sql)[0][0])


def version_in_use(connection: Connection) -> int:
    """Release 0.1 wrote none, and its projections are version 1."""
    if bulk.execute(connection, "SELECT to_regclass('projections_version')")[0][0] is None:
        return 1
    return int(bulk.execute(connection, "SELECT coalesce(max(version), 0) FROM projections_version")[0][0])


def create(connection: Connection) -> None:
    """Empty tables, in the place of any that an earlier attempt left."""
    _refuse_foreign_views(connection)
    discard(connection)
    _run(connection, f"CREATE SCHEMA {STAGING}")
    enter(connection)
    _run(
        connection,
        *(str(CreateTable(table).compile(connection)) for table in _TABLES),
        *(str(CreateIndex(index).compile(connection)) for table in _TABLES for index in table.indexes),
    )
    connection.execute(insert(schema.projections_version).values(version=schema.PROJECTIONS_VERSION))


def discard(connection: Connection) -> None:
    _run(connection, f"DROP SCHEMA IF EXISTS {STAGING} CASCADE")


def enter(connection: Connection) -> None:
    """Until the transaction ends, the new tables hide those in use."""
    _run(connection, f"SET LOCAL search_path = {STAGING}, {home_schema(connection)}")


def analyze(connection: Connection) -> None:
    """Those of our tables that have no statistics, or have outgrown them.

    Autovacuum would, but the embedded server may stop before it comes round.
    """
    if grown := [name for (name,) in bulk.execute(connection, _GROWN, names=_plain(metadata.tables))]:
        _run(connection, _SMALL_SAMPLE, f"ANALYZE (SKIP_LOCKED) {', '.join(grown)}")


def _tables_in_use(connection: Connection) -> list[str]:
    return [name for (name,) in bulk.execute(connection, _IN_USE, home=home_schema(connection), names=_NAMES)]


def _views_in_use(connection: Connection) -> list[str]:
    sql = "SELECT 'reporting.' || viewname FROM pg_views WHERE schemaname = 'reporting'"
    script = _views_script(connection)
    return [name for (name,) in bulk.execute(connection, sql) if f"VIEW {name} AS" in script]


def locked_by_swap(connection: Connection) -> list[str]:
    """In the order in which a reader locks them. The views read `clusters` and `streams` as well."""
    new = [f"{STAGING}.{table.name}" for table in _TABLES]
    return [*_views_in_use(connection), "clusters", "streams", *_tables_in_use(connection), *new]


def swap(connection: Connection) -> None:
    """The views are replaced and never dropped, so their grants and the views built on them stay."""
    home = home_schema(connection)
    _run(connection, f"SET LOCAL search_path = {home}")
    [(owner,)] = bulk.execute(
        connection, "SELECT relowner::regrole::text FROM pg_class WHERE oid = 'journal'::regclass"
    )
    _run(
        connection,
        *(grant for (grant,) in bulk.execute(connection, _GRANTS, staging=STAGING)),
        f"CREATE SCHEMA {_RETIRED}",
        *(f"ALTER TABLE {name} SET SCHEMA {_RETIRED}" for name in _tables_in_use(connection)),
        *(f"ALTER TABLE {STAGING}.{table.name} SET SCHEMA {home}" for table in _TABLES),
        *(f"ALTER TABLE {table.name} OWNER TO {owner}" for table in _TABLES),
        _views_script(connection),
        f"DROP TABLE IF EXISTS {', '.join(f'{_RETIRED}.{name}' for name in _NAMES)}",
        f"DROP SCHEMA {_RETIRED}, {STAGING}",
    )


def _views_script(connection: Connection) -> str:
    script = files("store.postgres").joinpath("views.sql").read_text()
    for name, query in whole_job.for_views().items():
        sql = query.compile(connection, compile_kwargs={"literal_binds": True})
        script = script.replace(f"{{{name}}}", f"({sql})")
    return script


def _refuse_foreign_views(connection: Connection) -> None:
    """They would stop the swap, so say it before the work and not after."""
    ours = _views_in_use(connection)
    found = bulk.execute(connection, _FOREIGN_VIEWS, tables=_tables_in_use(connection))
    if foreign := [name for (name,) in found if name not in ours]:
        raise HistoryError(
            f"the tables that are about to be replaced are read by {', '.join(foreign)}. "
            "Drop that, or build it on the views in `reporting`, which stay."
        )


def _run(connection: Connection, *statements: str) -> None:
    # With no parameters, the driver takes several statements at once and leaves percent signs alone.
    connection.exec_driver_sql(";\n".join(statements), execution_options={"no_parameters": True})

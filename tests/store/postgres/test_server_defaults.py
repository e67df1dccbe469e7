"""A database's own defaults change no answer."""

from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.support.commands import run, run_json
from tests.support.histories import Recorded
from tests.support.snapshots import in_batches, observations_of, record_batches

UNUSUAL = {
    "search_path": "public, pg_temp",
    "default_transaction_isolation": "serializable",
    "DateStyle": "German",
    "TimeZone": "'Asia/Kathmandu'",
}


def test_unusual_defaults_are_overridden(recording, database_url, tmp_path):
    with psycopg.connect(database_url, autocommit=True) as connection:
        for name, value in UNUSUAL.items():
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {name} = {value}")
    usual, recorded = recording("stories-0.19"), Recorded(database_url, tmp_path)
    with ThreadPoolExecutor(3) as writers:
        list(
            writers.map(
                lambda batch: record_batches(recorded, [batch]), in_batches(observations_of(usual), 300)
            )
        )
    recorded.database.close()
    run("verify", "--database-url", database_url)
    assert run_json("evictions", "--database-url", database_url) == run_json(
        "evictions", "--database-url", usual.url
    )


def test_a_server_that_is_too_old_is_refused_by_its_version(database_url, monkeypatch):
    monkeypatch.setattr("store.postgres.database._OLDEST_POSTGRES", 99)
    assert "use 99 or later" in run("migrate", "--database-url", database_url, exit_code=1).stderr

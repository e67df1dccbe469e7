"""Programs written against a release keep working, and what it stored still opens."""

import json
import lzma
import subprocess
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from api.openapi import document
from store.embedded.server import postgres_programs
from store.postgres import schema
from tests.compatibility.deployment import deployment
from tests.compatibility.interface import interface
from tests.compatibility.release import RELEASES, SCRAPED, answers, feed, forwarded, usage
from tests.support.commands import run, run_json
from tests.support.histories import RECORDINGS


def releases_with(file):
    folders = sorted(each.parent for each in RELEASES.glob(f"*/{file}"))
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name)


each_release = releases_with("dump.sql.xz")


@each_release
def test_every_route_field_option_and_view_is_still_there(release, new_history):
    released = set((release / "interface.txt").read_text().splitlines())
    assert released - interface(new_history().url) == set()


@each_release
def test_every_chart_value_metric_and_alert_is_still_there(release, recording):
    released = set((release / "deployment.txt").read_text().splitlines())
    assert released - deployment(recording(SCRAPED).database) == set()


def restore(release, url):
    psql = [postgres_programs() / "psql", "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(psql, input=lzma.decompress((release / "dump.sql.xz").read_bytes()), check=True)
    run("migrate", "--database-url", url)


@each_release
def test_its_database_opens_verifies_rebuilds_and_grows(release, database_url):
    restore(release, database_url)
    database, expected = ("--database-url", database_url), json.loads((release / "answers.json").read_text())
    verify = "verify", "--checkpoint", release / "checkpoint.json", *database
    run(*verify, "--journal-only")
    assert answers(database_url).items() <= expected.items()
    assert usage(database_url) == json.loads((release / "usage.json").read_text())
    run("rebuild", *database)
    assert answers(database_url).items() <= expected.items()
    assert usage(database_url) == json.loads((release / "usage.json").read_text())
    # It must still recognise what it has, or a second import would double it.
    assert " 0 new" in run("import", release / "export.jsonl.xz", "--cluster", "older", *database).output
    run("import", RECORDINGS / "stories-0.10" / "watch.jsonl.xz", "--cluster", "older", *database)
    run(*verify)


@each_release
def test_its_export_verifies_and_imports(release, database_url):
    run("verify", release / "export.jsonl.xz", "--checkpoint", release / "checkpoint.json")
    run("import", release / "export.jsonl.xz", "--cluster", "older", "--database-url", database_url)
    expected = json.loads((release / "answers.json").read_text())["evictions"]
    assert answers(database_url)["evictions"] == [each for each in expected if each[0] == "older"] != []


@releases_with("signed.json")
def test_its_signature_and_a_tenants_export_verify(release):
    signed = "--checkpoint", release / "signed.json", "--public-key", release / "key.pub"
    for name in ("export", "tenant"):
        [cluster] = run_json("verify", release / f"{name}.jsonl.xz", *signed)["clusters"]
        assert cluster["signaturesChecked"]
        assert cluster["anchoredSeq"] == cluster["seq"] > 0


@releases_with("feed.json")
def test_its_feed_keeps_its_ids_and_cursors_and_sends_nothing_twice(release, database_url):
    restore(release, database_url)
    sent = json.loads((release / "feed.json").read_text())
    assert feed(database_url)[: len(sent)] == sent != []
    assert not {each[0] for each in sent} & set(forwarded(database_url))


def test_the_migrations_give_the_declared_tables(new_history):
    def is_a_migrations(item, name, type_, *rest):
        """The projections are made from their declaration."""
        return type_ != "table" or name not in {table.name for table in schema.PROJECTIONS}

    with new_history().database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"include_object": is_a_migrations})
        assert compare_metadata(context, schema.metadata) == []


def test_the_committed_openapi_document_is_current():
    committed = json.loads((Path(__file__).parents[2] / "docs/openapi.json").read_text())
    assert committed == json.loads(json.dumps(document())), "run `make openapi`"

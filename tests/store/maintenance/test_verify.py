"""A superuser tampers with the record, and `verify` says where."""

import json

import psycopg
import pytest

from history.journal import chain
from store.journal import codec
from tests.support.commands import run
from tests.support.histories import watch_lines

LINES = [line for line in watch_lines("stories-0.19") if b'"research"' in line or b'"prod"' in line]


@pytest.fixture
def recorded(new_history):
    return new_history().load_lines(LINES)


@pytest.fixture
def superuser(recorded):
    with psycopg.connect(recorded.url, autocommit=True) as connection:
        connection.execute("SET session_replication_role = replica")
        yield connection


def finding(recorded, *arguments):
    result = run("verify", "--database-url", recorded.url, "-o", "json", *arguments, exit_code=3)
    [found] = [each["finding"] for each in json.loads(result.stdout)["clusters"] if each["finding"]]
    return found["kind"], found["seq"]


def length(connection):
    return connection.execute("SELECT head_seq FROM clusters").fetchone()[0]


def rechain(connection):
    """What a forger who knows the format would do next."""
    link = chain.first_link("default")
    for seq, at, body in connection.execute(
        "SELECT seq, observed_at, body FROM journal ORDER BY seq"
    ).fetchall():
        link = chain.next_link(link, chain.digest(at, codec.unpack(body)))
        connection.execute("UPDATE journal SET link = %s WHERE seq = %s", (link, seq))
    connection.execute("UPDATE clusters SET head_link = %s, head_seq = %s", (link, seq))


def reword(connection):
    """Changes a Pod's image, which no column and no projection repeats. Returns the entry's position."""
    rows = connection.execute("SELECT seq, body FROM journal WHERE seq > 10 ORDER BY seq").fetchall()
    seq, text = next((seq, codec.unpack(body)) for seq, body in rows if b'"image"' in codec.unpack(body))
    forged = codec.pack(text.replace(b"registry.example", b"registry.forged"))
    connection.execute("UPDATE journal SET body = %s WHERE seq = %s", (forged, seq))
    return seq


def test_an_untouched_record_verifies(recorded):
    output = run("verify", "--database-url", recorded.url).stdout
    assert "is intact" in output
    assert "projections agree" in output


@pytest.mark.parametrize(
    "statement",
    ["UPDATE {} SET cluster = cluster", "DELETE FROM {}", "TRUNCATE {}"],
)
def test_the_database_refuses_to_change_the_journal(new_history, statement):
    with psycopg.connect(new_history().url, autocommit=True) as connection:
        for table in ("journal", "blocks", "pages", "pruned", "set_aside"):
            with pytest.raises(psycopg.Error, match="append-only"):
                connection.execute(statement.format(table))


COPY_OF_20 = """INSERT INTO journal SELECT {seq}, subject, change, observed_at, {cluster}, link, body
                FROM journal WHERE seq = 20"""
MAKE_ROOM = "UPDATE journal SET seq = -seq - 1 WHERE seq >= 30; UPDATE journal SET seq = -seq WHERE seq < 0; "


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE journal SET body = 'nonsense' WHERE seq IN (30, 40)", ("altered", 30)),
        ("UPDATE journal SET link = sha256(link) WHERE seq = 30", ("altered", 30)),
        ("UPDATE journal SET observed_at = observed_at + '1s' WHERE seq = 30", ("altered", 30)),
        ("UPDATE journal SET subject = 1 WHERE seq = 30", ("altered", 30)),
        ("UPDATE journal SET change = 1 WHERE seq = 30", ("altered", 30)),
        ("DELETE FROM journal WHERE seq = 30", ("missing", 30)),
        ("DELETE FROM journal WHERE seq = 1", ("missing", 1)),
        ("DELETE FROM journal WHERE seq >= 50", ("missing", 50)),
        ("TRUNCATE journal", ("missing", 1)),
        (MAKE_ROOM + COPY_OF_20.format(seq=30, cluster="cluster"), ("inserted", 30)),
        (COPY_OF_20.format(seq=0, cluster="cluster"), ("inserted", 0)),
        (COPY_OF_20.format(seq=1, cluster="'other'"), ("altered", 1)),
        ("DELETE FROM clusters", ("inserted", 1)),
        ("TRUNCATE journal, clusters", ("projection", None)),
        ("UPDATE charges SET amount = 0", ("projection", None)),
        ("UPDATE evictions SET preemptor_uid = NULL", ("projection", None)),
        ("DELETE FROM events WHERE reason = 'Preempted'", ("projection", None)),
        ("INSERT INTO waits SELECT * FROM waits LIMIT 1", ("projection", None)),
    ],
)
def test_the_first_thing_wrong_is_named(recorded, superuser, statement, expected):
    superuser.execute(statement)
    assert finding(recorded) == expected


def test_a_well_formed_forgery_is_named(recorded, superuser):
    seq = reword(superuser)
    assert finding(recorded) == ("altered", seq)


def test_an_entry_cannot_be_passed_off_as_pruned(recorded, superuser):
    at, body = superuser.execute("DELETE FROM journal WHERE seq = 30 RETURNING observed_at, body").fetchone()
    superuser.execute(
        "INSERT INTO pruned VALUES (30, 99, 'default', %s)", (chain.digest(at, codec.unpack(body)),)
    )
    assert finding(recorded) == ("missing", 30)


def test_rebuild_mends_a_projection(recorded, superuser):
    superuser.execute("DELETE FROM evictions")
    assert "evictions lacks a row" in run("verify", "--database-url", recorded.url, exit_code=3).stdout
    run("rebuild", "--database-url", recorded.url)
    run("verify", "--database-url", recorded.url)


def test_only_a_checkpoint_catches_a_chain_that_was_rewritten_or_shortened(recorded, superuser, tmp_path):
    kept, seen = tmp_path / "checkpoints", length(superuser)
    run("checkpoint", kept, "--database-url", recorded.url)
    recorded.load_lines(line for line in watch_lines("stories-0.19") if b'"twice"' in line)
    run("checkpoint", kept, "--database-url", recorded.url)
    assert (
        "every checkpoint given (2)"
        in run("verify", "--checkpoint", kept, "--database-url", recorded.url).stdout
    )

    superuser.execute("DELETE FROM journal WHERE seq > %s", (seen + 5,))
    rechain(superuser)
    run("rebuild", "--database-url", recorded.url)
    run("verify", "--database-url", recorded.url)
    assert finding(recorded, "--checkpoint", kept) == ("shortened", seen + 6)

    reword(superuser)
    rechain(superuser)
    run("verify", "--database-url", recorded.url)
    assert finding(recorded, "--checkpoint", kept) == ("rewritten", seen)


def test_a_checkpoint_misses_a_cluster_that_was_erased(recorded, new_history, tmp_path):
    kept = tmp_path / "checkpoint"
    kept.write_text(
        json.dumps(json.loads(run("checkpoint", "--database-url", recorded.url).stdout), indent=2), "utf-16"
    )
    assert finding(new_history(), "--checkpoint", kept) == ("shortened", 1)


@pytest.mark.parametrize("text", ["", "{}", "kind: List"])
def test_another_file_does_not_pass_for_a_checkpoint(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert "is not what" in run("verify", "--checkpoint", tmp_path / "file", exit_code=1).stderr

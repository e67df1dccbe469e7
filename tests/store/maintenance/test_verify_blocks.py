"""A superuser who knows the format tampers with sealed entries, and `verify` says where."""

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from history.journal.chain import TamperingError
from store.journal import blocks, pages
from store.maintenance.upkeep import settle
from store.maintenance.verify import verify
from tests.support.builders import Scene

_BUT_THE_SUBJECT = ", ".join(blocks.Block._fields[1:])


@pytest.fixture
def recorded(new_history, monkeypatch):
    """One Node has the odd positions up to 19, and another the even ones."""
    monkeypatch.setattr(pages, "LENGTH", 8)
    scene = Scene()
    nodes = scene.node("odd"), scene.node("even")
    for at in range(2, 20):
        nodes[at % 2].edit(at, providerID=f"id-{at}")
    recorded = new_history().load_lines(scene.lines())
    settle(recorded.database, "default")
    return recorded


@pytest.fixture
def superuser(recorded):
    with psycopg.connect(recorded.url, autocommit=True, row_factory=namedtuple_row) as connection:
        connection.execute("SET session_replication_role = replica")
        yield connection


def finding(recorded):
    with pytest.raises(TamperingError) as raised:
        verify(recorded.database, "default", [], print, projections=False)
    return raised.value.kind, raised.value.seq


def reseal(superuser, forge):
    block = superuser.execute("DELETE FROM blocks WHERE first_seq = 1 RETURNING *").fetchone()
    forged = blocks.seal("default", forge(blocks.entries_of(block)), lasting=True)
    superuser.execute(f"INSERT INTO blocks VALUES ({', '.join(['%s'] * len(forged))})", forged)


@pytest.mark.parametrize(
    ("forge", "expected"),
    [
        (
            lambda own: [each._replace(text=each.text.replace(b"id-6", b"id-x")) for each in own],
            ("altered", 7),
        ),
        (lambda own: own[:3] + own[4:], ("missing", 7)),
        (lambda own: own[:4] + own[3:], ("inserted", 7)),
        (lambda own: [*own, own[3]._replace(seq=22)], ("altered", 22)),
        (
            lambda own: [each._replace(change=b"none") if each.seq == 7 else each for each in own],
            ("altered", 7),
        ),
    ],
)
def test_an_entry_inside_a_block_is_named(recorded, superuser, forge, expected):
    reseal(superuser, forge)
    assert finding(recorded) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("UPDATE blocks SET body = 'nonsense' WHERE first_seq = 2", ("altered", 2)),
        ("UPDATE blocks SET subject = 1 WHERE first_seq = 2", ("missing", 2)),
        ("UPDATE blocks SET last_at = first_at WHERE first_seq = 2", ("altered", 2)),
        ("UPDATE blocks SET last_seq = 2 WHERE first_seq = 2", ("altered", 2)),
        ("UPDATE pages SET subjects = '' WHERE first_seq = 9", ("altered", 9)),
        ("UPDATE pages SET last_at = first_at WHERE first_seq = 9", ("altered", 10)),
        ("UPDATE pages SET link = sha256(link) WHERE first_seq = 9", ("altered", 9)),
        (f"INSERT INTO blocks SELECT 1, {_BUT_THE_SUBJECT} FROM blocks WHERE first_seq = 2", ("inserted", 2)),
        ("INSERT INTO set_aside VALUES (7, now(), 'default')", ("altered", 7)),
    ],
)
def test_whatever_would_hide_an_entry_is_named(recorded, superuser, statement, expected):
    superuser.execute(statement)
    assert finding(recorded) == expected

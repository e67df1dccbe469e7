from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select, update

from history.journal.observations import Observation
from history.kubernetes.trimming.settings import kubernetes_version
from store.postgres.database import SchemaError
from store.postgres.tables import journal, leases
from store.recording.leadership import DeposedError, Lease
from store.recording.offers import offer_of


@pytest.fixture
def database(new_history):
    return new_history().database


@pytest.fixture
def rivals(database):
    both = Lease(database, "default"), Lease(database, "default")
    yield both
    for lease in both:
        lease.release()


def age(database, seconds):
    with database.writing() as connection:
        connection.execute(update(leases).values(renewed_at=func.now() - timedelta(seconds=seconds)))


def write(database, term):
    now = datetime.now(UTC)
    term.record(database, [offer_of("default", Observation("list", now, kubernetes_version("v1", now)))], [])


def test_a_deposed_leader_cannot_write(database, rivals):
    first, second = rivals
    term = first.acquire()
    assert second.acquire() is None
    age(database, 11)
    assert second.acquire()
    with pytest.raises(DeposedError):
        write(database, term)
    with pytest.raises(DeposedError):
        first.hold(term, renew=True)
    with database.reading() as connection:
        assert connection.scalar(select(func.count()).select_from(journal)) == 0


def test_a_lease_lasts_longer_while_its_holder_has_a_session(database, rivals):
    first, second = rivals
    first.hold(first.acquire(), renew=True)
    age(database, 3)
    assert second.acquire() is None
    with database.writing() as connection:
        connection.execute(update(leases).values(holder="one with no session"))
    assert second.acquire()


def test_a_leader_that_does_not_renew_leads_until_a_standby_comes(database, rivals):
    first, second = rivals
    term = first.acquire()
    age(database, 11)
    first.hold(term, renew=False)
    write(database, term)
    assert second.acquire()


def test_each_cluster_has_a_lease_of_its_own(database, rivals):
    other = Lease(database, "other")
    assert rivals[0].acquire()
    assert other.acquire()
    other.release()
    assert rivals[1].acquire() is None


def test_a_leader_cannot_write_once_another_release_has_migrated(database, rivals):
    term = rivals[0].acquire()
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SchemaError, match="upgrade"):
        write(database, term)

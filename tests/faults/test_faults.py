"""Under a steady flow of changes nothing is lost or doubled, or else the loss lies inside a recorded gap."""

import os
import random
import signal
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import delete, func, select

from history.journal.observations import Absence
from ingest.watch import writer
from store.embedded.server import embedded_postgres
from store.postgres import schema, tables
from tests.support.control_plane import ControlPlane, wait_for
from tests.support.flow import Flow
from tests.support.histories import Recorded
from tests.support.proxy import Proxy
from tests.support.watching import Watching, gaps, is_following, observations, statuses, watch_command

KILLS = int(os.environ.get("FAULT_KILLS", "2"))
SEED = int(os.environ.get("FAULT_SEED", "1"))
FLOWING = ("Workload", "Pod", "Event")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        plane.install_kueue_crds()
        yield plane


@pytest.fixture
def kubeconfig(plane, tmp_path):
    return plane.kubeconfig(tmp_path / "kubeconfig")


@pytest.fixture
def proxy(plane, tmp_path):
    with Proxy(plane) as proxy:
        proxy.kubeconfig = plane.kubeconfig(tmp_path / "proxied", server=proxy.url)
        yield proxy


@pytest.fixture
def recorded(new_history):
    return new_history()


@pytest.fixture
def command(recorded, kubeconfig, tmp_path):
    """Call it to start `kueue-history watch`."""
    with ExitStack() as stack:

        def start(name="watcher"):
            child = watch_command(recorded, kubeconfig, tmp_path / f"{name}.log")
            stack.callback(child.kill)
            return child

        yield start


def holder(recorded):
    with recorded.database.reading() as connection:
        return connection.scalar(select(tables.leases.c.holder))


def cursors(recorded):
    streams = tables.streams.c
    with recorded.database.reading() as connection:
        rows = connection.execute(select(streams.kind, streams.cursors).where(streams.kind.in_(FLOWING)))
        return {(row.kind, row.cursors.get("")) for row in rows}


def wait_until_confirmed(recorded):
    """From then on, a gap that starts at the first list would be longer than it need be."""
    streams = tables.streams.c
    confirmed = select(func.count()).where(
        streams.kind.in_(FLOWING), streams.confirmed_at > streams.covered_from
    )

    def all_confirmed():
        with recorded.database.reading() as connection:
            return connection.scalar(confirmed) == len(FLOWING)

    wait_for(all_confirmed, "the watches to prove alive")


def assert_lossless(flow, recorded):
    flow.wait_until_recorded()
    assert flow.check() == []
    assert gaps(recorded) == {}


def test_a_watcher_killed_at_random_moments_resumes_with_no_gap(plane, recorded, command):
    chance = random.Random(SEED)
    child = command()
    wait_for(lambda: is_following(recorded), "the first list")
    with Flow(plane, recorded) as flow:
        for _ in range(KILLS):
            former, before = holder(recorded), cursors(recorded)
            # Some die as they start. If all did, the API server would in the end forget their cursors.
            if chance.random() < 0.7:
                wait_for(lambda before=before: not before & cursors(recorded), "each stream to move")
            time.sleep(chance.uniform(0, 1))
            child.kill()
            child = command()
            wait_for(lambda former=former: holder(recorded) != former, "the new watcher to lead")
    assert_lossless(flow, recorded)
    print(f"{KILLS} kills, {len(flow.writes)} writes")

    child.process.terminate()
    assert child.process.wait(60) == 0
    assert {statuses(recorded)[kind].state for kind in FLOWING} == {"stopped"}
    assert holder(recorded) is None


@pytest.mark.thorough
def test_a_standby_takes_over_from_a_frozen_leader_which_then_cannot_write(
    plane, recorded, command, watch, kubeconfig
):
    leader = command()
    wait_for(lambda: is_following(recorded), "the first list")
    standby = watch(recorded, kubeconfig)
    with Flow(plane, recorded) as flow:
        wait_for(lambda: standby.watcher.ready, "the standby to be ready")
        assert not standby.stats.leader
        freeze_with_the_write_lock(leader, recorded)
        wait_for(lambda: standby.stats.changes_recorded, "the standby to write")
        successor = holder(recorded)
        leader.process.send_signal(signal.SIGCONT)
        wait_for(lambda: "standing by" in leader.log.read_text(), "the former leader to stand by")
        flow.go_on()
        assert holder(recorded) == successor
        standby.stop()
        wait_for(lambda: holder(recorded) not in (None, successor), "the first to lead again")
    assert_lossless(flow, recorded)


def freeze_with_the_write_lock(leader, recorded):
    unlocked = select(tables.clusters.c.name).with_for_update(skip_locked=True)

    def frozen_in_a_batch():
        leader.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        with recorded.database.writing() as connection:
            if connection.scalar(unlocked) is None:
                return True
        leader.process.send_signal(signal.SIGCONT)
        time.sleep(random.uniform(0, 0.05))
        return False

    wait_for(frozen_in_a_batch, "the leader to be caught in a batch")


def test_postgres_killed_and_restarted_loses_nothing(plane, kubeconfig, tmp_path):
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded_postgres(Path(folder), durable=False) as url,
        ExitStack() as stack,
    ):
        recorded = Recorded(url, tmp_path)
        stack.enter_context(closing(recorded.database))
        watching = Watching(recorded, kubeconfig)
        stack.callback(watching.stop)
        watching.started()
        with Flow(plane, recorded) as flow:
            os.kill(int(Path(folder, "postgres/postmaster.pid").read_text().split()[0]), signal.SIGKILL)
            wait_for(lambda: watching.stats.errors["", "database"], "the outage")
            written = watching.stats.changes_recorded
            wait_for(lambda: watching.stats.changes_recorded > written + 20, "the watcher to resume")
        assert_lossless(flow, recorded)


@contextmanager
def database_closed(postgres_url, recorded):
    name = conninfo_to_dict(recorded.url)["dbname"]
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        try:
            yield
        finally:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_without_postgres_the_buffer_is_bounded_and_the_watcher_is_not_ready(
    plane, recorded, watch, kubeconfig, postgres_url, monkeypatch
):
    monkeypatch.setattr(writer, "_BATCH_CHANGES", 10)
    watching = watch(recorded, kubeconfig).started()
    with Flow(plane, recorded) as flow, database_closed(postgres_url, recorded):
        wait_for(lambda: not watching.watcher.ready, "the watcher to notice")
        flow.go_on(60)
        held = watching.stats.buffered
        flow.go_on(30)
        assert 10 <= watching.stats.buffered == held
    assert_lossless(flow, recorded)
    wait_for(lambda: watching.watcher.ready, "the watcher to be ready again")


def test_commits_that_postgres_lost_are_asked_for_again(plane, recorded, watch, kubeconfig):
    watch(recorded, kubeconfig).started()
    restored = [table for table in schema.metadata.sorted_tables if table is not tables.leases]
    with Flow(plane, recorded) as flow:
        with recorded.database.reading() as connection:
            backup = {table: connection.execute(select(table)).mappings().all() for table in restored}
        flow.wait_until_recorded()
        with recorded.database.writing() as connection:
            # As a restore does, this goes round the triggers that keep the journal append-only.
            connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
            connection.exec_driver_sql("LOCK TABLE clusters IN EXCLUSIVE MODE")
            assert connection.scalar(select(func.count()).select_from(tables.journal)) > len(
                backup[tables.journal]
            )
            for table, rows in backup.items():
                connection.execute(delete(table))
                if rows:
                    connection.execute(table.insert(), [dict(row) for row in rows])
        flow.go_on()
    assert_lossless(flow, recorded)


@pytest.mark.thorough
def test_429_and_503_are_waited_out(plane, recorded, watch, proxy):
    watching = watch(recorded, proxy.kubeconfig).started()
    with Flow(plane, recorded) as flow:
        for status, retry_after in ((429, 1), (503, None)):
            proxy.refused.clear()
            proxy.refuse(status, retry_after)
            wait_for(lambda status=status: watching.stats.errors["", str(status)] >= 2, "two refusals")
            assert not watching.watcher.ready
            if retry_after:
                first, second = [at for at, line in proxy.refused if b"kube-system" in line][:2]
                assert second - first >= retry_after
            assert len(proxy.refused) < 100
            proxy.heal()
            watching.started(*FLOWING)
    assert_lossless(flow, recorded)


def test_a_silent_connection_is_replaced(plane, recorded, watch, proxy):
    watching = watch(recorded, proxy.kubeconfig).started()
    with Flow(plane, recorded) as flow:
        proxy.go_silent()
        proxy.heal()
        wait_for(lambda: watching.stats.errors["Workload", "unreachable"], "the silence to be noticed")
    assert_lossless(flow, recorded)


@pytest.mark.thorough
def test_the_gap_after_a_silence_and_a_compaction_starts_before_the_silence(plane, recorded, watch, proxy):
    watching = watch(recorded, proxy.kubeconfig).started()
    with Flow(plane, recorded) as flow:
        journalled_from = statuses(recorded)["Event"].covered_from
        wait_until_confirmed(recorded)
        proxy.go_silent()
        silent_from = datetime.now(UTC)
        flow.go_on()
        plane.compact()
        proxy.heal()
        wait_for(lambda: watching.stats.relists, "a relist")
        watching.started(*FLOWING)
    flow.wait_until_recorded()
    flow.check()
    (gap,) = wait_for(lambda: gaps(recorded).get("Event"), "the gap")
    assert journalled_from < gap.start <= silent_from < gap.end


@pytest.mark.thorough
def test_a_restart_of_the_api_server_leaves_a_gap_and_inferred_deletions(plane, recorded, watch, proxy):
    watching = watch(recorded, proxy.kubeconfig).started()
    with Flow(plane, recorded) as flow:
        flow.wait_until_recorded()
        # So that changes are made before the watcher is back.
        proxy.refuse(502)
        flow.go_on(40)
        plane.restart_apiserver()
        flow.go_on()
        proxy.heal()
        wait_for(lambda: watching.stats.relists, "a relist")
        watching.started(*FLOWING)
    flow.wait_until_recorded()
    (gap,) = wait_for(lambda: gaps(recorded).get("Workload"), "the gap")
    assert flow.check()
    absences = [each.object for each in observations(recorded) if isinstance(each.object, Absence)]
    deletions = {write.uid: write for write in flow.writes if write.version == "deleted"}
    assert {absence.target.kind for absence in absences} == {"Workload", "Pod"}
    for absence in absences:
        assert absence.not_before <= deletions[absence.target.uid].ended
    assert gap.reason == "unwatched"

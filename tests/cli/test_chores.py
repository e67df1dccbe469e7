"""What a watcher does beside watching."""

import asyncio
import os

import psycopg
import pytest
from structlog.testing import CapturingLogger

from cli.wiring import chores
from history.contract.objects.pods import PODS
from tests.support.accounts import Teams
from tests.support.builders import Scene
from tests.support.commands import run, serving
from tests.support.control_plane import wait_for


def test_run_stores_verdicts_in_a_process_of_its_own(new_history, monkeypatch):
    scene = Teams()
    scene.hold("a", 1, 10, 20)
    recorded = new_history().load_lines(scene.ending(100))
    monkeypatch.setattr(chores, "_JUDGE_SECONDS", 0.01)
    # The lowest priority would starve it on a busy machine.
    monkeypatch.setattr(chores, "_LOWEST_PRIORITY", os.nice(0))

    async def until_stored():
        stop = asyncio.Event()
        task = asyncio.create_task(chores.Chores(recorded.database, "default", lambda: True).judge(stop))
        with psycopg.connect(recorded.url, autocommit=True) as connection:
            while not (
                task.done() or connection.execute("SELECT verdict FROM reporting.verdicts").fetchone()[0]
            ):
                await asyncio.sleep(0.1)
            stop.set()
            await task
            return connection.execute("SELECT count(verdict) FROM reporting.verdicts").fetchone()

    assert asyncio.run(asyncio.wait_for(until_stored(), 120)) == (1,)


@pytest.mark.thorough
def test_a_watcher_prunes_by_the_configured_age(new_history, shared_control_plane, tmp_path):
    scene = Scene()
    scene.pod("long-gone").delete(10)
    recorded = new_history().load_lines(scene.lines())
    kubeconfig = shared_control_plane.kubeconfig(tmp_path / "kubeconfig")
    database = "--database-url", recorded.url

    def names():
        return [pod.name for pod in recorded.items(PODS)]

    assert "long-gone" in names()
    with serving(tmp_path / "log", "watch", *database, "--kubeconfig", kubeconfig, "--retention", "30d"):
        wait_for(lambda: "long-gone" not in names(), "the prune")
    assert "2 entries from before" in run("verify", *database).stdout


def test_a_retention_that_keeps_nothing_is_refused():
    assert "keep nothing" in run("watch", "--retention", "0d", exit_code=2).stderr
    assert "is not an age" in run("watch", "--retention", "forever", exit_code=2).stderr


def test_a_chore_that_fails_is_tried_again_and_its_error_is_not_quoted(monkeypatch):
    stop, tries = asyncio.Event(), []

    def fail(*_):
        tries.append(1)
        raise ValueError("a tenant's text")

    def is_leader():
        if len(tries) == 2:
            stop.set()
        return not stop.is_set()

    monkeypatch.setattr(chores, "tidy", fail)
    monkeypatch.setattr(chores, "_SEAL_SECONDS", 0)
    monkeypatch.setattr(chores, "_log", log := CapturingLogger())
    asyncio.run(chores.Chores(None, "default", is_leader).seal(stop))
    assert [(each.args, each.kwargs) for each in log.calls] == [
        (("not sealed",), {"cause": "ValueError"})
    ] * 2

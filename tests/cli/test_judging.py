import asyncio
import os

import psycopg

from cli.wiring import judging
from tests.support.accounts import Teams


def test_run_stores_verdicts_in_a_process_of_its_own(new_history, monkeypatch):
    scene = Teams()
    scene.hold("a", 1, 10, 20)
    url = new_history().load_lines(scene.ending(100)).url
    monkeypatch.setattr(judging, "_EVERY_SECONDS", 0.01)
    # The lowest priority would starve it on a busy machine.
    monkeypatch.setattr(judging, "_LOWEST_PRIORITY", os.nice(0))

    async def until_stored():
        stop = asyncio.Event()
        task = asyncio.create_task(judging.keep_judging(url, "default", lambda: True, stop))
        with psycopg.connect(url, autocommit=True) as connection:
            while not (
                task.done() or connection.execute("SELECT verdict FROM reporting.verdicts").fetchone()[0]
            ):
                await asyncio.sleep(0.1)
            stop.set()
            await task
            return connection.execute("SELECT count(verdict) FROM reporting.verdicts").fetchone()

    assert asyncio.run(asyncio.wait_for(until_stored(), 120)) == (1,)

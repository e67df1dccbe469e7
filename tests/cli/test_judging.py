import asyncio
import json
import os

import psycopg

from cli.wiring import judging
from store.queries.verdicts import storing
from tests.support.accounts import Teams
from tests.support.commands import run


def test_an_import_judges_what_it_adds_in_two_halves(new_history, tmp_path, monkeypatch):
    scene = Teams()
    for at in (10, 30, 50):
        scene.hold("a", 1, at, at + 10)
    file, url = tmp_path / "watch.jsonl", new_history().url
    file.write_text("\n".join(map(json.dumps, scene.ending(100))))
    monkeypatch.setattr(storing, "_WORTH_A_FORK", 2)
    counts = "SELECT count(verdict), (SELECT count(*) FROM judged) FROM reporting.verdicts"
    for options, expected in ((["--no-judge"], (0, 0)), ([], (3, 2))):
        assert "kueue-history judge" not in run("import", file, *options, "--database-url", url).stderr
        with psycopg.connect(url) as connection:
            assert connection.execute(counts).fetchone() == expected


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

"""An auditor checks an export against checkpoints from before and after it."""

import json
import re
import shlex
from pathlib import Path

import pytest

from history.journal.chain import first_link
from tests.support.commands import run, run_json
from tests.support.histories import watch_lines

MANUAL = Path(__file__).parents[2] / "docs/reference/journal.md"


@pytest.fixture
def record(new_history, tmp_path, monkeypatch):
    """Call it to record the story of one more namespace."""
    recorded = new_history()
    monkeypatch.setenv("KUEUE_HISTORY_DATABASE_URL", recorded.url)
    monkeypatch.chdir(tmp_path)
    return lambda name: recorded.load_lines(line for line in watch_lines("stories-0.19") if name in line)


def checkpoint():
    line = run("checkpoint").stdout
    with Path("checkpoints.jsonl").open("a") as file:
        file.write(line)
    return json.loads(line)["clusters"][0]["seq"]


def verify(lines, *options, exit_code=0):
    text = "\n".join(lines)
    return run("verify", "-", "--checkpoint", "checkpoints.jsonl", *options, input=text, exit_code=exit_code)


def cut(lines, length, **claims):
    """As a forger who knows the format would: with a header that fits."""
    link = json.loads(lines[length])["link"] if length else first_link("default").hex()
    header = json.loads(lines[0]) | {"headSeq": length, "headLink": link} | claims
    return [json.dumps(header), *lines[1 : length + 1]]


def test_the_manuals_recipe_accepts_an_honest_export_after_later_checkpoints(record):
    recipe = re.search(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    take, *steps, last = (shlex.split(line, comments=True)[1:] for line in recipe.splitlines())
    assert take == ["checkpoint", ">>", "checkpoints.jsonl"]
    record(b'"research"')
    first = checkpoint()
    for step in steps:
        run(*step)
    record(b'"twice"')
    second = checkpoint()

    [result] = run_json(*last)["clusters"]
    assert [each["seq"] for each in result["checkpointsChecked"]] == [first] == [result["anchoredSeq"]]
    assert [each["seq"] for each in result["checkpointsBeyondEnd"]] == [second]
    assert result["checkpoints"] == 1
    told = run(*last).stdout
    assert re.search(f"1 of the 2 checkpoints given: .* at entry {first}\\.", told)
    assert re.search(f"not checked: .* at entry {second}\\.", told)


def test_later_checkpoints_alone_vouch_for_nothing(record):
    record(b'"research"')
    lines = run("export").stdout.splitlines()
    record(b'"twice"')
    later = checkpoint()
    refused = verify(lines, exit_code=1)
    assert refused.stdout == ""
    assert re.search(f"no checkpoint vouches.*Beyond its end: .* at entry {later}", refused.stderr)


def test_an_export_that_was_cut_short_never_passes_for_what_a_checkpoint_saw(record):
    record(b'"research"')
    first = checkpoint()
    record(b'"twice"')
    checkpoint()
    lines = run("export").stdout.splitlines()
    assert "every checkpoint given (2)" in verify(lines).stdout
    for length in (first - 1, first + 1):
        [result] = json.loads(verify(cut(lines, length), "-o", "json", exit_code=3).stdout)["clusters"]
        assert (result["finding"]["kind"], result["finding"]["seq"]) == ("shortened", length + 1)

    for date, told in (("2020-01-01T00:00:00Z", "made at 2020-01-01"), (None, "does not say when")):
        assert "no checkpoint vouches" in verify(cut(lines, first - 1, exportedAt=date), exit_code=1).stderr
        partly = verify(cut(lines, first + 1, exportedAt=date)).stdout
        assert f"No checkpoint vouches for the entries after {first}." in partly
        assert told in partly
    assert "holds no entry" in run("verify", "-", input=cut(lines, 0)[0], exit_code=1).stderr

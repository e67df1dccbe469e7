"""The README and the guides show what really happens, on a demo that runs from the wheel alone."""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import httpx
import pytest

from store.embedded.server import embedded_postgres, postgres_programs
from tests.compatibility.release import RELEASES
from tests.support.commands import serving
from tests.support.manual import CHECKOUT, execute, follow, is_shown_as
from tests.support.receiver import receiver

GUIDES = CHECKOUT / "docs/guides"
WITH_A_TEST_OF_THEIR_OWN = {"slack.md", "log-store.md", "upgrade.md"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    installed, scratch = folder / "installed", folder / "scratch"
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
        packaged = {name.partition("/")[0] for name in archive.namelist()}
    assert {"api", "cli", "history", "ingest", "migrations", "store"} < packaged
    scratch.mkdir()
    # The working directory comes before the checkout on the path.
    with serving(folder / "log", "demo", cwd=installed, env=os.environ | {"TMPDIR": str(scratch)}) as url:
        yield SimpleNamespace(url=url, welcome=(folder / "log").read_text())
    assert not list(scratch.iterdir())


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUEUE_HISTORY_TIMEZONE", "UTC")


@pytest.fixture
def second_terminal(demo, monkeypatch):
    for assignment in shlex.split(re.search(r"(?m)^  export (.*)", demo.welcome)[1]):
        monkeypatch.setenv(*assignment.split("=", 1))


@pytest.mark.usefixtures("second_terminal")
def test_all_that_the_demo_suggests_works(demo):
    commands = re.findall(r"(?m)^  (?!export|curl|http)\S+ (.+?) +#", demo.welcome)
    assert len(commands) == 10
    guides = "".join(each.read_text() for each in GUIDES.iterdir())
    for command in (each for each in commands if f"$ kueue-history {each}\n" not in guides):
        status, output = execute(f"kueue-history {command}")
        assert status == (3 if command.startswith("audit") else 0), output
    addresses = re.findall(r"(?m)^  (?:curl )?(http\S+)", demo.welcome)
    assert len(addresses) == 6
    with httpx.Client(timeout=90, follow_redirects=True) as client:
        for address in [*addresses, demo.url, f"{demo.url}/schema/openapi.json"]:
            page = client.get(address).raise_for_status().text
            if address.endswith("/audit"):
                assert "USD" in page


@pytest.mark.usefixtures("second_terminal")
@pytest.mark.parametrize(
    "page",
    [
        CHECKOUT / "README.md",
        CHECKOUT / "docs/start.md",
        *(each for each in sorted(GUIDES.iterdir()) if each.name not in WITH_A_TEST_OF_THEIR_OWN),
    ],
    ids=lambda page: page.name,
)
def test_a_page_ends_in_the_result_that_it_shows(page):
    follow(page)


@pytest.mark.usefixtures("second_terminal")
def test_slack_gets_the_messages_that_the_guide_quotes_and_only_once(monkeypatch):
    with receiver() as (url, requests):
        monkeypatch.setenv("KUEUE_HISTORY_WEBHOOK", url)
        follow(GUIDES / "slack.md")
        follow(GUIDES / "slack.md")
    quoted = " ".join(re.findall(r"(?m)^>(.*)", (GUIDES / "slack.md").read_text()))
    assert " ".join(" ".join(each.json["text"] for each in requests).split()) == " ".join(quoted.split())


@pytest.mark.usefixtures("second_terminal")
def test_a_log_stores_export_is_loaded_as_the_guide_shows(tmp_path):
    # Held open, so that it does not start and stop for each command.
    with embedded_postgres(tmp_path / "last-month", durable=False):
        follow(GUIDES / "log-store.md")


def test_a_database_of_the_first_release_is_upgraded_as_the_guide_shows(database_url, monkeypatch):
    psql = [postgres_programs() / "psql", "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", database_url]
    subprocess.run(psql, input=lzma.decompress((RELEASES / "0.1/dump.sql.xz").read_bytes()), check=True)
    shutil.copy(RELEASES / "0.1/checkpoint.json", "before.jsonl")
    monkeypatch.setenv("KUEUE_HISTORY_DATABASE_URL", database_url)
    follow(GUIDES / "upgrade.md")


def test_output_that_drifts_from_the_page_is_noticed():
    assert is_shown_as("a  b\nc d", "a b ... d")
    assert not is_shown_as("a b c d", "a b ... e")
    assert not is_shown_as("a b c d", "a b c")

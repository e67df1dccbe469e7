"""The wheel has all that the program needs."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx

from tests.support.commands import run, serving


def test_the_demo_runs_from_the_wheel_alone(tmp_path):
    checkout, installed, scratch = Path(__file__).parent.parent, tmp_path / "installed", tmp_path / "scratch"
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=checkout, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
        packaged = {name.partition("/")[0] for name in archive.namelist()}
    assert {"api", "cli", "history", "ingest", "migrations", "store"} < packaged
    scratch.mkdir()
    # The working directory comes before the checkout on the path.
    with serving(tmp_path / "log", "demo", cwd=installed, env=os.environ | {"TMPDIR": str(scratch)}) as url:
        assert "prod/hotfix" in run("timeline", "train", "--server", url).stdout
        for path in ("/", "/schema/openapi.json"):
            assert httpx.get(url + path).is_success
        suggested = re.findall(r"(?m)^  (?!export|curl)\S+ ([^#\n]+)", (tmp_path / "log").read_text())
        assert len(suggested) == 5
        for arguments in suggested:
            run(*arguments.split(), "--server", url)
    assert not list(scratch.iterdir())

"""Programs that tests need, installed on first use. `python -m tests.support.tools` installs them all."""

import asyncio
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs
import rattler

CONDA_PACKAGES = {
    "etcd": "etcd ==3.4.16",
    "etcdctl": "etcd ==3.4.16",
    "helm": "kubernetes-helm ==4.2.0",
    "kube-apiserver": "kubernetes-server ==1.34.3",
    "kube-scheduler": "kubernetes-server ==1.34.3",
    "kubectl": "kubernetes-client ==1.34.3",
    "prometheus": "prometheus ==2.34.0",
}
CACHE = platformdirs.user_cache_path("kueue-history-tests")
_BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@cache
def tool(name: str) -> Path:
    """The path of a program in CONDA_PACKAGES, or of "promtool", "pgbouncer" or "chromium"."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if name == "promtool":
            return _promtool()
        if name == "pgbouncer":
            return _pgbouncer()
        if name == "chromium":
            return _chromium()
        return _from_conda_forge(name)


def _from_conda_forge(name):
    package = CONDA_PACKAGES[name]
    prefix = CACHE / f"{package.split()[0]}-{hashlib.sha256(package.encode()).hexdigest()[:8]}"
    complete = prefix / ".complete"
    if not complete.exists():
        shutil.rmtree(prefix, ignore_errors=True)
        # In a thread, because the caller may be inside an event loop of its own.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(package, prefix)).result()
        complete.touch()
    return prefix / "bin" / name


async def _install(package, prefix):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)


def _promtool():
    if found := shutil.which("promtool") or shutil.which("promtool", path=CACHE):
        return Path(found)
    with _apt("promtool") as (folder, private):
        is_split_off = "promtool" in _run("apt-cache", *private, "pkgnames", "promtool").split()
        files = _unpack(folder, private, "promtool" if is_split_off else "prometheus")
        return (files / "usr/bin/promtool").rename(CACHE / "promtool")


def _pgbouncer():
    """It is run through a script that points it at the libraries which came with it."""
    if found := shutil.which("pgbouncer") or shutil.which("pgbouncer", path=CACHE):
        return Path(found)
    with _apt("pgbouncer") as (folder, private):
        needs = _run("apt-cache", *private, "depends", "pgbouncer")
        libraries = re.findall(r"Depends: (lib(?:event|c-ares|cares)\S*)", needs)
        shutil.rmtree(CACHE / "pgbouncer-files", ignore_errors=True)
        files = _unpack(folder, private, "pgbouncer", *libraries).rename(CACHE / "pgbouncer-files")
    found_in = shlex.quote(str(next(files.rglob("libevent*.so*")).parent))
    program, script = shlex.quote(str(files / "usr/sbin/pgbouncer")), CACHE / "pgbouncer"
    script.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={found_in} exec {program} "$@"\n')
    script.chmod(0o755)
    return script


@contextmanager
def _apt(program):
    """For what conda-forge lacks. Debian's package is only unpacked: installing it would start a server."""
    if not shutil.which("apt-get"):
        raise FileNotFoundError(f"{program} is not on PATH: install it with your package manager")
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        # Package lists of its own, so that it needs no root.
        private = ["-o", f"Dir::State::Lists={name}", "-o", f"Dir::Cache={name}"]
        _run("apt-get", *private, "update")
        yield Path(name), private


def _unpack(folder, private, *packages):
    _run("apt-get", *private, "download", *packages, cwd=folder)
    for package in folder.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, folder / "files")
    return folder / "files"


def _chromium():
    """The machine's browser; else Debian's, for root on Debian; else Playwright's own download."""
    if found := next(filter(None, map(shutil.which, _BROWSERS)), None):
        return Path(found)
    if os.geteuid() == 0 and shutil.which("apt-get"):
        _run("apt-get", "update")
        # Ubuntu has no such package.
        if "Filename:" in _run("apt-cache", "show", "chromium", check=False):
            _run("apt-get", "install", "--yes", "--no-install-recommends", "chromium")
            return Path(shutil.which("chromium"))
    _run(sys.executable, "-m", "playwright", "install", "--no-shell", "chromium")
    # In a process of its own, because the caller may be inside Playwright already.
    return Path(_run(sys.executable, "-c", _PRINT_PLAYWRIGHTS_BROWSER).strip())


_PRINT_PLAYWRIGHTS_BROWSER = """
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    print(playwright.chromium.executable_path)
"""


def _run(*command, cwd=None, check=True):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if check and done.returncode:
        raise OSError(f"{' '.join(map(str, command))} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def _install_all():
    """A failure is only a warning, so that the tests that can do without the program still run."""
    for name in [*CONDA_PACKAGES, "promtool", "pgbouncer", "chromium"]:
        try:
            print(f"{name}: {tool(name)}", flush=True)
        except Exception as error:
            print(f"{name} is missing, so its tests will fail unless you install it: {error}", flush=True)


if __name__ == "__main__":
    _install_all()

"""Programs that tests need, installed from conda-forge into the user's cache on first use."""

import asyncio
import fcntl
import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import platformdirs
import rattler

PACKAGES = {
    "etcd": "etcd ==3.4.16",
    "etcdctl": "etcd ==3.4.16",
    "helm": "kubernetes-helm ==4.2.0",
    "kube-apiserver": "kubernetes-server ==1.34.3",
    "kube-scheduler": "kubernetes-server ==1.34.3",
    "kubectl": "kubernetes-client ==1.34.3",
    "prometheus": "prometheus ==2.34.0",
    "promtool": "prometheus ==2.34.0",
}
CACHE = platformdirs.user_cache_path("kueue-history-tests")


@cache
def tool(name: str) -> Path:
    package = PACKAGES[name]
    prefix = CACHE / f"{package.split()[0]}-{hashlib.sha256(package.encode()).hexdigest()[:8]}"
    complete = prefix / ".complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # In a thread, because the caller may be inside an event loop of its own.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _install(package, prefix)).result()
            complete.touch()
    program = prefix / "bin" / name
    if not program.exists():
        raise FileNotFoundError(f"the conda-forge package {package} has no {name}")
    return program


async def _install(package, prefix):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)

"""The Helm chart: render it, install it, and run its containers' commands without a kubelet."""

import base64
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.control_plane import Child
from tests.support.tools import tool

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/kueue-history"


class HelmError(Exception):
    pass


class Helm:
    """Keeps its settings in `folder`. With no `plane` it has no cluster."""

    def __init__(self, folder, plane=None):
        kubeconfig = folder / "kubeconfig"
        self._environment = {"HOME": str(folder), "KUBECONFIG": str(kubeconfig)}
        if plane:
            plane.kubeconfig(kubeconfig)

    def run(self, *arguments, values=None):
        command = [tool("helm"), *arguments, *([] if values is None else ["--values=-"])]
        done = subprocess.run(
            command, input=json.dumps(values), env=self._environment, capture_output=True, text=True
        )
        if done.returncode:
            raise HelmError(done.stdout + done.stderr)
        return done.stdout

    def render(self, values):
        return _objects(self.run("template", "kueue-history", CHART, values=values))

    def install(self, name, values, *further):
        """Install or upgrade the release `name`, in the namespace `name`. Returns its objects."""
        options = [f"--namespace={name}", "--output=json", *further]
        release = self.run("upgrade", "--install", name, CHART, *options, values=values)
        return _objects(json.loads(release)["manifest"])


def _objects(manifest):
    return [obj for obj in yaml.safe_load_all(manifest) if obj]


def of_kind(objects, *kinds):
    return [obj for obj in objects if obj["kind"] in kinds]


def named(objects, kind, suffix):
    [found] = [obj for obj in of_kind(objects, kind) if obj["metadata"]["name"].endswith(suffix)]
    return found


def pod_of(objects, component):
    return named(objects, "Deployment", f"-{component}")["spec"]["template"]["spec"]


def containers_of(pod):
    return pod.get("initContainers", []) + pod["containers"]


def write_secret(secret, folder):
    for name, content in secret["data"].items():
        (folder / name).write_bytes(base64.b64decode(content))


@contextmanager
def running(container, log, *, replacements, variables):
    """Run a container's arguments and variables, with texts such as its address replaced."""
    arguments = container["args"]
    for old, new in replacements.items():
        arguments = [argument.replace(old, str(new)) for argument in arguments]
    assert not any("0.0.0.0" in argument for argument in arguments), "tests listen only on loopback"
    own = {variable["name"]: variable["value"] for variable in container["env"] if "value" in variable}
    settings = [f"{name}={value}" for name, value in (own | variables).items()]
    program = [sys.executable, "-m", "cli", *arguments]
    child = Child(["env", "-i", f"PATH={os.defpath}", f"PYTHONPATH={ROOT}", *settings, *program], log)
    try:
        yield child
    finally:
        child.kill()

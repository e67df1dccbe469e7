"""Runs a kubeconfig's credential plugin as kubectl does."""

import asyncio
import base64
import os
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
import psutil
from kubernetes_asyncio.config import ConfigException

from history.kubernetes.objects import Kept
from ingest.kubernetes.kubeconfig import Entry

# Long enough for a person to answer a prompt.
_PATIENCE_SECONDS = 300
_OF_THE_CLUSTER = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


class Credential(Kept):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Answer(Kept):
    api_version: str
    status: Credential


async def run_plugin(plugin: Entry, cluster: Entry) -> Credential:
    mode = plugin.get("interactiveMode")
    is_interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not is_interactive:
        raise ConfigException("its credential plugin needs a terminal")
    spec: Entry = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: _text(each.get("value")) for each in plugin.get("env") or ()}
    variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    output = await _output_of(plugin, variables, is_interactive=is_interactive)
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except ValueError:
        raise ConfigException("its credential plugin printed no ExecCredential") from None
    if answer.api_version != plugin["apiVersion"]:
        raise ConfigException(f"its credential plugin does not answer in {plugin['apiVersion']}")
    parts = answer.status.client_certificate_data, answer.status.client_key_data
    if not all(parts) and (any(parts) or not answer.status.token):
        raise ConfigException("its credential plugin gave neither a token nor a certificate with its key")
    return answer.status


async def _output_of(plugin: Entry, variables: dict[str, str], *, is_interactive: bool) -> bytes:
    """Its standard error is ours, since a prompt may come there."""
    # A file, since a browser that the plugin starts would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = await asyncio.create_subprocess_exec(
                plugin["command"],
                *map(_text, plugin.get("args") or ()),
                env=os.environ | variables,
                stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
                stdout=output,
            )
        except FileNotFoundError:
            hint = " ".join(str(plugin.get("installHint") or "").split())
            missing = f"its credential plugin {plugin['command']} is not installed. {hint}"
            raise ConfigException(missing.removesuffix(". ")) from None
        try:
            await asyncio.wait_for(process.wait(), _PATIENCE_SECONDS)
        except TimeoutError:
            raise ConfigException("its credential plugin did not answer") from None
        finally:
            if process.returncode is None:
                _end_with_descendants(process.pid)
                await process.wait()
        if process.returncode:
            raise ConfigException(f"its credential plugin ended with status {process.returncode}")
        output.seek(0)
        return output.read()


def _end_with_descendants(pid: int) -> None:
    """Not as a process group, since only our own group may use the terminal."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # So that it starts no further child.
        process.suspend()
        for child in process.children():
            _end_with_descendants(child.pid)
        process.kill()


def _cluster_info(cluster: Entry) -> Entry:
    info = {key: cluster[key] for key in _OF_THE_CLUSTER if cluster.get(key)}
    if file := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", base64.b64encode(Path(file).read_bytes()).decode())
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or ()}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _text(value: object) -> str:
    """YAML reads a bare number or `true` as such."""
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)

"""Reads and runs the chart's containers, as the program and a kubelet would."""

import re
import ssl
from contextlib import suppress

import click
import httpx

from cli.main import main
from tests.support.chart import named, of_kind, pod_of, running, write_secret
from tests.support.control_plane import free_port, ref, wait_for


def command_of(container):
    return main.get_command(click.Context(main), container["args"][0])


def parsed(container, monkeypatch):
    """The options as the real command reads them."""
    # The command checks that its files exist.
    given = (each for each in container["args"] if "=/etc/kueue-history/files/" not in each)
    name, *arguments = (re.sub(r"=/etc/.*", "=/dev/null", each) for each in given)
    with monkeypatch.context() as patch:
        for variable in container["env"]:
            patch.setenv(variable["name"], variable.get("value", "from-a-secret"))
        return command_of(container).make_context(name, arguments).params


def start_pod(stack, plane, objects, component, database_url, folder):
    """Do a kubelet's work, under the Pod's own account. Returns a client once the probes pass."""
    pod, port = pod_of(objects, component), free_port()
    namespace = named(objects, "Deployment", f"-{component}")["metadata"]["namespace"]
    token = plane.service_account_token(namespace, pod["serviceAccountName"])
    [secret] = [each["secret"]["secretName"] for each in pod["volumes"] if each["name"] == "serving-tls"]
    mounted, authority = folder / component, folder / "ca.crt"
    mounted.mkdir()
    if secret.endswith("-generated-tls"):
        write_secret(plane.get(ref("v1", "Secret", secret, namespace)), mounted)
    else:
        (mounted / "tls.crt").symlink_to(plane.cert_file)
        (mounted / "tls.key").symlink_to(plane.key_file)
        authority = plane.ca_file
    surroundings = {
        "variables": {
            "KUEUE_HISTORY_DATABASE_URL": database_url,
            "KUBECONFIG": plane.kubeconfig(folder / f"{component}.kubeconfig", token),
        },
        "replacements": {
            "0.0.0.0:8080": f"127.0.0.1:{port}",
            "/etc/kueue-history/tls": mounted,
        },
    }
    for files in of_kind(objects, "ConfigMap"):
        for name, text in plane.get(files)["data"].items():
            (folder / name).write_text(text)
    surroundings["replacements"]["/etc/kueue-history/files"] = folder
    log = folder / f"{component}.log"
    for container in pod.get("initContainers", []):
        with running(container, log, **surroundings) as child:
            assert child.process.wait(60) == 0, log.read_text()
    [container] = pod["containers"]
    child = stack.enter_context(running(container, log, **surroundings))
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {probe["scheme"] for probe in probes} == {"HTTPS"}
    trust = ssl.create_default_context(cafile=authority)
    client = httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=trust, trust_env=False, timeout=60)
    stack.enter_context(client)

    def probes_pass():
        child.check_running()
        with suppress(httpx.TransportError):
            return all(client.get(probe["path"]).is_success for probe in probes)

    wait_for(probes_pass, f"the probes of the {component}")
    return client

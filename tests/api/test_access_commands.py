"""Access control as the commands set it up and meet it."""

import socket
import ssl
import subprocess
import sys

import httpx
import pytest
import trustme
import yaml
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from api import server
from api.app import create_app
from api.service import Service
from cli.commands.start.serving import Listening
from store.recording.leadership import claim_name
from tests.support.access import SCRAPER, guarded
from tests.support.commands import run, run_json, serving


def issue(folder):
    """Writes a new authority, and a certificate from it."""
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")


@pytest.fixture
def binds(monkeypatch):
    """Notes where a server would have listened. It listens on loopback instead."""
    wanted, create_server = [], socket.create_server

    def on_loopback(address, **_):
        wanted.append(address[0])
        return create_server(("127.0.0.1", 0))

    monkeypatch.setattr(server.socket, "create_server", on_loopback)
    return wanted


@pytest.mark.parametrize("command", ["run", "serve", "watch", "demo"])
@pytest.mark.parametrize("address", ["0.0.0.0:8080", "[::]:8080"])
def test_without_auth_only_loopback_is_served(binds, command, address, monkeypatch):
    monkeypatch.setattr("cli.wiring.logs.Logs.start", lambda _: None)
    assert "--auth kubernetes" in run(command, "--listen", address, exit_code=2).stderr
    assert not binds


@pytest.mark.parametrize("auth", ["none", "kubernetes"])
def test_with_auth_named_any_address_is_served(binds, auth):
    Listening("0.0.0.0:8080", auth=auth).bind().close()
    assert binds == ["0.0.0.0"]


def test_over_tls_a_tenant_asks_with_a_kubeconfig_and_no_secret_is_logged(stories, callers, tmp_path):
    issue(tmp_path)
    tenant, log = callers.tenant("research"), tmp_path / "log"
    kubeconfig = callers.plane.kubeconfig(tmp_path / "kubeconfig", tenant.token)
    password = conninfo_to_dict(stories.url).get("password") or "unneeded-password"
    database_url = make_conninfo(stories.url, password=password)
    options = [
        *("--database-url", database_url, "--log-level", "debug"),
        *("--auth", "kubernetes", "--kubeconfig", callers.kubeconfig),
        *("--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"),
    ]
    with serving(log, "serve", *options) as url:
        remote = "--server", url, "--server-ca", tmp_path / "ca.pem"
        story = run("timeline", "train", *remote, "--kubeconfig", kubeconfig).stdout
        assert "another namespace" in story
        assert "hotfix" not in story
        assert "hotfix" in run("timeline", "train", *remote, "--token", callers.auditor.token).stdout
        assert "does not accept" in run("ls", *remote, "--token", "refused-token", exit_code=1).stderr
        assert "--server-ca" in run("ls", "--server", url, "--token", tenant.token, exit_code=1).stderr

        issue(tmp_path)
        renewed = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        signed_in = httpx.post(
            f"{url}/sign-in", data={"token": tenant.token}, verify=renewed, trust_env=False
        )
        assert "; Secure" in signed_in.headers["set-cookie"]
    for secret in (password, tenant.token, callers.auditor.token, callers.reviewer.token, "refused-token"):
        assert secret not in log.read_text()


def test_a_watcher_serves_probes_to_all_metrics_to_a_scraper_and_no_history(database_url, callers, tmp_path):
    options = "--database-url", database_url, "--auth", "kubernetes", "--kubeconfig", callers.kubeconfig
    with (
        serving(tmp_path / "log", "watch", *options) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        # The kubelet asks by the Pod's address.
        assert client.get("/healthz", headers={"Host": "pod.example:8080"}).status_code == 200
        assert client.get("/metrics").status_code == 401
        assert "watcher_leader" in client.get("/metrics", headers=callers.new([SCRAPER]).headers).text
        assert client.get("/api/v1/workloads", headers=callers.auditor.headers).status_code == 404


def test_tls_files_that_cannot_be_used_are_named(tmp_path, binds, monkeypatch):
    monkeypatch.setattr("cli.wiring.logs.Logs.start", lambda _: None)
    issue(tmp_path)
    assert "together" in run("serve", "--tls-cert", tmp_path / "cert.pem", exit_code=2).stderr
    mismatched = "--tls-cert", tmp_path / "ca.pem", "--tls-key", tmp_path / "key.pem"
    assert "ca.pem" in run("serve", *mismatched, exit_code=2).stderr
    assert (
        "--server-ca"
        in run("ls", "--server", "https://127.0.0.1:1", "--server-ca", tmp_path, exit_code=2).stderr
    )


def test_a_server_refuses_to_start_under_another_clusters_name(new_history, callers, monkeypatch):
    monkeypatch.setattr("cli.wiring.logs.Logs.start", lambda _: None)
    monkeypatch.setattr(server, "use_own_threads", lambda: None)
    recorded = new_history()
    claim_name(recorded.database, "east", "another-kube-system")
    options = "--listen", "127.0.0.1:0", "--auth", "kubernetes", "--kubeconfig", callers.kubeconfig
    result = run("serve", "--cluster", "east", "--database-url", recorded.url, *options, exit_code=1)
    assert "belongs to a different cluster" in result.stderr


@pytest.fixture(scope="module")
def watched(stories, callers):
    """The URL of a server that asks for tokens, and the Authorization of each request that it gets."""
    received = []

    def noting(service):
        app = create_app(service)

        async def note(scope, receive, send):
            if scope["type"] == "http":
                received.append(dict(scope["headers"]).get(b"authorization"))
            await app(scope, receive, send)

        return note

    with guarded(stories.database, callers.kubeconfig, app_factory=noting) as client:
        yield str(client.base_url), received


def test_a_token_is_sent_only_once_it_is_asked_for(watched, callers):
    url, received = watched
    received.clear()
    assert run_json("timeline", "train", "--server", url, "--token", callers.auditor.token)["items"]
    assert [bool(each) for each in received] == [False, True, True]


def test_a_server_that_asks_for_no_token_costs_no_kubernetes_client(stories, callers):
    database = stories.database
    with guarded(database, callers.kubeconfig, app_factory=lambda _: create_app(Service(database))) as client:
        command = [sys.executable, "-X", "importtime", "-m", "cli", "ls", "--server", str(client.base_url)]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "hotfix" in result.stdout
    assert "msgspec" in result.stderr
    assert "kubernetes_asyncio" not in result.stderr


def test_no_token_crosses_a_network_unencrypted(watched, callers, monkeypatch):
    url, received = watched
    received.clear()
    monkeypatch.setattr("cli.wiring.remote.is_loopback", lambda _: False)
    assert "https://" in run("ls", "--server", url, "--token", callers.auditor.token, exit_code=1).stderr
    assert received == [None]


def test_credentials_that_are_no_token_get_the_next_step(watched, callers, tmp_path):
    path = callers.plane.kubeconfig(tmp_path / "kubeconfig")
    config = yaml.safe_load(path.read_text())
    files = {"client-certificate": callers.plane.cert_file, "client-key": callers.plane.key_file}
    config["users"][0]["user"] = {name: str(file) for name, file in files.items()}
    path.write_text(yaml.safe_dump(config))
    for kubeconfig in (path, tmp_path / "missing"):
        error = run("ls", "--server", watched[0], "--kubeconfig", kubeconfig, exit_code=1).stderr
        assert "kubectl create token" in error
    assert "secret" not in run("ls", "--server", watched[0], "--token", "se\ncret secret", exit_code=2).stderr

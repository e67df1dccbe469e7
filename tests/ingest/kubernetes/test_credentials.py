"""The ways of reaching the API server other than a plain token."""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import time
from contextlib import suppress

import pytest
import trustme
import yaml
from kubernetes_asyncio.config import incluster_config

from history.errors import HistoryError
from ingest.kubernetes import client, credentials, plugins
from ingest.kubernetes.client import bearer_token, connect
from tests.support.control_plane import wait_for
from tests.support.tools import tool

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
EXEC = "client.authentication.k8s.io/v1"
PROXY = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(client, "_RELOAD_SECONDS", 0)
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)


@pytest.fixture
def plane(shared_control_plane):
    return shared_control_plane


def kubeconfig(folder, user, **cluster):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return str(folder / "kubeconfig")


def cluster_of(plane):
    return {"server": plane.url, "certificate-authority": str(plane.ca_file)}


async def accounts(path, *steps):
    """Who the API server takes us for: at first, and after each step."""
    cluster, names = await connect(path, None), []
    try:
        for step in (lambda: None, *steps):
            step()
            review = await cluster.post(WHO_AM_I, {})
            names.append(review["status"]["userInfo"]["username"].rpartition(":")[2])
    finally:
        await cluster.close()
    return names


def test_a_pod_uses_its_service_account_and_follows_its_rotation(plane, tmp_path, monkeypatch):
    token = tmp_path / "token"
    first, second = (plane.service_account_token("in-cluster", name) for name in ("first", "second"))
    token.write_text(first)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.ca_file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    assert asyncio.run(accounts(None, lambda: token.write_text(second))) == ["first", "second"]
    token.unlink()
    with pytest.raises(HistoryError, match="mount its token"):
        asyncio.run(connect(None, None))


def test_a_client_certificate_logs_in_and_can_be_renewed(plane, tmp_path):
    def issue(name):
        issued = plane.authority.issue_cert("client.example", common_name=name)
        parts = {
            "client-certificate-data": issued.cert_chain_pems[0],
            "client-key-data": issued.private_key_pem,
        }
        user = {key: base64.b64encode(pem.bytes()).decode() for key, pem in parts.items()}
        return kubeconfig(tmp_path, user, **cluster_of(plane))

    assert asyncio.run(accounts(issue("first"), lambda: issue("second"))) == ["first", "second"]


def test_an_oidc_token_is_read_again_and_never_refreshed(tmp_path):
    def provider(**tokens):
        config = {"client-id": "a", "client-secret": "b", "refresh-token": "c", "idp-issuer-url": PROXY}
        user = {"auth-provider": {"name": "oidc", "config": config | tokens}}
        return kubeconfig(tmp_path, user, server="https://127.0.0.1:1")

    expired = "head." + base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=")
    running = credentials.Credentials(provider(**{"id-token": f"{expired}.first"}), None)
    assert asyncio.run(running.load()).authorization == f"Bearer {expired}.first"
    provider(**{"id-token": f"{expired}.second"})
    assert asyncio.run(running.load()).authorization == f"Bearer {expired}.second"
    with pytest.raises(HistoryError, match="no id-token"):
        asyncio.run(bearer_token(provider(), None))


def test_a_proxy_carries_the_requests(plane, tmp_path):
    heads = []

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer))

    async def through_proxy():
        async with await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
            url = f"http://me:word@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            cluster = cluster_of(plane) | {"proxy-url": url}
            return await accounts(kubeconfig(tmp_path, {"token": plane.token}, **cluster))

    assert asyncio.run(through_proxy()) == ["admin"]
    [head] = heads
    assert head.startswith(f"CONNECT 127.0.0.1:{plane.port} ")
    assert base64.b64encode(b"me:word").decode() in head
    assert plane.token not in head


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxy"),
    [
        ("192.0.2.1", "", PROXY),
        ("192.0.2.1", "localhost, 192.0.2.0/24", None),
        ("192.0.2.1", "198.51.100.0/24", PROXY),
        ("[2001:db8::1]", "2001:db8::/32", None),
        ("api.cluster.example", ".cluster.example", None),
        ("api.cluster.example", "other.example", PROXY),
        ("api.corp.example", "*.corp.example", None),
        ("corp.example", "*.corp.example", PROXY),
        ("corp.example", ".corp.example", PROXY),
        ("api.corp.example", "CORP.example", None),
        ("api.notcorp.example", "corp.example", PROXY),
        ("api.corp.example", "other.example, *", None),
        ("api.corp.example", "corp.example:6443", None),
        ("api.corp.example", "corp.example:443", PROXY),
        ("[2001:db8::1]", "[2001:db8:0::1]:6443", None),
        ("127.0.0.1", "", None),
        ("localhost", "", None),
    ],
)
def test_the_proxy_is_chosen_as_kubectl_does(tmp_path, monkeypatch, host, no_proxy, proxy):
    """Loading the credentials makes no request."""
    monkeypatch.setenv("HTTPS_PROXY", PROXY.removeprefix("http://"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    path = kubeconfig(tmp_path, {"token": "a"}, server=f"https://{host}:6443")
    assert asyncio.run(credentials.Credentials(path, None).load()).transport.proxy == proxy


def test_a_socks_proxy_is_refused_without_its_password(tmp_path):
    cluster = {"server": "https://127.0.0.1:1", "proxy-url": "socks5://me:hunter2@127.0.0.1:1"}
    with pytest.raises(HistoryError, match="socks5 proxy cannot be used") as raised:
        asyncio.run(connect(kubeconfig(tmp_path, {"token": "a"}, **cluster), None))
    assert "hunter2" not in str(raised.value)


def test_a_netrc_file_does_not_get_in_the_way(plane, tmp_path):
    (tmp_path / ".netrc").write_text("default login me password word\n")
    assert asyncio.run(accounts(kubeconfig(tmp_path, {"token": plane.token}, **cluster_of(plane)))) == [
        "admin"
    ]


def test_certificates_are_verified_but_not_more_strictly_than_go_does(plane, tmp_path, monkeypatch):
    contexts, create = [], ssl.create_default_context

    def as_in_python_3_13(**options):
        contexts.append(create(**options))
        contexts[-1].verify_flags |= ssl.VERIFY_X509_STRICT
        return contexts[-1]

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with pytest.raises(HistoryError, match="certificate verify failed"):
        asyncio.run(accounts(kubeconfig(tmp_path, {"token": plane.token}, server=plane.url)))
    assert not contexts[-1].verify_flags & ssl.VERIFY_X509_STRICT


def test_an_empty_file_and_empty_fields_are_passed_over(plane, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    (tmp_path / "token").write_text(plane.token)
    user = {"token": "stale", "tokenFile": "token", "client-certificate": "", "exec": None}
    cluster = cluster_of(plane) | {"server": f"127.0.0.1:{plane.port}", "certificate-authority-data": ""}
    paths = [tmp_path / "empty", tmp_path / "absent", kubeconfig(tmp_path, user, **cluster)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    assert asyncio.run(accounts(None)) == ["admin"]


def test_a_user_can_act_as_another(plane, tmp_path):
    user = {"token": plane.token, "as": "reader", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]}}

    async def who():
        cluster = await connect(kubeconfig(tmp_path, user, **cluster_of(plane)), None)
        try:
            return (await cluster.post(WHO_AM_I, {}))["status"]["userInfo"]
        finally:
            await cluster.close()

    groups = ["a", "b", "system:authenticated"]
    assert asyncio.run(who()) == {"username": "reader", "groups": groups, "extra": {"x.io/y": ["z"]}}


def plugin(folder, script, **options):
    """Its command is relative to the kubeconfig."""
    (folder / "plugin").write_text(f'#!/bin/sh\ncd "{folder}"\n{script}\n')
    (folder / "plugin").chmod(0o755)
    return {"exec": {"apiVersion": EXEC, "command": "./plugin", "interactiveMode": "Never", **options}}


def issue(folder, **status):
    (folder / "issued").write_text(
        json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status})
    )


def issue_certificate(folder, authority, name, **status):
    issued = authority.issue_cert("client.example", common_name=name)
    certificate, key = (each.bytes().decode() for each in (issued.cert_chain_pems[0], issued.private_key_pem))
    issue(folder, clientCertificateData=certificate, clientKeyData=key, **status)


def test_a_plugin_is_run_as_kubectl_runs_it(plane, tmp_path, capfd):
    script = 'echo "Enter the code $1$A" >&2; printf %s "$KUBERNETES_EXEC_INFO" > told; cat issued'
    user = plugin(tmp_path, script, provideClusterInfo=True, args=["12"], env=[{"name": "A", "value": "34"}])
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}}]
    cluster = cluster_of(plane) | {"extensions": extensions, "tls-server-name": "localhost"}
    path = kubeconfig(tmp_path, user, **cluster)
    issue(tmp_path, token=plane.token)
    assert asyncio.run(accounts(path)) == ["admin"]
    assert "Enter the code 1234" in capfd.readouterr().err
    ours = json.loads((tmp_path / "told").read_text())
    (tmp_path / "told").unlink()
    subprocess.run([tool("kubectl"), "--kubeconfig", path, "get", "--raw", "/version"], check=True)
    assert ours == json.loads((tmp_path / "told").read_text())


@pytest.mark.parametrize("on_a_terminal", [False, True])
def test_a_plugin_that_does_not_answer_is_ended_with_its_children(tmp_path, monkeypatch, on_a_terminal):
    monkeypatch.setattr(os, "isatty", lambda descriptor: on_a_terminal and descriptor == 2)
    monkeypatch.setattr(plugins, "_PATIENCE_SECONDS", 1)
    os.mkfifo(tmp_path / "alive")
    with open(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb") as alive:
        user = plugin(tmp_path, "exec 3>alive; echo began >&3; (sleep 60 & wait) & wait")
        with pytest.raises(HistoryError, match="did not answer"):
            asyncio.run(connect(kubeconfig(tmp_path, user, server="https://127.0.0.1:1"), None))
        assert alive.read() == b"began\n"
        wait_for(lambda: alive.read() == b"", "all to have ended", timeout=20)


def test_a_plugins_certificate_is_renewed_when_it_expires(plane, tmp_path):
    def renew():
        issue_certificate(tmp_path, plane.authority, "second")
        time.sleep(1.1)

    issue_certificate(tmp_path, plane.authority, "first", expirationTimestamp="2020-01-01T00:00:00Z")
    path = kubeconfig(tmp_path, plugin(tmp_path, "cat issued"), **cluster_of(plane))
    assert asyncio.run(accounts(path, renew)) == ["first", "second"]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_front_that_refuses_a_certificate_is_reached_with_the_next(tmp_path, version):
    """kube-apiserver itself answers 401. Here the authority is an intermediate one, too."""
    root = trustme.CA()
    intermediate, tls = root.create_child_ca(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    intermediate.issue_cert("127.0.0.1").configure_cert(tls)
    root.configure_trust(tls)
    tls.verify_mode, tls.maximum_version = ssl.CERT_REQUIRED, version
    intermediate.cert_pem.write_to_path(tmp_path / "authority")

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        writer.close()

    async def refused_then_accepted():
        async with await asyncio.start_server(answer, "127.0.0.1", ssl=tls) as front:
            url = f"https://127.0.0.1:{front.sockets[0].getsockname()[1]}"
            place = {"server": url, "certificate-authority": "authority"}
            issue_certificate(tmp_path, trustme.CA(), "revoked")
            cluster = await connect(kubeconfig(tmp_path, plugin(tmp_path, "cat issued"), **place), None)
            try:
                issue_certificate(tmp_path, root, "renewed")
                with pytest.raises(HistoryError, match="cannot reach"):
                    await cluster.get("/version", dict, None, 10)
                return await cluster.get("/version", dict, None, 10)
            finally:
                await cluster.close()

    assert asyncio.run(refused_then_accepted()) == {}

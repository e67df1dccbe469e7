"""A kubeconfig's credential plugin."""

import asyncio
import json
import os
import ssl
import subprocess
import time

import pytest
import trustme

from history.errors import HistoryError, UnavailableError
from ingest.kubernetes import plugins
from ingest.kubernetes.client import connect
from tests.support.control_plane import wait_for
from tests.support.kubeconfigs import EXEC, WHO_AM_I, accounts, cluster_of, kubeconfig
from tests.support.tools import tool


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


def test_a_plugin_that_does_not_answer_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_PATIENCE_SECONDS", 1)
    os.mkfifo(tmp_path / "alive")
    with open(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb") as alive:
        user = plugin(tmp_path, "exec 3>alive; echo began >&3; (sleep 60 & wait) & wait")
        with pytest.raises(HistoryError, match="did not answer"):
            asyncio.run(connect(kubeconfig(tmp_path, user), None))
        assert alive.read() == b"began\n"
        wait_for(lambda: alive.read() == b"", "all to have ended", timeout=20)


def test_a_plugin_runs_again_when_its_credential_expires(plane, tmp_path):
    def renew():
        issue(tmp_path, token=plane.service_account_token("rotation", "second"), **expired)
        time.sleep(1.1)

    def renew_again():
        issue_certificate(tmp_path, plane.authority, "third")
        time.sleep(1.1)

    expired = {"expirationTimestamp": "2020-01-01T00:00:00Z"}
    issue_certificate(tmp_path, plane.authority, "first", **expired)
    path = kubeconfig(tmp_path, plugin(tmp_path, "cat issued"), **cluster_of(plane))
    assert asyncio.run(accounts(path, renew, renew_again)) == ["first", "second", "third"]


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


def test_a_plugin_runs_again_when_its_token_is_refused(plane, tmp_path):
    issue(tmp_path, token="revoked")
    path = kubeconfig(tmp_path, plugin(tmp_path, "cat issued"), **cluster_of(plane))

    async def refused_then_accepted():
        api = await connect(path, None)
        try:
            with pytest.raises(UnavailableError, match=r"401.*renew"):
                await api.post(WHO_AM_I, {})
            issue(tmp_path, token=plane.token)
            return await api.post(WHO_AM_I, {})
        finally:
            await api.close()

    assert asyncio.run(refused_then_accepted())["status"]["userInfo"]["username"] == "admin"

"""Logging in from a kubeconfig or a service account."""

import asyncio
import base64
import os
import ssl
from pathlib import Path

import pytest
from kubernetes_asyncio.config import incluster_config

from history.errors import HistoryError
from ingest.kubernetes import credentials
from ingest.kubernetes.client import bearer_token, connect
from tests.support.kubeconfigs import EXEC, WHO_AM_I, accounts, cluster_of, kubeconfig

SECRET = "never-show-this-token"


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
        config = {
            "client-id": "a",
            "client-secret": "b",
            "refresh-token": "c",
            "idp-issuer-url": "http://127.0.0.1:1",
        }
        user = {"auth-provider": {"name": "oidc", "config": config | tokens}}
        return kubeconfig(tmp_path, user)

    expired = "head." + base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=")
    running = credentials.Credentials(provider(**{"id-token": f"{expired}.first"}), None)
    assert asyncio.run(running.load()).authorization == f"Bearer {expired}.first"
    provider(**{"id-token": f"{expired}.second"})
    assert asyncio.run(running.load()).authorization == f"Bearer {expired}.second"
    with pytest.raises(HistoryError, match="no id-token"):
        asyncio.run(bearer_token(provider(), None))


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


def test_a_token_file_is_read_again_and_the_kubeconfig_never_written(plane, tmp_path):
    file, path = tmp_path / "token", kubeconfig(tmp_path, {"tokenFile": "token"}, **cluster_of(plane))
    first, second = (plane.service_account_token("rotation", name) + "\n" for name in ("first", "second"))
    file.write_text(first)
    written = Path(path).read_bytes()
    assert asyncio.run(accounts(path, lambda: file.write_text(second))) == ["first", "second"]
    assert Path(path).read_bytes() == written


def test_the_first_current_context_wins_and_is_kept_when_the_file_changes(tmp_path, monkeypatch):
    files = [kubeconfig(tmp_path, {"token": name}, name) for name in ("one", "two")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    assert asyncio.run(bearer_token(None, "two")) == "two"
    running = credentials.Credentials(None, None)
    assert asyncio.run(running.load()).authorization == "Bearer one"
    switched = (tmp_path / "one").read_text().replace("current-context: one", "current-context: two")
    (tmp_path / "one").write_text(switched)
    assert asyncio.run(running.load()).authorization == "Bearer one"


def test_a_password_is_no_bearer_token(tmp_path):
    path = kubeconfig(tmp_path, {"username": "me", "password": SECRET})
    assert asyncio.run(bearer_token(path, None)) is None


def running(command, *arguments):
    return {"exec": {"apiVersion": EXEC, "command": command, "args": list(arguments)}}


@pytest.mark.parametrize(
    ("content", "context", "message"),
    [
        (None, None, "there is no kubeconfig at .*--kubeconfig"),
        ("", None, "no current context: add one"),
        ("text", None, "does not have the form of a kubeconfig"),
        (f"users: [{{token: {SECRET}", None, "not valid YAML"),
        ({"token": SECRET}, "typo", "no context 'typo': pass --context with one of: test"),
        (running("/no/such/plugin"), None, "/no/such/plugin"),
        (running("false", "x"), None, "ended with status 1"),
        (running("echo", SECRET), None, "printed no ExecCredential"),
        ({"exec": running("absent")["exec"] | {"installHint": "Get\nit."}}, None, "not installed. Get it."),
        ({"exec": running("true")["exec"] | {"interactiveMode": "Always"}}, None, "needs a terminal"),
        (
            {"exec": running("true", "x")["exec"] | {"env": [{"value": SECRET}]}},
            None,
            "does not have the form",
        ),
        ({"client-certificate": "test", "client-key": "test"}, None, "certificates"),
    ],
)
def test_a_bad_kubeconfig_is_explained_and_never_quoted(tmp_path, caplog, content, context, message):
    path = tmp_path / "test"
    if isinstance(content, dict):
        kubeconfig(tmp_path, content)
    elif content is not None:
        path.write_text(content)
    with pytest.raises(HistoryError, match=message) as raised:
        asyncio.run(connect(str(path), context))
    assert SECRET not in str(raised.value) + caplog.text

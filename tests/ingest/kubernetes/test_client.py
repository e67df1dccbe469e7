import asyncio
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from history.errors import HistoryError, UnavailableError
from ingest.kubernetes import client, credentials
from ingest.kubernetes.client import bearer_token, connect

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
SECRET = "never-show-this-token"


@pytest.fixture
def plane(shared_control_plane, monkeypatch):
    monkeypatch.setattr(client, "_RELOAD_SECONDS", 0)
    return shared_control_plane


def kubeconfig(path, user, server="https://127.0.0.1:1", authority=None, current="test"):
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    config = {
        "current-context": current,
        "contexts": [{"name": current, "context": {"cluster": current, "user": current}}],
        "clusters": [{"name": current, "cluster": cluster}],
        "users": [{"name": current, "user": user}],
    }
    path.write_text(yaml.safe_dump(config))
    return str(path)


def plugin(command, *arguments):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": list(arguments)}
    }


def issue(file, token, **status):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    file.write_text(json.dumps(credential | {"status": {"token": token, **status}}))


def accounts_before_and_after(plane, tmp_path, user, rotate, wait=0):
    path = kubeconfig(tmp_path / "kubeconfig", user, plane.url, plane.ca_file)
    written = (tmp_path / "kubeconfig").read_bytes()

    async def account(cluster):
        review = await cluster.post(WHO_AM_I, {})
        return review["status"]["userInfo"]["username"].rpartition(":")[2]

    async def both():
        cluster = await connect(path, None)
        try:
            before = await account(cluster)
            rotate()
            await asyncio.sleep(wait)
            return before, await account(cluster)
        finally:
            await cluster.close()

    accounts = asyncio.run(both())
    assert (tmp_path / "kubeconfig").read_bytes() == written
    return accounts


def test_an_exec_plugin_runs_again_when_its_token_is_about_to_expire(plane, tmp_path):
    file = tmp_path / "credential"
    first, second = (plane.service_account_token("rotation", name) for name in ("first", "second"))
    soon = (datetime.now(UTC) + timedelta(seconds=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    issue(file, first, expirationTimestamp=soon)
    user = plugin("cat", str(file))
    _, after = accounts_before_and_after(plane, tmp_path, user, lambda: issue(file, second), wait=1.1)
    assert after == "second"


def test_an_exec_plugin_runs_again_when_its_token_is_refused(plane, tmp_path):
    file = tmp_path / "credential"
    issue(file, "revoked")
    path = kubeconfig(tmp_path / "kubeconfig", plugin("cat", str(file)), plane.url, plane.ca_file)

    async def refused_then_accepted():
        cluster = await connect(path, None)
        try:
            with pytest.raises(UnavailableError, match=r"401.*renew"):
                await cluster.post(WHO_AM_I, {})
            issue(file, plane.token)
            return await cluster.post(WHO_AM_I, {})
        finally:
            await cluster.close()

    assert asyncio.run(refused_then_accepted())["status"]["userInfo"]["username"] == "admin"


def test_a_token_file_is_read_again(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    file = tmp_path / "token"
    first, second = (plane.service_account_token("rotation", name) + "\n" for name in ("first", "second"))
    file.write_text(first)
    accounts = accounts_before_and_after(
        plane, tmp_path, {"tokenFile": "token"}, lambda: file.write_text(second)
    )
    assert accounts == ("first", "second")


def test_the_first_current_context_wins_and_is_kept_when_the_file_changes(tmp_path, monkeypatch):
    files = [kubeconfig(tmp_path / name, {"token": name}, current=name) for name in ("one", "two")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    assert asyncio.run(bearer_token(None, "two")) == "two"
    running = credentials.Credentials(None, None)
    assert asyncio.run(running.load()).authorization == "Bearer one"
    switched = (tmp_path / "one").read_text().replace("current-context: one", "current-context: two")
    (tmp_path / "one").write_text(switched)
    assert asyncio.run(running.load()).authorization == "Bearer one"


def test_a_password_is_no_bearer_token(tmp_path):
    path = kubeconfig(tmp_path / "kubeconfig", {"username": "me", "password": SECRET})
    assert asyncio.run(bearer_token(path, None)) is None


@pytest.mark.parametrize(
    ("content", "context", "message"),
    [
        (None, None, "there is no kubeconfig at .*--kubeconfig"),
        ("", None, "no current context: add one"),
        ("text", None, "does not have the form of a kubeconfig"),
        (f"users: [{{token: {SECRET}", None, "not valid YAML"),
        ({"token": SECRET}, "typo", "no context 'typo': pass --context with one of: test"),
        (plugin("/no/such/plugin"), None, "/no/such/plugin"),
        (plugin("false", "x"), None, "ended with status 1"),
        (plugin("echo", SECRET), None, "printed no ExecCredential"),
        ({"exec": plugin("absent")["exec"] | {"installHint": "Get\nit."}}, None, "not installed. Get it."),
        ({"exec": plugin("true")["exec"] | {"interactiveMode": "Always"}}, None, "needs a terminal"),
        (
            {"exec": plugin("true", "x")["exec"] | {"env": [{"value": SECRET}]}},
            None,
            "does not have the form",
        ),
        ({"client-certificate": "kubeconfig", "client-key": "kubeconfig"}, None, "certificates"),
    ],
)
def test_a_bad_kubeconfig_is_explained_and_never_quoted(tmp_path, caplog, content, context, message):
    path = tmp_path / "kubeconfig"
    if isinstance(content, dict):
        kubeconfig(path, content)
    elif content is not None:
        path.write_text(content)
    with pytest.raises(HistoryError, match=message) as raised:
        asyncio.run(connect(str(path), context))
    assert SECRET not in str(raised.value) + caplog.text

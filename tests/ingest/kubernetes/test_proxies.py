"""Reaching the API server through a proxy."""

import asyncio
import base64
from contextlib import suppress

import pytest

from history.errors import HistoryError
from ingest.kubernetes import credentials
from ingest.kubernetes.client import connect
from tests.support.kubeconfigs import accounts, cluster_of, kubeconfig

PROXY = "http://127.0.0.1:1"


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

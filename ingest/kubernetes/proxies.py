"""Chooses the proxy for the API server as kubectl does."""

import os
import re
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from history.errors import HistoryError

_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):(\d+)")


def choose_proxy(server: str, proxy_url: str | None) -> str | None:
    try:
        proxy = proxy_url or _from_environment(server)
    except ValueError:
        raise HistoryError("the API server's address is not a URL: correct the kubeconfig") from None
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.startswith(("http://", "https://")):
        raise HistoryError(
            f"a {proxy.partition(':')[0]} proxy cannot be used: give an HTTP proxy in the kubeconfig's "
            "proxy-url or in HTTPS_PROXY, or name the API server in NO_PROXY"
        )
    return proxy or None


def _from_environment(server: str) -> str:
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exceptions = ["127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(",")]
    if host == "localhost" or any(_names(entry.strip(), host, port) for entry in exceptions):
        return ""
    return _variable(f"{url.scheme.upper()}_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _names(entry: str, host: str, port: int) -> bool:
    """A name stands for its subdomains too, and with `.` or `*.` before it for those alone."""
    if found := _WITH_PORT.fullmatch(entry):
        return int(found[3]) == port and _names(found[1] or found[2], host, port)
    if entry in ("", "*"):
        return entry == "*"
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        return host == entry or host.endswith("." + entry.removeprefix("*.").removeprefix("."))

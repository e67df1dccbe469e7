"""Chooses the proxy for the API server as kubectl does."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from kubernetes_asyncio.client import Configuration

from history.errors import HistoryError


def choose_proxy(configuration: Configuration) -> None:
    # Left to itself, aiohttp would send loopback and NO_PROXY's ranges to the proxy, and read ~/.netrc.
    configuration.trust_env = False
    try:
        proxy = configuration.proxy or _from_environment(str(configuration.host))
    except ValueError:
        raise HistoryError("the API server's address is not a URL: correct the kubeconfig") from None
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.startswith(("http://", "https://")):
        raise HistoryError(
            f"a {proxy.partition(':')[0]} proxy cannot be used: give an HTTP proxy in the kubeconfig's "
            "proxy-url or in HTTPS_PROXY, or name the API server in NO_PROXY"
        )
    configuration.proxy = proxy


def _from_environment(server: str) -> str | None:
    url, proxies = urlsplit(server), getproxies_environment()
    host = url.hostname or ""
    if host == "localhost" or proxy_bypass_environment(url.netloc, proxies):
        return None
    return None if _is_direct_address(host, proxies.get("no", "")) else proxies.get(url.scheme)


def _is_direct_address(host: str, no_proxy: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return False
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if address in ip_network(entry.strip(), strict=False):
                return True
    return address.is_loopback

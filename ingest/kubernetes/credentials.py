"""Finds the API server and the credentials for it, and finds them again when they rotate."""

import asyncio
import logging
import math
import os
import time
from pathlib import Path
from typing import NamedTuple

import aiohttp
import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from history.errors import HistoryError
from ingest.kubernetes.proxies import choose_proxy

_REREAD_SECONDS = 60
_PLUGIN_SECONDS = 120

# The library's messages about a kubeconfig quote whole entries of it, tokens included.
logging.getLogger("kubernetes_asyncio.config.kube_config").disabled = True


class Login(NamedTuple):
    configuration: Configuration
    # The value of the Authorization header. Empty with a client certificate.
    authorization: str
    expires_at: float


class _Loader(KubeConfigLoader):
    async def _load_oid_token(self) -> str:
        """Takes the ID token as it stands.

        The library would refresh it without verifying the issuer's certificate. A refresh can also
        revoke the refresh token in the kubeconfig, which kubectl needs and which we never write.
        """
        assert self._user
        config = self._user["auth-provider"].safe_get("config") or {}
        if not config.get("id-token"):
            raise ConfigException("its oidc provider has no id-token yet")
        self.token = f"Bearer {config['id-token']}"
        return self.token


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        self._context = context
        found = any(os.path.exists(os.path.expanduser(path)) for path in self._paths.split(os.pathsep))
        self._in_cluster = not (found or kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
        if not found and not self._in_cluster:
            raise HistoryError(
                f"there is no kubeconfig at {self._paths}: pass --kubeconfig FILE or set KUBECONFIG"
            )

    async def load(self) -> Login:
        """Reads the files anew, and runs the exec plugin if there is one."""
        configuration = Configuration()
        expires_at = time.time() + _REREAD_SECONDS
        try:
            if self._in_cluster:
                load_incluster_config(configuration, try_refresh_token=False)
            else:
                expires_at = await self._load_kubeconfig(configuration) or expires_at
        except yaml.YAMLError:
            raise self._unusable("it is not valid YAML") from None
        except TimeoutError:
            raise self._unusable("its credential plugin did not answer") from None
        except (ConfigException, OSError, aiohttp.ClientError) as error:
            raise self._unusable(str(error).partition("/{")[0]) from None
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError):
            raise self._unusable("it does not have the form of a kubeconfig") from None
        # Python 3.13 would refuse the authorities of older clusters, which Go accepts. The chain and the
        # name are still verified.
        configuration.disable_strict_ssl_verification = True
        choose_proxy(configuration)
        return Login(configuration, configuration.api_key.get("BearerToken", "").strip(), expires_at)

    async def _load_kubeconfig(self, configuration: Configuration) -> float | None:
        """Returns when to run the exec plugin again, if there is one."""
        loader = self._read()
        async with asyncio.timeout(_PLUGIN_SECONDS):
            await loader.load_and_set(configuration)
        if not hasattr(loader, "host"):
            raise self._unusable(f"the cluster of the context {self._context!r} has no server")
        if hasattr(loader, "exec_plugin_expiry"):
            now = time.time()
            return now + max(1.0, 0.8 * (loader.exec_plugin_expiry.timestamp() - now))
        return math.inf if loader._user and "exec" in loader._user else None

    def _read(self) -> KubeConfigLoader:
        merger = KubeConfigMerger(self._paths)
        files = merger.config_files.values()
        contexts = sorted({each["name"] for file in files for each in file.get("contexts") or []})
        # Chosen once, so that `kubectl config use-context` never moves a running watcher.
        current = (file.get("current-context") for file in files)
        self._context = self._context or next(filter(None, current), None)
        if self._context not in contexts:
            problem = f"no context {self._context!r}" if self._context else "no current context"
            choice = f"pass --context with one of: {', '.join(contexts)}" if contexts else "add one to it"
            raise HistoryError(f"the kubeconfig {self._paths} has {problem}: {choice}")
        return _Loader(merger.config, self._context, config_base_path=None, config_persister=None)

    def _unusable(self, reason: str) -> HistoryError:
        if self._in_cluster:
            return HistoryError(f"cannot use this Pod's service account ({reason}): mount its token")
        return HistoryError(
            f"cannot use the kubeconfig {self._paths} ({reason}): check it with `kubectl get namespaces`"
        )


def transport_of(configuration: Configuration) -> list[object]:
    """All that a pool of connections is made from. When it changes, a new pool is needed."""
    files = configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file
    contents = [Path(file).read_bytes() for file in files if file]
    return [configuration.host, configuration.proxy, configuration.tls_server_name, *contents]

"""Finds the API server and the credentials for it, and finds them again when they rotate."""

import logging
import math
import os
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from history.errors import HistoryError
from ingest.kubernetes.kubeconfig import Entry, Kubeconfig
from ingest.kubernetes.plugins import Credential, run_plugin
from ingest.kubernetes.proxies import choose_proxy
from ingest.kubernetes.transport import Transport

_REREAD_SECONDS = 60
# With one of these, kubectl does not run the plugin.
_STANDING_CREDENTIALS = ("token", "username", "client-certificate")

# The library's messages about a kubeconfig quote whole entries of it, tokens included.
logging.getLogger("kubernetes_asyncio.config.kube_config").disabled = True


class Login(NamedTuple):
    transport: Transport
    # The value of the Authorization header. Empty with a client certificate.
    authorization: str
    expires_at: float
    impersonation: list[tuple[str, str]]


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
        try:
            return await self._log_in()
        except yaml.YAMLError:
            raise self._unusable("it is not valid YAML") from None
        except (ConfigException, OSError) as error:
            raise self._unusable(str(error)) from None
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError):
            raise self._unusable("it does not have the form of a kubeconfig") from None

    async def _log_in(self) -> Login:
        configuration, user, credential = Configuration(), Entry(), Credential()
        expires_at = time.time() + _REREAD_SECONDS
        if self._in_cluster:
            load_incluster_config(configuration, try_refresh_token=False)
        else:
            kubeconfig = Kubeconfig(self._paths)
            # Chosen once, so that `kubectl config use-context` never moves a running watcher.
            self._context = self._context or kubeconfig.current_context
            cluster, user = kubeconfig.cluster_and_user(self._context)
            plugin = user.pop("exec", None)
            await _Loader(_alone(cluster, user)).load_and_set(configuration)
            if plugin and not any(key.startswith(_STANDING_CREDENTIALS) for key in user):
                credential = await run_plugin(plugin, cluster)
                expires_at = _renewal_of(credential)
        authorization = credential.token and f"Bearer {credential.token}"
        authorization = authorization or configuration.api_key.get("BearerToken", "")
        return Login(
            _transport(configuration, credential), authorization.strip(), expires_at, _impersonation(user)
        )

    def _unusable(self, reason: str) -> HistoryError:
        if self._in_cluster:
            return HistoryError(f"cannot use this Pod's service account ({reason}): mount its token")
        return HistoryError(
            f"cannot use the kubeconfig {self._paths} ({reason}): check it with `kubectl get namespaces`"
        )


def _alone(cluster: Entry, user: Entry) -> Entry:
    """A kubeconfig with only this cluster and this user."""
    if "tokenFile" in user:
        # The file rotates, and the token beside it does not.
        user = {key: value for key, value in user.items() if key != "token"}
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }


def _renewal_of(credential: Credential) -> float:
    now, expiry = time.time(), credential.expiration_timestamp
    return now + max(1.0, 0.8 * (expiry.timestamp() - now)) if expiry else math.inf


def _transport(configuration: Configuration, credential: Credential) -> Transport:
    files = configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file
    # What stands around the PEM blocks need not be ASCII.
    authority, *own = (Path(file).read_text("ascii", "ignore") if file else "" for file in files)
    server, issued = str(configuration.host), (credential.client_certificate_data, credential.client_key_data)
    return Transport(
        server,
        choose_proxy(server, configuration.proxy),
        configuration.tls_server_name,
        configuration.verify_ssl,
        authority,
        "\n".join([*own, *issued]).strip(),
    )


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups", ())}
    headers |= {
        f"Extra-{quote(key, safe='')}": values for key, values in user.get("as-user-extra", {}).items()
    }
    return [(f"Impersonate-{name}", str(each)) for name, values in headers.items() for each in values if each]

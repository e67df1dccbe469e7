"""Reads a list of kubeconfig files as kubectl does, down to the cluster and the user of one context."""

import os
from typing import Any

import yaml

from history.errors import HistoryError

Entry = dict[str, Any]

_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_SIGNS_OF_TLS = ("certificate-authority", "client-certificate", "insecure-skip-tls-verify")


class Kubeconfig:
    """Where files disagree, the first wins."""

    def __init__(self, paths: str) -> None:
        self._paths = paths
        self.current_context = ""
        self._named: dict[str, dict[str, Entry]] = {"context": {}, "cluster": {}, "user": {}}
        for path in filter(os.path.exists, map(os.path.expanduser, paths.split(os.pathsep))):
            with open(path, "rb") as file:
                content = yaml.safe_load(file) or {}
            self.current_context = self.current_context or str(content.get("current-context") or "")
            for noun, entries in self._named.items():
                for each in content.get(f"{noun}s") or ():
                    entries.setdefault(str(each["name"]), _resolved(each.get(noun), os.path.abspath(path)))

    def cluster_and_user(self, name: str) -> tuple[Entry, Entry]:
        contexts = self._named["context"]
        if name not in contexts:
            problem = f"no context {name!r}" if name else "no current context"
            choice = (
                f"pass --context with one of: {', '.join(sorted(contexts))}" if contexts else "add one to it"
            )
            raise HistoryError(f"the kubeconfig {self._paths} has {problem}: {choice}")
        cluster, user = (
            self._named[noun].get(str(contexts[name].get(noun)), {}) for noun in ("cluster", "user")
        )
        if "server" not in cluster:
            raise HistoryError(
                f"the kubeconfig {self._paths} has no server for the context {name!r}: add one"
            )
        if "://" not in cluster["server"]:
            is_secure = any(
                value and key.startswith(_SIGNS_OF_TLS) for key, value in (cluster | user).items()
            )
            cluster["server"] = f"{'https' if is_secure else 'http'}://{cluster['server']}"
        return cluster, user


def _resolved(entry: Entry | None, path: str) -> Entry:
    """An empty field is an absent one, and a path starts from the file that gives it."""
    folder = os.path.dirname(path)
    given = {key: value for key, value in (entry or {}).items() if value not in (None, "")}
    given |= {key: os.path.join(folder, given[key]) for key in _FILES if key in given}
    if os.sep in given.get("exec", {}).get("command", ""):
        given["exec"] = given["exec"] | {"command": os.path.join(folder, given["exec"]["command"])}
    return given

"""Servers that check real tokens with a real API server, and callers to try them with."""

import asyncio
import secrets
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import NamedTuple

import httpx
from anyio.from_thread import start_blocking_portal

from api import server
from api.app import create_app
from api.service import Service
from cli.wiring.reviews import reviewing
from history.kubernetes.kinds import KINDS
from tests.support.control_plane import wait_for

HOME = "history-callers"
AUDITOR = {"apiGroups": ["kueue-history.io"], "resources": ["history"], "verbs": ["get"]}
SCRAPER = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
REVIEWER = [
    {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]},
    {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
    {"apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["kube-system"], "verbs": ["get"]},
]


def listing(*kinds):
    wanted = [kind for kind in KINDS if kind.name in kinds]
    return [{"apiGroups": [kind.group], "resources": [kind.plural], "verbs": ["list"]} for kind in wanted]


class Caller(NamedTuple):
    account: str
    token: str
    binding: dict | None

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"}


class Callers:
    """Makes ServiceAccounts of their own in a cluster that other tests may share."""

    def __init__(self, plane):
        self.plane = plane
        self.reviewer = self.new(REVIEWER)
        self.kubeconfig = plane.kubeconfig(plane.folder / "reviewer.kubeconfig", self.reviewer.token)
        self.auditor = self.new([AUDITOR])
        self.tenant = cache(self._tenant)

    def new(self, rules=(), namespace=None):
        name = f"caller-{secrets.token_hex(4)}"
        token = self.plane.service_account_token(HOME, name)
        binding = self.plane.grant(f"{HOME}/{name}", rules, namespace) if rules else None
        return Caller(f"{HOME}/{name}", token, binding)

    def withdraw(self, caller, rule, namespace):
        self.plane.delete(caller.binding)
        wait_for(lambda: not self.plane.allows(caller.account, rule, namespace), "the role to lapse")

    def _tenant(self, namespace, *kinds):
        """Unless `kinds` are given, with all that a tenant could have short of other tenants' objects."""
        if kinds:
            return self.new(listing(*kinds), namespace)
        caller = self.new(listing(*(kind.name for kind in KINDS if kind.namespaced)), namespace)
        self.plane.grant(caller.account, listing("ClusterQueue", "Cohort", "ResourceFlavor", "Node"))
        return caller


@contextmanager
def guarded(database, kubeconfig, cluster="default", app_factory=create_app):
    """Yields a client of a server with --auth kubernetes, which runs in a thread."""
    listener = server.listen("127.0.0.1:0")
    url = server.url_of(listener)

    @asynccontextmanager
    async def running():
        async with reviewing(database, cluster, str(kubeconfig), None) as reviews:
            service = Service(database, reviews=reviews)
            task = asyncio.create_task(server.serve(app_factory(service), listener, service.stopping))
            try:
                yield
            finally:
                service.stopping.set()
                await task

    # It speaks plain HTTP, and loading the authorities would take longer than most requests.
    with (
        listener,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(running()),
        httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as client,
    ):
        yield client

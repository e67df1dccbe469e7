"""A real etcd, kube-apiserver and kube-scheduler on loopback. There is no kubelet and no controller."""

import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import trustme
import yaml

from history.kubernetes.kinds import KINDS, KUEUE_GROUP
from tests.support.tools import tool

RBAC = "rbac.authorization.k8s.io"
_CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
# Kills its own process group when standard input closes, which the kernel sees to however the tests end.
_DIE_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@"'


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", timeout=60):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.05)
    return result


def ref(api_version, kind, name="", namespace=None):
    """As much of an object as it takes to find it. Without a name, it stands for the collection."""
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


class Child:
    """A program that cannot outlive the tests."""

    def __init__(self, command, log):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                ["sh", "-c", _DIE_WITH_PARENT, "sh", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def check_running(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.log.stem} has ended:\n{self.log.read_text()[-3000:]}")

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.stdin.close()
        self.process.wait()


class ControlPlane:
    def __init__(self, *, event_ttl="1h", scheduler=False, apiserver_flags=()):
        self._flags = [f"--event-ttl={event_ttl}", *apiserver_flags]
        self._with_scheduler = scheduler
        self._children = {}
        self._resources = {}
        self.token = secrets.token_hex(16)

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
            stack.callback(self._kill_all)
            self._write_credentials()
            self._start_etcd()
            self.port = free_port()
            self.url = f"https://127.0.0.1:{self.port}"
            self.client = stack.enter_context(self.client_for(self.token))
            self.start_apiserver()
            if self._with_scheduler:
                self.start_scheduler()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def client_for(self, token):
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.ca_file),
            timeout=60,
            trust_env=False,
        )

    def kubeconfig(self, path, token=None, server=None):
        """Write a kubeconfig, by default an administrator's, and return its path."""
        cluster = {"server": server or self.url}
        if cluster["server"].startswith("https:"):
            cluster["certificate-authority"] = str(self.ca_file)
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token or self.token}}],
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    # Objects. Each call takes an object or a `ref`, and raises httpx.HTTPStatusError if it is refused.

    def create(self, obj, **parameters):
        return self._request("POST", self._collection(obj), json=obj, params=parameters)

    def get(self, obj, **parameters):
        return self._request("GET", self.path(obj), params=parameters)

    def exists(self, obj):
        response = self.client.get(self.path(obj))
        return response.status_code != 404 and bool(_checked(response))

    def replace(self, obj, subresource=""):
        """Overwrite whatever is there, unless `obj` has a resourceVersion."""
        if "resourceVersion" not in obj["metadata"]:
            current = self.get(obj)["metadata"]["resourceVersion"]
            obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": current}}
        return self._request("PUT", self.path(obj, subresource), json=obj)

    def patch(self, obj, changes, subresource=""):
        """A dictionary is a merge patch, and a list a JSON patch."""
        style = "json" if isinstance(changes, list) else "merge"
        headers = {"Content-Type": f"application/{style}-patch+json"}
        return self._request("PATCH", self.path(obj, subresource), json=changes, headers=headers)

    def delete(self, obj, grace_seconds=0):
        options = {"gracePeriodSeconds": grace_seconds, "propagationPolicy": "Background"}
        return self._request("DELETE", self.path(obj), json=options)

    def path(self, obj, subresource=""):
        parts = [self._collection(obj), obj["metadata"].get("name"), subresource]
        return "/".join(filter(None, parts))

    def ensure_namespace(self, name):
        self._ensure(ref("v1", "Namespace", name))

    def install_crd(self, group, version, kind, plural, namespaced=True):
        """A kind with any fields and no status subresource, so that one write can set everything."""
        self._install_crds([(group, version, kind, plural, namespaced)])

    def install_kueue_crds(self, version="v1beta2"):
        kinds = [kind for kind in KINDS if kind.group == KUEUE_GROUP]
        self._install_crds([(k.group, version, k.name, k.plural, k.namespaced) for k in kinds])

    # Identities

    def service_account_token(self, namespace, name):
        """Creates the namespace and the account if need be."""
        account = ref("v1", "ServiceAccount", name, namespace)
        self.ensure_namespace(namespace)
        self._ensure(account)
        return self._request("POST", self.path(account, "token"), json={"spec": {}})["status"]["token"]

    def grant(self, account, rules, namespace=None):
        """Give the ServiceAccount "namespace/name" these RBAC rules, in `namespace` or everywhere.

        Returns the binding once it is in force. Delete it to take the rights away.
        """
        home, name = account.split("/")
        kind = "Role" if namespace else "ClusterRole"
        role = f"{name}-{secrets.token_hex(4)}"
        if namespace:
            self.ensure_namespace(namespace)
        self.create(ref(f"{RBAC}/v1", kind, role, namespace) | {"rules": rules})
        binding = ref(f"{RBAC}/v1", f"{kind}Binding", role, namespace) | {
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": name}],
        }
        binding = self.create(binding)
        wait_for(lambda: self.allows(account, rules[0], namespace), "the role to be in force")
        return binding

    def allows(self, account, rule, namespace=None):
        """Whether the ServiceAccount "namespace/name" may do the first thing that an RBAC rule lists."""
        first = {key: values[0] for key, values in rule.items()}
        spec = {"user": "system:serviceaccount:" + account.replace("/", ":")}
        if "nonResourceURLs" in first:
            spec["nonResourceAttributes"] = {"verb": first["verbs"], "path": first["nonResourceURLs"]}
        else:
            resource, _, subresource = first["resources"].partition("/")
            spec["resourceAttributes"] = {
                "verb": first["verbs"],
                "group": first["apiGroups"],
                "resource": resource,
                "subresource": subresource,
                "name": first.get("resourceNames"),
                "namespace": namespace,
            }
        review = ref("authorization.k8s.io/v1", "SubjectAccessReview") | {"spec": spec}
        return self.create(review)["status"]["allowed"]

    # Processes

    def start_apiserver(self):
        apiserver = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.cert_file}",
            f"--tls-private-key-file={self.key_file}",
            f"--service-account-key-file={self.key_file}",
            f"--service-account-signing-key-file={self.key_file}",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--client-ca-file={self.ca_file}",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
            *self._flags,
        )

        def ready():
            apiserver.check_running()
            self._children["etcd"].check_running()
            with suppress(httpx.TransportError):
                paths = ["/readyz", "/api/v1/namespaces/default"]
                return all(self.client.get(path).is_success for path in paths)

        wait_for(ready, "kube-apiserver", timeout=180)

    def stop_apiserver(self):
        self._children.pop("kube-apiserver").kill()

    def restart_apiserver(self):
        """Kill it and start it on the same port. Its watch cache forgets the past, so old cursors get 410."""
        self.stop_apiserver()
        self.start_apiserver()

    def start_scheduler(self):
        kubeconfig = self.kubeconfig(self.folder / "scheduler.kubeconfig")
        self._start("kube-scheduler", f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0")

    def compact(self, revision=None):
        """Make etcd forget the past, so that a watch of Events from an old cursor gets 410."""
        # A write of our own, because etcd refuses to compact one revision twice.
        revision = revision or json.loads(self._etcdctl("put", "/compacted", "now"))["header"]["revision"]
        self._etcdctl("compact", "--physical", str(revision))

    def back_up(self):
        self._etcdctl("snapshot", "save", str(self.folder / "backup.db"))

    def restore(self, *, past=0, compacted=False):
        """Puts etcd back to `back_up`. Its revision is then advanced `past` this, as by --bump-revision."""
        self.stop_apiserver()
        self._children.pop("etcd").kill()
        shutil.rmtree(self.folder / "etcd")
        self._etcdctl("snapshot", "restore", self.folder / "backup.db", f"--data-dir={self.folder / 'etcd'}")
        self._start_etcd()
        self.advance(past)
        if compacted:
            self.compact()
        self.start_apiserver()

    def advance(self, past):
        """Writes to etcd until its revision is higher than this."""
        with httpx.Client(base_url=self._etcd_url, verify=False, trust_env=False) as etcd:
            while int(etcd.post("/v3/kv/put", json={"key": "L3g="}).json()["header"]["revision"]) <= past:
                pass

    def _etcdctl(self, *arguments):
        command = [tool("etcdctl"), f"--endpoints={self._etcd_url}", "--write-out=json", *arguments]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def _start_etcd(self):
        self._etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            # A lone member still waits for an election, and kube-apiserver backs off if it finds no leader.
            "--heartbeat-interval=10",
            "--election-timeout=100",
            "--unsafe-no-fsync",
        )

        def healthy():
            etcd.check_running()
            with suppress(httpx.TransportError):
                return httpx.get(f"{self._etcd_url}/health", verify=False, trust_env=False).is_success

        wait_for(healthy, "etcd")

    def _start(self, name, *flags):
        self._children[name] = Child([tool(name), *flags], self.folder / f"{name}.log")
        return self._children[name]

    def _kill_all(self):
        while self._children:
            self._children.popitem()[1].kill()

    def _write_credentials(self):
        self.ca_file, self.cert_file, self.key_file = (
            self.folder / f"{n}.pem" for n in ("ca", "cert", "key")
        )
        self.authority = authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1", "localhost")
        authority.cert_pem.write_to_path(self.ca_file)
        certificate.cert_chain_pems[0].write_to_path(self.cert_file)
        certificate.private_key_pem.write_to_path(self.key_file)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    def _install_crds(self, kinds):
        for group, version, kind, plural, namespaced in kinds:
            self._ensure(_crd(group, version, kind, plural, namespaced))
        for group, version, kind, plural, _ in kinds:
            self._wait_until_served(f"{group}/{version}", kind, plural)
            self._backdate(ref(*_CRD, f"{plural}.{group}"))

    def _backdate(self, crd):
        """For 5 s after a kind is established, kube-apiserver holds up each create by 2 s."""
        conditions = self.get(crd)["status"]["conditions"]
        aged = [condition | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for condition in conditions]
        self.patch(crd, {"status": {"conditions": aged}}, "status")

    def _wait_until_served(self, api_version, kind, plural):
        def served():
            listed = self.client.get(f"{_root(api_version)}/{plural}", params={"limit": 1})
            return listed.is_success and self._discover(api_version, kind)

        wait_for(served, f"{kind} of {api_version} to be served")

    def _ensure(self, obj):
        response = self.client.post(self._collection(obj), json=obj)
        if response.status_code != 409:
            _checked(response)

    def _discover(self, api_version, kind):
        if (api_version, kind) not in self._resources:
            response = self.client.get(_root(api_version))
            for resource in response.json()["resources"] if response.is_success else []:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        return self._resources.get((api_version, kind))

    def _collection(self, obj):
        resource = self._discover(obj["apiVersion"], obj["kind"])
        if resource is None:
            raise LookupError(f"{obj['apiVersion']} has no kind {obj['kind']}")
        namespace = obj["metadata"].get("namespace")
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{_root(obj['apiVersion'])}{scope}/{resource['name']}"

    def _request(self, method, path, **options):
        return _checked(self.client.request(method, path, **options))


def _root(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _checked(response):
    if response.is_error:
        request = response.request
        message = f"{request.method} {request.url.path}: {response.status_code} {response.text}"
        raise httpx.HTTPStatusError(message, request=request, response=response)
    return response.json()


def _crd(group, version, kind, plural, namespaced):
    crd = ref(*_CRD, f"{plural}.{group}")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd["spec"] = {
        "group": group,
        "scope": "Namespaced" if namespaced else "Cluster",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return crd


@pytest.fixture
def control_plane():
    """A new cluster, which takes seconds to start. For tests that break it or need it empty."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def shared_control_plane():
    """One cluster for all tests that only add objects under names of their own."""
    with ControlPlane() as plane:
        yield plane

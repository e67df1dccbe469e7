import base64
import tomllib
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta
from ipaddress import ip_address

import pytest
import yaml
from cryptography import x509
from cryptography.x509 import verification

from history.kubernetes.kinds import KINDS, owner_kind
from history.kubernetes.rules import Rules
from tests.support.chart import (
    CHART,
    ROOT,
    Helm,
    HelmError,
    containers_of,
    named,
    of_kind,
    pod_of,
)
from tests.support.chart_pods import command_of, parsed, start_pod
from tests.support.chart_values import SPARK, VALUES
from tests.support.commands import run
from tests.support.control_plane import ControlPlane, ref, wait_for
from tests.support.keys import key_pair

each_value_set = pytest.mark.parametrize("name", VALUES)


@pytest.fixture(scope="module")
def plane():
    """Serves every recorded kind, so that a missing right cannot hide behind a missing CRD."""
    with ControlPlane() as plane:
        plane.install_kueue_crds()
        for kind in KINDS:
            if "." in kind.group and not kind.group.endswith((".k8s.io", "kueue.x-k8s.io")):
                plane.install_crd(kind.group, "v1", kind.name, kind.plural)
        plane.install_crd(SPARK["group"], "v1", SPARK["kind"], SPARK["resource"])
        for kind in ("ServiceMonitor", "PrometheusRule"):
            plane.install_crd("monitoring.coreos.com", "v1", kind, f"{kind.lower()}s")
        for namespace in ("kueue-system", "research", "2026"):
            plane.ensure_namespace(namespace)
        for name in VALUES:
            namespace = ref("v1", "Namespace", name)
            namespace["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
            plane.create(namespace)
        yield plane


@pytest.fixture(scope="module")
def helm(plane, tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm"), plane)


@pytest.fixture(scope="module")
def releases(helm):
    return {name: helm.install(name, values) for name, values in VALUES.items()}


def rights(objects, subject):
    """Each (namespace, group, resource, name, verb) that the chart gives to a subject."""
    found = set()
    for binding in of_kind(objects, "RoleBinding", "ClusterRoleBinding"):
        if any(each["name"].endswith(subject) for each in binding["subjects"]):
            namespace = binding["metadata"].get("namespace")
            roles = [obj for obj in objects if obj["metadata"].get("namespace") == namespace]
            for rule in named(roles, binding["roleRef"]["kind"], binding["roleRef"]["name"])["rules"]:
                found |= {
                    (namespace, group, resource, name, verb)
                    for group in rule.get("apiGroups", [None])
                    for resource in rule.get("resources") or rule["nonResourceURLs"]
                    for name in rule.get("resourceNames", [None])
                    for verb in rule["verbs"]
                }
    return found


REVIEWS = {
    (None, "authentication.k8s.io", "tokenreviews", None, "create"),
    (None, "authorization.k8s.io", "subjectaccessreviews", None, "create"),
    (None, "", "namespaces", "kube-system", "get"),
}


def rights_to_record(kinds, namespaces):
    rules = Rules()
    needed = set()
    for kind in kinds:
        if kind.shape == "settings":
            places = [(rules.kueue_namespace, rules.settings_name(kind))]
        else:
            places = [(namespace, None) for namespace in (namespaces if kind.namespaced else [None])]
        for namespace, name in places:
            needed |= {(namespace, kind.group, kind.plural, name, verb) for verb in ("list", "watch")}
    return needed


@each_value_set
def test_the_chart_passes_lint(helm, name):
    assert "0 chart(s) failed" in helm.run("lint", "--strict", CHART, values=VALUES[name])


def test_the_chart_has_the_programs_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@each_value_set
def test_every_pod_is_read_only_and_admitted_under_restricted_pod_security(plane, releases, name):
    controllers = of_kind(releases[name], "Deployment", "StatefulSet")
    assert len(controllers) == (2 if "database" in VALUES[name] else 3)
    for controller in controllers:
        spec = plane.get(controller)["spec"]
        pod = spec["template"]["spec"]
        for claim in spec.get("volumeClaimTemplates", []):
            pod["volumes"] += [
                {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "c"}}
            ]
        plane.create(ref("v1", "Pod", "trial", name) | {"spec": pod}, dryRun="All")
        assert all(each["securityContext"]["readOnlyRootFilesystem"] for each in containers_of(pod))
        assert pod["enableServiceLinks"] is False


@each_value_set
def test_each_component_has_one_service_that_leads_to_its_port(releases, name):
    templates = [obj["spec"]["template"] for obj in of_kind(releases[name], "Deployment", "StatefulSet")]
    reached = []
    for service in of_kind(releases[name], "Service"):
        selector = service["spec"]["selector"].items()
        [chosen] = [each for each in templates if selector <= each["metadata"]["labels"].items()]
        assert (
            service["spec"]["ports"][0]["targetPort"] == chosen["spec"]["containers"][0]["ports"][0]["name"]
        )
        reached.append(chosen["metadata"]["labels"]["app.kubernetes.io/component"])
    assert sorted(reached) == ["api", *([] if "database" in VALUES[name] else ["postgres"]), "watcher"]


def test_the_watcher_may_read_exactly_the_recorded_kinds(releases):
    assert rights(releases["defaults"], "-watcher") == rights_to_record(KINDS, [None]) | REVIEWS


def test_a_confined_watcher_may_read_only_its_namespaces(releases):
    spark = owner_kind(f"{SPARK['kind']}.{SPARK['group']}")._replace(plural=SPARK["resource"])
    needed = rights_to_record([*KINDS, spark], ["research", "2026"])
    assert rights(releases["confined"], "-watcher") == needed | REVIEWS


def test_the_other_roles_open_nothing_in_the_cluster(releases):
    objects = releases["everything"]
    assert rights(objects, "-api") == REVIEWS
    assert rights(objects, "auditors") == {(None, "kueue-history.io", "history", None, "get")}
    assert rights(objects, "-scraper") == {(None, None, "/metrics", None, "get")}


@pytest.mark.thorough
def test_the_password_survives_an_upgrade_and_a_new_install(plane, helm):
    plane.ensure_namespace("kept")
    secret = named(helm.install("kept", {}), "Secret", "-postgres")
    helm.install("kept", {"logLevel": "debug"})
    assert plane.get(secret)["data"] == secret["data"]
    helm.run("uninstall", "kept", "--namespace=kept")
    helm.install("kept", {})
    assert plane.get(secret)["data"] == secret["data"]
    assert named(helm.render({}), "Secret", "-postgres")["data"] != secret["data"]


def keeps_certificate(plane, helm, secret, values, *options):
    before = plane.get(secret)["data"]
    objects = helm.install(secret["metadata"]["namespace"], values, *options)
    after = plane.get(secret)["data"]
    published = plane.get(named(objects, "ConfigMap", "-generated-ca"))["data"]
    assert published == {"ca.crt": base64.b64decode(after["ca.crt"]).decode()}
    return after == before


def test_the_certificate_survives_an_upgrade(plane, helm, releases):
    secret = named(releases["defaults"], "Secret", "-generated-tls")
    assert keeps_certificate(plane, helm, secret, {"logLevel": "debug"})


@pytest.mark.thorough
def test_an_upgrade_renews_a_certificate_that_lacks_a_name_or_is_in_its_last_year(plane, helm, releases):
    secret = named(releases["defaults"], "Secret", "-generated-tls")
    further = {"tls": {"extraNames": ["history.example", "192.0.2.7"]}}
    assert not keeps_certificate(plane, helm, secret, further)
    issued = plane.get(secret)
    leaf, authority = (
        x509.load_pem_x509_certificate(base64.b64decode(issued["data"][key])) for key in ("tls.crt", "ca.crt")
    )
    policy = verification.PolicyBuilder().store(verification.Store([authority]))
    service = "defaults-kueue-history"
    hosts = ["localhost", "history.example", service, f"{service}-watcher.defaults.svc.cluster.local"]
    for name in [*map(x509.DNSName, hosts), *(x509.IPAddress(ip_address(a)) for a in ("::1", "192.0.2.7"))]:
        policy.build_server_verifier(name).verify(leaf, [])
    expires = date.fromisoformat(issued["metadata"]["annotations"]["kueue-history.io/expires"])
    assert abs(leaf.not_valid_after_utc.date() - expires) <= timedelta(days=1)

    soon = str(datetime.now(UTC).date() + timedelta(days=300))
    plane.patch(secret, {"metadata": {"annotations": {"kueue-history.io/expires": soon}}})
    assert not keeps_certificate(plane, helm, secret, further, "--force-conflicts")


@pytest.mark.parametrize(
    ("values", "secrets"),
    [
        ({"api": {"tlsSecret": "a"}, "watcher": {"tlsSecret": "w"}}, ["w", "a"]),
        ({"tls": {"enabled": False}, "api": {"tlsSecret": "a"}}, [None, "a"]),
        ({"tls": {"enabled": False}}, [None, None]),
    ],
)
@pytest.mark.thorough("values0", "values1")
def test_a_given_secret_or_plain_http_is_followed_everywhere(helm, values, secrets):
    objects = helm.render(values | {"serviceMonitor": {"enabled": True}})
    assert not [each for each in objects if "generated" in each["metadata"]["name"]]
    endpoints = of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"]
    services = [named(objects, "Service", suffix) for suffix in ("-watcher", "kueue-history")]
    for component, secret, endpoint, service in zip(
        ("watcher", "api"), secrets, endpoints, services, strict=True
    ):
        pod, scheme, [port] = (
            pod_of(objects, component),
            "https" if secret else "http",
            service["spec"]["ports"],
        )
        [container] = pod["containers"]
        assert [each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each] == [
            secret
        ] * bool(secret)
        assert any(each.startswith("--tls-cert") for each in container["args"]) == bool(secret)
        assert container["readinessProbe"]["httpGet"]["scheme"] == scheme.upper()
        assert (port["name"], port["appProtocol"]) == (endpoint["port"], scheme)
        assert endpoint.get("scheme", "http") == scheme
        assert not secret or endpoint["tlsConfig"]["ca"]["secret"]["name"] == secret


def test_only_the_api_gets_the_read_url_and_then_does_not_migrate(releases):
    def url_keys(component):
        containers = containers_of(pod_of(releases["everything"], component))
        secrets = [(each["args"][0], v.get("valueFrom")) for each in containers for v in each["env"]]
        return [(command, source["secretKeyRef"]["key"]) for command, source in secrets if source]

    assert url_keys("watcher") == [("migrate", "url"), ("watch", "url")]
    assert url_keys("api") == [("serve", "replica")]
    keeps_feed = {
        name: "--feed" in pod_of(own, "watcher")["containers"][0]["args"] for name, own in releases.items()
    }
    assert keeps_feed == {"defaults": False, "everything": True, "confined": False}


def test_a_forwarder_gets_its_secrets_from_variables_and_may_run_under_restricted_pod_security(
    plane, helm, monkeypatch
):
    forwarders = {
        "chat": {"type": "slack", "existingSecret": "s", "signingKey": "k", "extraArgs": ["--type=evicted"]},
        "traces": {"type": "otlp", "existingSecret": "s", "urlKey": "tempo", "headersKey": "h"},
    }
    objects = helm.render({"forwarders": forwarders, "forwarder": {"baseUrl": "https://history.example"}})
    chat, traces = (pod_of(objects, f"forward-{name}") for name in forwarders)
    plane.create(ref("v1", "Pod", "trial", "defaults") | {"spec": chat}, dryRun="All")
    plane.create(named(objects, "Deployment", "-forward-traces"), dryRun="All")
    secret, link = "from-a-secret", {"base_url": "https://history.example"}
    wanted = {"name": "default.chat", "webhook": secret, "webhook_secret": secret, "format": "slack"}
    assert (wanted | link | {"type": "evicted"}).items() <= parsed(chat["containers"][0], monkeypatch).items()
    wanted = {"otlp": secret, "webhook": None, "header": (secret,)}
    assert wanted.items() <= parsed(traces["containers"][0], monkeypatch).items()


def test_the_prometheus_rule_holds_the_alerts(plane, releases):
    rule = plane.get(named(releases["everything"], "PrometheusRule", "-alerts"))
    assert rule["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"record": {"onlyNamespace": ["a"]}}, "onlyNamespace"),
        ({"tls": {"extraNames": ["https://history.example"]}}, "extraNames"),
        ({"retention": "90"}, "retention"),
        ({"retention": "0d"}, "retention"),
        ({"record": {"extraKinds": [{"kind": "A", "group": "b.io"}]}}, "resource"),
        ({"rbac": {"perNamespace": True}, "record": {"onlyNamespaces": ["team-*"]}}, "exact names"),
        ({"rbac": {"perNamespace": True}}, "exact names"),
        ({"database": {"readUrlKey": "replica"}}, "existingSecret"),
    ],
)
def test_a_wrong_value_is_refused_by_name(helm, values, complaint):
    with pytest.raises(HelmError, match=complaint):
        helm.render(values)


@each_value_set
def test_the_program_knows_every_argument_and_variable(releases, monkeypatch, name):
    for component in ("watcher", "api"):
        containers = containers_of(pod_of(releases[name], component))
        assert all(parsed(container, monkeypatch)["database_url"] for container in containers)
        given = {variable["name"] for container in containers for variable in container["env"]}
        assert given - {"PGPASSWORD"} <= {option.envvar for option in command_of(containers[-1]).params}


def test_the_values_reach_the_watcher(releases, monkeypatch):
    options = parsed(pod_of(releases["everything"], "watcher")["containers"][0], monkeypatch)
    assert options["cluster"] == "prod"
    assert options["only_namespaces"] == ("team-*", "research")
    assert options["exclude_namespaces"] == ("*-scratch",)
    assert options["drop_labels"] == ("*/user",)
    assert options["keep_annotations"] == ("example.com/*",)
    assert options["extra_kinds"] == (owner_kind("SparkApplication.sparkoperator.example.com"),)
    assert options["retention"].days == 90


def test_the_cron_jobs_are_admitted_and_one_appends_a_signed_checkpoint(plane, releases, recording, tmp_path):
    assert [len(of_kind(releases[name], "CronJob")) for name in VALUES] == [1, 2, 2]
    for name in VALUES:
        for job in of_kind(releases[name], "CronJob"):
            pod = plane.get(job)["spec"]["jobTemplate"]["spec"]["template"]["spec"]
            plane.create(ref("v1", "Pod", "trial", name) | {"spec": pod}, dryRun="All")
    _, public = key_pair(tmp_path, "key")
    url = recording("stories-0.19").url
    places = {
        "/etc/kueue-history/checkpoint": tmp_path,
        "/var/lib/kueue-history": tmp_path,
        "=prod": "=default",
    }
    for job in of_kind(releases["everything"], "CronJob"):
        [container] = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
        arguments = container["args"]
        for old, new in places.items():
            arguments = [each.replace(old, str(new)) for each in arguments]
        run(*arguments, "--database-url", url)
    kept = "--checkpoint", tmp_path / "checkpoints.jsonl", "--public-key", public
    assert "Each was signed" in run("verify", "--journal-only", *kept, "--database-url", url).stdout


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("name", ["everything", "confined"])
@pytest.mark.thorough("everything")
def test_the_pods_commands_work_with_exactly_the_charts_rights(plane, helm, database_url, tmp_path, name):
    auditor = {"kind": "ServiceAccount", "namespace": name, "name": "auditor"}
    rbac = VALUES[name]["rbac"] | {"auditors": [auditor]}
    objects = helm.install(name, VALUES[name] | {"rbac": rbac, "serviceMonitor": {"enabled": True}})
    as_auditor = bearer(plane.service_account_token(name, "auditor"))
    scraper = named(objects, "ServiceAccount", "-scraper")["metadata"]["name"]
    as_scraper = bearer(plane.service_account_token(name, scraper))
    with ExitStack() as stack:
        watcher, api = (
            start_pod(stack, plane, objects, c, database_url, tmp_path) for c in ("watcher", "api")
        )

        def states():
            clusters = api.get("/api/v1/status", headers=as_auditor).raise_for_status().json()["clusters"]
            found = {kind["kind"]: kind["state"] for cluster in clusters for kind in cluster["kinds"]}
            return found if len(found) > len(KINDS) and "listing" not in found.values() else None

        assert wait_for(states, "every kind") == dict.fromkeys(
            [*(k.name for k in KINDS), "Deployment.apps", SPARK["kind"]], "watching"
        )
        assert api.get("/api/v1/workloads").status_code == 401
        audit = api.get("/api/v1/audit", headers=as_auditor).raise_for_status().json()
        own_files = (audit["cost"] or {}).get("currency") == "EUR", not audit["objectives"]["areDefaults"]
        assert own_files == (name == "everything",) * 2
        endpoints = of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"]
        for client, endpoint in zip((watcher, api), endpoints, strict=True):
            assert client.get("/metrics", headers={"Connection": "close"}).status_code == 401
            tls = endpoint["tlsConfig"]
            named_so = {"sni_hostname": tls["serverName"]} if tls["ca"]["secret"]["name"] != "tls" else {}
            assert client.get("/metrics", headers=as_scraper, extensions=named_so).status_code == 200
        if name == "confined":
            remote = "--server", str(api.base_url), "--token", as_auditor["Authorization"].split()[1]
            assert "watching" in run("status", *remote, "--server-ca", tmp_path / "ca.crt").stdout

import msgspec
import pytest

from history.kubernetes.objects import PodSpec, Workload
from history.kubernetes.quantities import charged, format_amounts, parse_quantity, pod_requests
from tests.support.builders import Scene


@pytest.mark.parametrize(
    ("text", "amount"),
    [("500m", 0.5), ("1.5Gi", 1.5 * 2**30), ("2k", 2000), ("1E", 1e18), ("1e3", 1000), (4, 4), ("many", 0)],
)
def test_quantities_are_read_in_cores_bytes_or_units(text, amount):
    assert parse_quantity(text) == amount


def test_amounts_are_written_as_users_write_them():
    assert format_amounts({"memory": 1.5 * 2**30, "cpu": 0.25, "gpu": 10}) == "0.25 cpu, 10 gpu, 1.5Gi memory"


def test_a_pod_asks_for_its_containers_and_sidecars_or_its_hungriest_init_container():
    def container(**requests):
        return {"resources": {"requests": requests}}

    spec = {
        "initContainers": [container(cpu=1, memory=1) | {"restartPolicy": "Always"}, container(cpu=8)],
        "containers": [container(cpu=2, memory=4), {"resources": {"limits": {"gpu": 1}}}],
        "overhead": {"cpu": "250m"},
    }
    assert pod_requests(msgspec.convert(spec, PodSpec)) == {"cpu": 9.25, "memory": 5, "gpu": 1}


@pytest.mark.parametrize(("reclaimable", "cpu"), [(0, 8), (2, 8), (3, 6), (9, None)])
def test_a_partial_admission_gives_back_quota_only_once_fewer_pods_are_left(reclaimable, cpu):
    workload = Scene().workload(None, name="w", count=4, requests={"cpu": 2}).admit(1)
    workload.spec["podSets"][0]["count"] = 6
    workload.status["reclaimablePods"] = [{"name": "main", "count": reclaimable}]
    assert charged(msgspec.convert(workload.body, Workload)).get(("default", "cpu")) == cpu

import pytest

from history.contract.objects.pods import PODS
from tests.support.builders import Scene
from tests.support.commands import run, serving
from tests.support.control_plane import wait_for


@pytest.mark.thorough
def test_a_watcher_prunes_by_the_configured_age(new_history, shared_control_plane, tmp_path):
    scene = Scene()
    scene.pod("long-gone").delete(10)
    recorded = new_history().load_lines(scene.lines())
    kubeconfig = shared_control_plane.kubeconfig(tmp_path / "kubeconfig")
    database = "--database-url", recorded.url

    def names():
        return [pod.name for pod in recorded.items(PODS)]

    assert "long-gone" in names()
    with serving(tmp_path / "log", "watch", *database, "--kubeconfig", kubeconfig, "--retention", "30d"):
        wait_for(lambda: "long-gone" not in names(), "the prune")
    assert "2 entries from before" in run("verify", *database).stdout


def test_a_retention_that_keeps_nothing_is_refused():
    assert "keep nothing" in run("watch", "--retention", "0d", exit_code=2).stderr
    assert "is not an age" in run("watch", "--retention", "forever", exit_code=2).stderr

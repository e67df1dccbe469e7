from contextlib import ExitStack, closing

from history.kubernetes.rules import Rules
from tests.support.control_plane import wait_for
from tests.support.failover import execute, replicated_postgres
from tests.support.histories import Recorded
from tests.support.watching import Watching, gaps, only_kinds, pod, sightings, wait_until_recorded

ROUTES = ("address", "hosts", "session", "transaction")


def test_writing_goes_on_at_a_promoted_replica_however_it_is_reached(
    shared_control_plane, tmp_path, monkeypatch
):
    plane, namespace = shared_control_plane, "failover"
    plane.ensure_namespace(namespace)
    only_kinds(monkeypatch, "Pod", "Event")
    kubeconfig = plane.kubeconfig(tmp_path / "kubeconfig")
    with replicated_postgres() as pair, ExitStack() as stack:
        for name in ROUTES:
            execute(pair.primary, f"CREATE DATABASE {name}")
        urls = [pair.by_address("address"), pair.by_both_hosts("hosts")]
        urls += [pair.by_pgbouncer(mode, mode) for mode in ("session", "transaction")]
        histories, watchers = [Recorded(url, tmp_path) for url in urls], []
        pair.start_replica()
        for recorded in histories:
            stack.enter_context(closing(recorded.database))
            # Every connection of the pool is then one to the primary.
            for connection in [recorded.database.engine.connect() for _ in range(5)]:
                connection.close()
            watchers.append(Watching(recorded, kubeconfig, Rules(only_namespaces=(namespace,))))
            stack.callback(watchers[-1].stop)

        def write(name):
            created = plane.create(pod(name, namespace))
            for recorded in histories:
                wait_until_recorded(recorded, created)
            return created

        for watching in watchers:
            watching.started()
        pods = [write("replicated")]
        pair.promote()
        pods.append(write("lost"))
        pair.fence()
        wait_for(lambda: all(each.stats.errors["", "database"] for each in watchers), "the refusals")
        for recorded in histories:
            assert sightings(recorded, pods[0]), "with no primary to be found, reading goes on"
        pair.move_address()
        pods.append(write("later"))
        for name in ROUTES:
            promoted = Recorded(pair.by_address(name), tmp_path)
            with closing(promoted.database):
                assert [len(sightings(promoted, each)) for each in pods] == [1, 1, 1], name
                assert gaps(promoted) == {}, name

"""A ClusterQueue's line, at any moment."""

import pytest

from history.contract.objects.workloads import LINE
from history.errors import NotFoundError
from store.queries.catalog import History
from tests.support.accounts import Teams, Tenant
from tests.support.builders import moment


def test_a_line_is_in_kueues_order_from_its_head_on_every_page(new_history):
    scene = Teams()
    scene.team("a", gpus=1)
    scene.local_queue(cluster_queue="a", namespace="guest")
    scene.hold("a", 1, 1, 50, name="holder")
    scene.submit("a", 10, name="old").wait(10, "no quota")
    scene.submit("guest", 20, name="new").wait(20, "no quota")
    scene.submit("a", 30, name="urgent", priority=9).wait(30, "no quota").admit(50, "a")
    history = new_history().load_lines(scene.ending(100))

    def line(**parameters):
        items = history.items(LINE, name="a", **parameters)
        return [(each.line.position, each.line.length, each.owner.name) for each in items]

    assert line(at=moment(5)) == []
    first = history.ask(LINE, name="a", at=moment(40), limit=2)
    assert [each.owner.name for each in first.items] == ["urgent", "old"]
    assert line(at=moment(40), cursor=first.next_cursor) == [(3, 3, "new")]
    assert line() == line(at=moment(1000)) == [(1, 2, "old"), (2, 2, "new")]
    [own] = History(history.database, Tenant("guest")).ask(LINE, LINE.query(name="a")).items
    assert (own.owner.name, own.line.position, own.line.ahead) == ("new", 2, [])
    with pytest.raises(NotFoundError, match="ClusterQueue"):
        history.ask(LINE, name="b")

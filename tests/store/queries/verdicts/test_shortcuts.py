"""What a sweep shares between states and between snapshots changes none of them."""

from history.admission.state.snapshot import line
from history.admission.state.workloads import info_of
from history.contract.access import Access
from history.times import EPOCH
from store.queries.reading.reader import Reader
from store.queries.snapshots import sweep_of


def contents(snapshot):
    queues = snapshot.tree.queues
    return (
        dict(snapshot.workloads),
        {name: line(snapshot, name) for name in queues},
        {name: {uid: each.reservation for uid, each in snapshot.holders[name].items()} for name in queues},
        {
            name: [snapshot.balance.used_units(each, slot) for slot in each.quotas]
            for name, each in queues.items()
        },
    )


def test_shared_sizes_and_kept_snapshots_are_as_if_made_anew(recording):
    with recording("features-0.19").database.reading() as connection:
        reader = Reader(connection, Access(), None)
        sweep = sweep_of(reader, "default", EPOCH, reader.horizon("default"))
    kept = []
    for update in sweep.updates:
        snapshot = sweep.advance(update.at)
        if info := snapshot.workloads.get(update.uid):
            assert info == info_of(info.state, snapshot.configuration, snapshot.at)
        kept.append((snapshot.still(), contents(snapshot)))
    assert len(kept) > 100
    assert [contents(still) for still, _ in kept] == [then for _, then in kept]

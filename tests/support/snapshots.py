"""Everything that a history would answer, in a form that two histories can be compared in."""

import msgspec

from history.contract.objects.pods import PODS
from history.contract.objects.timelines import timeline_question
from history.contract.objects.workloads import WORKLOADS
from store.journal import codec, entries
from store.postgres import schema
from store.recording.recorder import record

# These say where in the journal something stands, which does depend on the order of arrival.
_POSITIONS = {"seq", "essence_version"}


def projections(recorded, without=()):
    found = {}
    with recorded.database.reading() as connection:
        for table in schema.DETERMINED:
            if table.name not in without:
                columns = [column for column in table.columns if column.name not in (*_POSITIONS, *without)]
                rows = connection.execute(table.select().with_only_columns(*columns)).mappings()
                found[table.name] = sorted(msgspec.json.encode(dict(row), order="sorted") for row in rows)
    return found


def timelines(recorded):
    subjects = recorded.items(WORKLOADS)
    subjects += [pod for pod in recorded.items(PODS) if pod.workload is None]
    return {each.uid: recorded.items(timeline_question(each.kind), uid=each.uid) for each in subjects}


def observations_of(recorded):
    """Its journal, to be fed to another history in another order."""
    with recorded.database.reading() as connection:
        return [
            codec.parse(entry.text) for batch in entries.batches(connection, "default") for entry in batch
        ]


def in_batches(observations, size):
    return [observations[start : start + size] for start in range(0, len(observations), size)]


def record_batches(recorded, batches):
    for batch in batches:
        record(recorded.database, "default", batch)
    return recorded


def in_any_order(new_history, lines):
    """Records the lines at once, then one by one forward and backward. Returns the history if all agree."""
    recorded = new_history().load_lines(lines)
    expected, one_by_one = projections(recorded), in_batches(observations_of(recorded), 1)
    for batches in (one_by_one, one_by_one[::-1]):
        assert projections(record_batches(new_history(), batches)) == expected
    return recorded

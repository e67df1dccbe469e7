"""The states of many Workloads, for a reader that needs only about one of each."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from sqlalchemy import Connection

from history.kubernetes.objects import Workload
from store.journal import blocks, codec
from store.journal.entries import COUNTED
from store.postgres import bulk

_ENTRIES = f"""
    SELECT found.* FROM unnest(%(subjects)s::bigint[]) AS wanted, LATERAL (
        SELECT subject, last_seq, true AS sealed, body FROM blocks WHERE subject = wanted
        UNION ALL SELECT subject, seq, false, body FROM journal WHERE subject = wanted AND {COUNTED} OFFSET 0
    ) found"""
_IS_WORKLOAD = b'"shape":"workload"'


def newest_first(
    connection: Connection, cluster: str, uids: Collection[str]
) -> Iterator[tuple[str, Iterator[Workload]]]:
    """By their place in the journal. Each is unpacked and decoded only when it is reached."""
    subjects = {codec.subject_key(cluster, uid): uid for uid in uids}
    stored = defaultdict(list)
    for row in bulk.execute(connection, _ENTRIES, subjects=subjects):
        stored[row.subject].append(row)
    for subject, rows in stored.items():
        texts = (
            text
            for row in sorted(rows, reverse=True)
            for text in (reversed(blocks.texts_of(row)) if row.sealed else [codec.unpack(row.body)])
            if _IS_WORKLOAD in text
        )
        yield (
            subjects[subject],
            (each for text in texts if isinstance(each := codec.parse(text).object, Workload)),
        )

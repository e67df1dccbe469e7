"""Evictions by the labels that their victim's job had at the time."""

from sqlalchemy import ColumnElement, exists, func

from history.kubernetes.selectors import parse_selector
from store.postgres.schema import evictions, objects, pods
from store.queries.reading.jobs import Revised
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object
from store.queries.workloads.filters import _meets


def victim_matches(reader: Reader, selector: str) -> ColumnElement[bool]:
    """A Pod goes by its Workload, and with none by its owner."""
    itself, owner = objects.alias(), objects.alias()
    own, owners = Revised(itself), Revised(owner)
    source = itself.outerjoin(owner, same_object(itself, owner, "owner_uid"))
    source = owners.join(own.join(source, evictions.c.at, evictions.c.at), evictions.c.at, evictions.c.at)
    return (
        exists()
        .select_from(source)
        .where(
            itself.c.uid == func.coalesce(pods.c.workload_uid, evictions.c.victim_uid),
            itself.c.cluster == evictions.c.cluster,
            reader.visible(itself, "Workload"),
            *(_meets(each, own["labels"], owners["labels"]) for each in parse_selector(selector)),
        )
        .correlate(evictions, pods)
    )

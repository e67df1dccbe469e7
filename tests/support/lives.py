"""From a made-up cluster to one object's life, with no database."""

from datetime import datetime

import msgspec

from history.journal.observations import Observation, Presence, subject_of
from history.journal.spans import Spans
from history.kubernetes.objects import Ref
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from history.lifecycle.life import Life
from history.lifecycle.workload.facts.reading import workload_facts
from history.lifecycle.workload.intervals.building import Intervals
from tests.support.builders import moment, seconds

_TRIMMER = Trimmer(Rules())


def observed(line, source="watch"):
    version, kind = line["object"]["apiVersion"], line["object"]["kind"]
    kept = _TRIMMER.trim(_TRIMMER.kind_of(version, kind), version, msgspec.json.encode(line["object"]))
    return Observation(source, datetime.fromisoformat(line["observedAt"]), kept, line["type"])


def life_of(thing, lines=None, *more):
    """`lines` are those that were seen, by default all. `more` are further observations."""
    every = map(observed, thing.scene.lines() if lines is None else lines)
    return Life([*(each for each in every if subject_of(each).uid == thing.uid), *more])


def ref_of(thing):
    return Ref(thing.kind, thing.namespace, thing.name, thing.uid)


def present(thing, at):
    return Observation("watch", moment(at), Presence(ref_of(thing)))


def watched(*periods, listed_at=()):
    return Spans([(moment(start), moment(end)) for start, end in periods], list(map(moment, listed_at)))


def intervals_of(life, spans=None, pods=(), bindings=()):
    return Intervals(workload_facts(life, None, spans or Spans()), pods, bindings)


def periods(rows, *fields):
    """Each row as its fields, then its start and its end in seconds."""
    return [
        (*(getattr(row, name) for name in fields), seconds(row.started_at), seconds(row.ended_at))
        for row in rows
    ]

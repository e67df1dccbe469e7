"""Makes files as users have them, and imports them."""

import io
import json
import lzma
from types import SimpleNamespace

import yaml

from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.files import Import
from ingest.files.buffer import ReadBuffer
from ingest.files.cutting.formats import format_of, pieces
from ingest.files.decoding import utf8_chunks
from ingest.files.interpreting.clock import Clock
from ingest.files.interpreting.interpreter import Interpreter
from ingest.files.records import Damage, Record, WatchLine
from tests.support.builders import exact_stamp
from tests.support.histories import RECORDINGS


def story_file(recording, name):
    return lzma.decompress(next((RECORDINGS / recording).glob(f"{name}.*")).read_bytes())


def as_lines(documents):
    return "".join(json.dumps(each) + "\n" for each in documents).encode()


def as_pretty(*documents, **options):
    return "".join(json.dumps(each, **{"indent": 4} | options) + "\n" for each in documents).encode()


def as_yaml(*documents):
    return yaml.dump_all(json.loads(json.dumps(documents)), Dumper=yaml.CSafeDumper).encode()


def as_list(items, kind="List"):
    """With its keys in kubectl's order."""
    return {"apiVersion": "v1", "items": list(items), "kind": kind, "metadata": {"resourceVersion": ""}}


class Trickle(io.BytesIO):
    """A pipe that gives a few bytes at a time."""

    def __init__(self, data, most):
        super().__init__(data)
        self.most = most

    def read1(self, size=-1):
        return super().read1(min(size, self.most))


def pieces_of(file):
    buffer = ReadBuffer(utf8_chunks(file))
    return pieces(buffer, format_of(buffer))


def cut(data, most=2**20):
    """The records of a file, each with the kind that it was given, and its damage."""
    found = list(pieces_of(Trickle(data, most)))
    records = [each for each in found if isinstance(each, Record)]
    kinds = [{"kind": each.outline.kind, "apiVersion": each.outline.api_version} for each in records]
    return (
        [
            json.loads(each.text) | (kind if kind["kind"] else {})
            for each, kind in zip(records, kinds, strict=True)
        ],
        [each for each in found if isinstance(each, Damage)],
    )


def interpret(data, rules=None):
    """With no store: the observations of a file, its spans and its clock."""
    clock = Clock()
    interpreter = Interpreter(Trimmer(rules or Rules()), clock)
    found = []
    for piece in pieces_of(io.BytesIO(data)):
        assert not isinstance(piece, Damage), piece
        if isinstance(piece, Record | WatchLine):
            found += interpreter.observations(piece)
    spans = [each.object for each in interpreter.coverage.spans() if not each.object.missed]
    return SimpleNamespace(observations=found, spans=spans, clock=clock)


def feed(recorded, data, rules=None):
    """Returns the import, with a list of its `damage`."""
    damage = []
    job = Import(recorded.database, "default", rules or Rules(), damage.append)
    job.read(io.BytesIO(data))
    job.damage = damage
    return job


def audit_entry(thing, at, verb="patch", *, user="alice", body=True, subresource="", **fields):
    """A successful write that left `thing` as it now is."""
    group, _, version = thing.api_version.rpartition("/")
    target = {"resource": f"{thing.kind.lower()}s", "namespace": thing.namespace, "name": thing.name}
    entry = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "auditID": f"{verb}-{thing.uid}-{at}",
        "stage": "ResponseComplete",
        "requestURI": "/apis",
        "verb": verb,
        "user": {"username": user},
        "objectRef": target | {"apiGroup": group, "apiVersion": version, "subresource": subresource},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": exact_stamp(at - 0.02),
        "stageTimestamp": exact_stamp(at + 0.01),
    }
    return json.loads(json.dumps(entry | ({"responseObject": thing.body} if body else {}) | fields))

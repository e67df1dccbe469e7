"""Reads the text that would go to `kubectl apply`."""

import json
import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import yaml

from history.errors import UsageError
from history.kubernetes.kinds import KUEUE_GROUP
from history.kubernetes.specs import Spec, section, text
from history.replay.proposals.schema import LACKING, SPECS
from history.replay.proposals.validation import faults_of_form, faults_of_meaning, is_name
from history.yaml_errors import not_valid_yaml

LONGEST = 2**20
_MOST_VALUES = 200_000
_FAULTS_SHOWN = 10
# Where Kustomize, too, notes the file that an object came from.
_SOURCE = "config.kubernetes.io/path"
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_OTHER_KINDS = (
    *("LocalQueue", "Workload", "WorkloadPriorityClass", "AdmissionCheck", "Topology"),
    *("MultiKueueCluster", "MultiKueueConfig", "ProvisioningRequestConfig"),
)


class Manifest(NamedTuple):
    source: str
    api_version: str
    kind: str
    name: str
    # Empty unless it `is_replayed`.
    spec: Spec

    @property
    def is_replayed(self) -> bool:
        return self.kind in SPECS and self.api_version.startswith(f"{KUEUE_GROUP}/")

    def refusal(self, faults: Iterable[object]) -> UsageError:
        whose = " ".join(f"{self.kind} {self.name}".split())
        lines = [f"{self.source}: {whose}: {each}".replace("\n", " ") for each in faults]
        return UsageError("\n".join(lines[:_FAULTS_SHOWN]))


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Of a key that is given twice, PyYAML would silently keep the last."""
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """To Kubernetes a date is text, and 10:30 is not 630."""
        type_ = node.tag.rpartition(":")[2]
        if type_ == "timestamp" or (type_ == "int" and ":" in node.value):
            return node.value
        return super().construct_object(node, deep)


def read_manifests(content: str, source: str) -> list[Manifest]:
    """Several documents, Lists and other kinds are all taken. Whatever Kueue would refuse is an error."""
    if len(content) > LONGEST:
        raise UsageError(f"{source}: it is longer than {LONGEST // 2**20} MiB")
    try:
        values = count()
        documents = [_without_nulls(each, values) for each in _documents(content.removeprefix("\ufeff"))]
    except yaml.MarkedYAMLError as error:
        raise UsageError(f"{source}: {not_valid_yaml(error, content)}") from None
    # PyYAML raises the last three for a value that does not suit its tag.
    except (yaml.YAMLError, ValueError, TypeError, LookupError):
        raise UsageError(f"{source}: not valid YAML or JSON") from None
    except (RecursionError, OverflowError):
        raise UsageError(f"{source}: it is nested too deeply, or has too many values") from None
    return [_manifest(each, source) for document in documents for each in _objects(document)]


def write_manifests(manifests: Iterable[Manifest]) -> str:
    """Short, and read back with the same sources."""
    items = [
        {
            "apiVersion": each.api_version,
            "kind": each.kind,
            "metadata": {"name": each.name, "annotations": {_SOURCE: each.source}},
            "spec": each.spec,
        }
        for each in manifests
    ]
    return json.dumps(items, separators=(",", ":"), default=str)


def _documents(content: str) -> list[Any]:
    """JSON is tried first, since YAML takes neither its tabs nor one object after another."""
    decoder, documents, position = json.JSONDecoder(), [], 0
    try:
        while start := re.compile(r"\S").search(content, position):
            document, position = decoder.raw_decode(content, start.start())
            documents.append(document)
    except json.JSONDecodeError:
        return list(yaml.load_all(content, _Loader))
    return documents


def _without_nulls(value: Any, values: Iterator[int]) -> Any:
    """The API server drops them too. Aliases can make a short text hold any number of values."""
    if next(values) > _MOST_VALUES:
        raise OverflowError
    if isinstance(value, int) and value.bit_length() > 128:
        raise ValueError
    if isinstance(value, str):
        # An escape can stand for half a character, which no answer could quote.
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {
            _without_nulls(str(key), values): _without_nulls(each, values)
            for key, each in value.items()
            if each is not None
        }
    return [_without_nulls(each, values) for each in value] if isinstance(value, list) else value


def _objects(document: Any) -> Iterator[Any]:
    if isinstance(document, list):
        yield from (each for item in document for each in _objects(item))
    elif isinstance(document, dict) and (kind := text(document, "kind")).endswith("List"):
        # The items of a ClusterQueueList need not repeat what they are.
        implied = {"apiVersion": text(document, "apiVersion"), "kind": kind.removesuffix("List")}
        for item in _objects(document.get("items")):
            yield implied | item if isinstance(item, dict) else item
    elif document is not None:
        yield document


def _manifest(document: Any, source: str) -> Manifest:
    if not isinstance(document, dict):
        raise UsageError(
            f"{source}: it has something other than manifests, each with an apiVersion and a kind"
        )
    metadata = section(document, "metadata")
    source = text(section(metadata, "annotations"), _SOURCE, default=source)
    api_version, kind, name = text(document, "apiVersion"), text(document, "kind"), text(metadata, "name")
    for field, value in (("apiVersion", api_version), ("kind", kind)):
        if not value:
            raise UsageError(
                f"{source}: {kind or 'the manifest'} {name}".rstrip() + f": {field}: it is required"
            )
    manifest = Manifest(source, api_version, kind, name, {})
    group, _, version = api_version.rpartition("/")
    if group == KUEUE_GROUP and kind not in (*SPECS, *_OTHER_KINDS):
        raise manifest.refusal([f"kind: Kueue has no {kind}; a proposal has {', '.join(SPECS)}"])
    if kind not in SPECS:
        return manifest
    if group != KUEUE_GROUP or version not in LACKING[kind]:
        known = " or ".join(f"{KUEUE_GROUP}/{each}" for each in LACKING[kind])
        raise manifest.refusal([f"apiVersion: {api_version!r} is not {known}"])
    spec = document.get("spec", {})
    faults: list[object] = [f"{key}: there is no such field" for key in document if key not in _TOP_FIELDS]
    if not is_name(name):
        faults.append(f"metadata.name: {f'{name!r} is not a valid name' if name else 'it is required'}")
    faults += list(faults_of_form(kind, version, spec)) or faults_of_meaning(kind, spec)
    if faults:
        raise manifest.refusal(faults)
    return manifest._replace(spec=spec)

"""Every request that a tenant could make, found from the catalog so that no new question is left out."""

import itertools
import json
import re
from collections import defaultdict
from functools import cache
from urllib.parse import quote, urlencode

import msgspec

from history.errors import UsageError
from history.questions.common import PREFIX
from store.queries.catalog import ANSWERERS
from tests.support.histories import watch_lines

_CLUSTER_WIDE = ("ClusterQueue", "Cohort", "ResourceFlavor")


@cache
def objects_of(recording):
    """Each object but the Events, as `{"kind", "name", "uid", "namespace"}`."""
    found = {}
    for line in watch_lines(recording):
        each = json.loads(line)["object"]
        if each["kind"] != "Event":
            found[each["metadata"]["uid"]] = {"kind": each["kind"], "namespace": ""} | {
                key: value for key, value in each["metadata"].items() if key in ("name", "uid", "namespace")
            }
    return list(found.values())


class Sweep:
    """For the tenant of `namespace`, from whom `other`, as namespace/name, above all must stay hidden."""

    def __init__(self, recording, namespace, other):
        things = objects_of(recording)
        self.own = [each for each in things if each["namespace"] == namespace]
        self.namespace, self._things = namespace, things
        self._other_namespace, self.other_name = other.split("/")
        self._foreign = [each for each in things if each["namespace"] not in ("", namespace)]
        # Short names, such as "first", are words too. Generated ones end in a hash.
        own_names = {each["name"] for each in self.own}
        self._secrets = {self.other_name} | {each["uid"] for each in self._foreign}
        self._secrets |= {
            each["name"]
            for each in self._foreign
            if each["kind"] == "Workload" or each["kind"] == "Pod"
            if re.search(r"-\w{5}$", each["name"]) and each["name"] not in own_names
        }
        namespaces = "|".join({each["namespace"] for each in self._foreign})
        self._namespaces = re.compile(
            rf'(?:"namespace":"|namespace=)(?:{namespaces})(?![\w-])|(?<![\w/.-])(?:{namespaces})/\w'
        )

    def leaks(self, text):
        # Every recorded job runs the same image, which is called "train".
        words = set(re.findall(r"[\w-]+", re.sub(r"/train:\w+", "", text)))
        words |= {part for word in words for part in word.split("-")}
        return sorted(words & self._secrets) + self._namespaces.findall(text)

    def requests(self):
        """Each question, about everything of the tenant's own, with each option, as JSON and as CSV."""
        for question in ANSWERERS:
            options = list(_options(question))
            for index, base in enumerate(self.bases(question)):
                for option in options if index == 0 or "uid" in base else [{}]:
                    for form in _forms(question):
                        yield question, _url(question, base | option | form)

    def probes(self):
        """Pairs of (value, URL): each parameter with something of the other tenant, and with a decoy."""
        for question in ANSWERERS:
            base = next(self.bases(question))
            for name, (real, decoy), form in itertools.product(
                _parameters(question), self._baits(), _forms(question)
            ):
                if _accepts(question, base | {name: real}):
                    yield [(each, _url(question, base | {name: each} | form)) for each in (real, decoy)]

    def _baits(self):
        family = {
            each["kind"]: each
            for each in self._foreign
            if each["namespace"] == self._other_namespace and self.other_name in each["name"]
        }
        yield self.other_name, "decoy"
        yield self._other_namespace, "nowhere"
        yield f"{self._other_namespace}/{self.other_name}", "nowhere/decoy"
        for each in family.values():
            yield each["uid"], "00000000-1111-2222-3333-444444444444"
        if "Workload" in family:
            yield family["Workload"]["name"], "job-decoy-00000"

    def bases(self, question):
        """The ways to fill in what a question requires."""
        required = [field.encode_name for field in msgspec.structs.fields(question.query) if field.required]
        names = [*dict.fromkeys([*question.path_parameters, *required])]
        shared = {each["kind"]: each for each in self._things if each["kind"] in _CLUSTER_WIDE}
        by_kind = defaultdict(list)
        for each in [*self.own, *shared.values()]:
            by_kind[each["kind"]].append(each)
        wanted = {"workloads": "Workload", "pods": "Pod", "owners": "Job"}.get(question.path.split("/")[1])
        things = (
            by_kind[wanted] if wanted in by_kind else [each for some in by_kind.values() for each in some]
        )
        for each in things if names else [{}]:
            yield {name: each.get(name, each["name"]) or self.namespace for name in names}


def _parameters(question):
    return [field.encode_name for field in msgspec.structs.fields(question.query)]


def _forms(question):
    return [{}, {"format": "csv"}] if question.to_csv else [{}]


def _options(question):
    yield {}
    for field in msgspec.inspect.type_info(question.query).fields:
        shapes = [field.type]
        for shape in shapes:
            shapes += [shape.type] if isinstance(shape, msgspec.inspect.Metadata) else []
            shapes += getattr(shape, "types", ())
            yield from ({field.encode_name: value} for value in getattr(shape, "values", ()))
            if isinstance(shape, msgspec.inspect.BoolType):
                yield {field.encode_name: "true"}
    if "limit" in _parameters(question):
        yield from ({"limit": size} for size in ("1", "1000"))
    for group in getattr(question.query, "GROUPS", ()):
        yield {"groupBy": group.replace("KEY", "kueue.x-k8s.io/job-uid")}


def _accepts(question, parameters):
    """What cannot be parsed never reaches the history."""
    try:
        question.parse(parameters)
    except UsageError:
        return False
    return not any("/" in parameters[name] for name in question.path_parameters)


def _url(question, parameters):
    in_path = {name: quote(parameters.pop(name), safe="") for name in question.path_parameters}
    return f"{PREFIX}{question.path.format(**in_path)}?{urlencode(parameters)}"

"""Every request that a tenant could make, found from the catalog so that no new question is left out."""

import html
import itertools
import json
import re
from collections import defaultdict, deque
from datetime import datetime, timedelta
from functools import cache
from urllib.parse import parse_qs, quote, urlencode, urljoin, urlsplit

import msgspec

from history.contract.question import PREFIX
from history.errors import UsageError
from store.queries.catalog import ANSWERERS
from tests.support.histories import watch_lines

# What the first step of a route's path is about. A route that is not here is tried with everything.
_KIND_OF_PATH = {
    "workloads": "Workload",
    "pods": "Pod",
    "owners": "Job",
    "local-queues": "LocalQueue",
    "cluster-queues": "ClusterQueue",
    "cohorts": "Cohort",
    "nodes": "Node",
    "resource-flavors": "ResourceFlavor",
}
# Nearly every question has these, and handles them in shared code, so one probe of each will do.
_COMMON = ("cluster", "cursor", "after", "namespace", "clusterQueue", "cohort", "flavor", "resource", "node")

_PAGES_OF_A_SORT = 3


@cache
def objects_of(recording):
    return _objects_in(map(json.loads, watch_lines(recording)))


def _objects_in(lines):
    """Each object but the Events, as its kind, name, uid, namespace, creationTimestamp and spec."""
    found = {}
    for each in (line["object"] for line in lines):
        if each["kind"] != "Event":
            found[each["metadata"]["uid"]] = {"namespace": "", **each, **each["metadata"]}
    return list(found.values())


def _shared_by(things, own):
    """The queues, cohorts, Nodes and flavors that these objects use."""
    names = {each["spec"]["clusterQueue"] for each in own if each["kind"] == "LocalQueue"}
    queues = [each for each in things if each["kind"] == "ClusterQueue" and each["name"] in names]
    cohorts = {each["spec"].get("cohortName") or each["spec"].get("cohort") for each in queues} - {None}
    flavor = next(each for each in things if each["kind"] == "ResourceFlavor")
    nodes = {each["spec"].get("nodeName") for each in own if each["kind"] == "Pod"} - {None}
    named = [("Cohort", name) for name in sorted(cohorts)] + [("Node", name) for name in sorted(nodes)]
    return [*queues, *({"kind": kind, "name": name} for kind, name in named), flavor]


class Sweep:
    """For the tenant of `namespace`, from whom `other`, as namespace/name, above all must stay hidden."""

    def __init__(self, recording, namespace, other):
        """`recording` is a name, or the lines of a scene."""
        things = objects_of(recording) if isinstance(recording, str) else _objects_in(recording)
        self.own = [each for each in things if each["namespace"] == namespace]
        self.namespace, self._shared = namespace, _shared_by(things, self.own)
        born = min(
            datetime.fromisoformat(each["creationTimestamp"]) for each in self.own if each["kind"] == "Job"
        )
        self._moments = [(born + timedelta(seconds=seconds)).isoformat() for seconds in (3, 10)]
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

    def requests(self, options=True):
        """Each question: about everything of the tenant's own, and with each option. As JSON and as CSV."""
        for question in ANSWERERS:
            bases = list(self.bases(question))
            varied = [base | option for base in bases[:1] for option in _options(question) if options]
            if "at" in _parameters(question):
                varied += [base | {"at": at} for base in bases[:1] for at in self._moments]
            for parameters in bases + varied:
                yield question, _url(question, dict(parameters))
            for parameters in bases if question.to_csv else ():
                yield question, _url(question, parameters | {"format": "csv"})

    def probes(self, only=None):
        """Pairs of (value, URL): each parameter with something of the other tenant, and with a decoy."""
        baits = list(self._baits())
        for question in ANSWERERS:
            base = next(self.bases(question), None)
            forms = itertools.cycle([{"format": "csv"}, {}] if question.to_csv else [{}])
            for name in _parameters(question):
                if base is None or (only and name not in only):
                    continue
                for real, decoy in baits[:1] if name in _COMMON else baits:
                    if _accepts(question, base | {name: real}):
                        rest = base | next(forms)
                        yield [(each, _url(question, rest | {name: each})) for each in (real, decoy)]

    def crawl(self, get):
        """Yields the URL and response of each page that links lead to: a few of each sort, nearest first."""
        waiting, seen = deque(["/"]), defaultdict(set)
        while waiting:
            url = waiting.popleft()
            parts = urlsplit(url)
            alike = seen[parts.path.split("/")[1], frozenset(parse_qs(parts.query)) - {"since", "until"}]
            if parts.path not in alike and len(alike) < (1 if parts.query else _PAGES_OF_A_SORT):
                alike.add(parts.path)
                response = get(url)
                yield url, response
                links = [html.unescape(each) for each in re.findall(r'href="([^"#]+)', response.text)]
                links += filter(None, [response.headers.get("location")])
                waiting += [urljoin(url, each) for each in links if not urlsplit(each).netloc]

    def _baits(self):
        family = {
            each["kind"]: each
            for each in self._foreign
            if each["namespace"] == self._other_namespace and self.other_name in each["name"]
        }
        yield self._other_namespace, "nowhere"
        yield self.other_name, "decoy"
        yield f"{self._other_namespace}/{self.other_name}", "nowhere/decoy"
        for each in family.values():
            yield each["uid"], "00000000-1111-2222-3333-444444444444"
        if "Workload" in family:
            yield family["Workload"]["name"], "job-decoy-00000"

    def bases(self, question):
        """The ways to fill in what a question requires."""
        required = [field.encode_name for field in msgspec.structs.fields(question.query) if field.required]
        names = [*dict.fromkeys([*question.path_parameters, *required])]
        kind = _KIND_OF_PATH.get(question.path.split("/")[1])
        things = [each for each in self.own + self._shared if kind in (None, each["kind"])]
        for each in things if names else [{}]:
            base = {name: each.get(name, each["name"]) or self.namespace for name in names}
            # Every namespace has one of the same name.
            yield base | {"namespace": self.namespace} if names and kind == "LocalQueue" else base


def _parameters(question):
    return [field.encode_name for field in msgspec.structs.fields(question.query)]


def _options(question):
    for field in msgspec.inspect.type_info(question.query).fields:
        shapes = [field.type]
        for shape in shapes:
            shapes += [shape.type] if isinstance(shape, msgspec.inspect.Metadata) else []
            shapes += getattr(shape, "types", ())
            yield from ({field.encode_name: value} for value in getattr(shape, "values", ()))
            if isinstance(shape, msgspec.inspect.BoolType):
                yield {field.encode_name: "true"}
    if "limit" in _parameters(question):
        yield {"limit": "1"}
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

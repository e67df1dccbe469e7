"""No text makes a parser raise or run long. Parsers and patterns are found, so that new ones are covered."""

import inspect
import json
import pkgutil
import re
from importlib import import_module
from re import _constants as codes
from re import _parser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import history.kubernetes.messages
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import parse_preemption
from history.kubernetes.messages.scheduling import parse_unschedulable
from history.kubernetes.objects import Ref
from history.times import EPOCH
from tests.support.histories import RECORDINGS

MODULES = [
    import_module(f"history.kubernetes.messages.{each.name}")
    for each in pkgutil.iter_modules(history.kubernetes.messages.__path__)
]
PARSERS = [
    (value, list(inspect.signature(value).parameters))
    for module in MODULES
    for name, value in vars(module).items()
    if not name.startswith("_")
    and inspect.isfunction(inspect.unwrap(value))
    and value.__module__ == module.__name__
]
FORMS = json.loads((RECORDINGS / "messages.json").read_text())
MESSAGES = [
    *(each["message"] for each in FORMS["failedScheduling"] + FORMS["evicted"]),
    "couldn't assign flavors to pod set main: insufficient quota for cpu in flavor a, previously considered "
    "podsets requests (1) + current podset request (4e9) > maximum capacity (1.5Gi), untolerated taint {a} "
    "in flavor b, insufficient unused quota for cpu in flavor a, 1 more needed. Preempting 2 workload(s)",
    "Preempted workload a/b (UID: 1) in ClusterQueue c; preemptor effective priority: 1 (base: 1)",
    'Failed to schedule pod, a; all available instance types exceed limits for nodepool: "b"',
    "Workload was evicted as there was no replacement for unhealthy node(s): a,b",
    "Preempted by pod 1 on node a (in kube-scheduler memory).",
    "exceeded quota: a, requested: cpu=1, used: cpu=1, limited: cpu=1",
]
EVENT_REASONS = "FailedScheduling", "Nominated", "NotTriggerScaleUp", "ScaleDown", "Evicted"
NOISE = st.one_of(
    st.text(max_size=8), st.sampled_from(["9" * 5000, "1.2.3", "1e99", "٣", "{", "}", ", 1 ", "\0"])
)
LONGEST_RETRY = 700


@st.composite
def damaged_messages(draw):
    text = draw(st.sampled_from(MESSAGES))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        end = min(len(text), start + draw(st.integers(0, 12)))
        text = text[:start] + draw(st.one_of(NOISE, st.sampled_from(MESSAGES))) + text[end:]
    return text[: draw(st.integers(0, 2 * len(text)))]


@settings(max_examples=200)
@given(st.one_of(damaged_messages(), st.text()))
def test_no_text_makes_a_parser_raise(text):
    assert len(PARSERS) >= 10
    for parser, names in PARSERS:
        for reason in EVENT_REASONS if "event" in names else [text]:
            event = Event("", Ref(), EPOCH, reason=reason, message=text, reporter="karpenter")
            parser(*(event if name == "event" else text for name in names))
    counts = [each.nodes or 0 for each in parse_unschedulable(text).refusals]
    assert counts == sorted(counts, reverse=True)


def patterns_in(value):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from patterns_in(each)


def backtracks_without_bound(node, repeated=False):
    """Whether a repeat that can give characters back is open-ended, or lies within another repeat."""
    if not isinstance(node, list | tuple | _parser.SubPattern):
        return False
    if len(node) == 2 and any(
        node[0] is code for code in (codes.MAX_REPEAT, codes.MIN_REPEAT, codes.POSSESSIVE_REPEAT)
    ):
        _, most, body = node[1]
        gives_back = most > 1 and node[0] is not codes.POSSESSIVE_REPEAT
        if gives_back and (repeated or most > LONGEST_RETRY):
            return True
        return backtracks_without_bound(body, repeated or most > 1)
    return any(backtracks_without_bound(each, repeated) for each in node)


def test_no_pattern_can_backtrack_without_bound():
    patterns = [each.pattern for module in MODULES for each in patterns_in(list(vars(module).values()))]
    assert len(patterns) >= 50
    assert [each for each in patterns if backtracks_without_bound(_parser.parse(each))] == []


@pytest.mark.parametrize("pattern", [r"a([^)]*)\)", r"(?:x|(a{1,9}){1,9})b", r"(?:a.+?)?b"])
def test_the_check_of_patterns_catches_slow_ones(pattern):
    assert backtracks_without_bound(_parser.parse(pattern))


@pytest.mark.parametrize("form", FORMS["evicted"], ids=range(len(FORMS["evicted"])))
def test_each_listed_eviction_parses_as_stated(form):
    parsed = parse_preemption(form["message"])
    assert (parsed is not None) == form["preemption"]
    for key in form.keys() - {"message", "preemption"}:
        assert getattr(parsed, re.sub("[A-Z]", lambda found: "_" + found[0].lower(), key)) == form[key]

"""One object's life as a question sees it."""

from typing import Any, NamedTuple

from history.contract.wire import Reference
from history.lifecycle.facts import Fact
from history.lifecycle.life import Life, Sighting


class LifeView(NamedTuple):
    """`facts` and `events` are those that the caller may see, and that bear on the question."""

    reference: Reference
    life: Life[Any]
    facts: list[Fact]
    events: list[Sighting]

"""Finds Workloads that preempt one another in a ring."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def loops(edges: Iterable[tuple[N, N]]) -> list[set[N]]:
    """The strongly connected components with more than one member, by Kosaraju's method."""
    forward: dict[N, list[N]] = defaultdict(list)
    backward: dict[N, list[N]] = defaultdict(list)
    for source, target in edges:
        forward[source].append(target)
        backward[target].append(source)
    seen: set[N] = set()
    finished = [node for start in forward if start in backward for node in _walk(start, forward, seen)]
    unassigned = set(finished)
    found = []
    seen = (forward.keys() | backward.keys()) - unassigned
    for start in reversed(finished):
        component = set(_walk(start, backward, seen))
        if len(component) > 1:
            found.append(component)
    return found


def _walk(start: N, neighbours: Mapping[N, list[N]], seen: set[N]) -> Iterator[N]:
    """The nodes not yet seen that `start` leads to, each after all those that it leads to."""
    if start in seen:
        return
    seen.add(start)
    stack = [(start, iter(neighbours.get(start, ())))]
    while stack:
        node, rest = stack[-1]
        following = next((each for each in rest if each not in seen), None)
        if following is None:
            stack.pop()
            yield node
        else:
            seen.add(following)
            stack.append((following, iter(neighbours.get(following, ()))))

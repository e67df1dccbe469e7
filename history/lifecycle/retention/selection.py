"""Chooses what is bygone at a moment.

Objects go whole or not at all, and stay with everything that their answers are made from, so what is left
gives the answers that it gave before.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from history.journal.observations import Observation, identity, name_identity
from history.kubernetes.events import Event
from history.lifecycle.names import Lifetime, distribute
from history.lifecycle.pods.links import Candidate, Candidates, PodTimes
from history.lifecycle.retention.kinds import CONFIG_KINDS
from history.lifecycle.retention.outlines import Loose, Outline, preemptors_in, victim_named
from history.times import NEVER


class Bygone(NamedTuple):
    """Objects that go together. Only the pieces before this one need any of them."""

    objects: list[Outline]
    # By the identity of the subject that each is filed under.
    positions: dict[str, list[int]]
    needs: set[str]


class Selection:
    def __init__(self, outlines: Iterable[Outline], moment: datetime) -> None:
        """`outlines` are of all subjects with an entry before the moment. They are used up."""
        self._moment = moment
        self._outlines = {each.who: each for each in outlines}
        self._needs: dict[str, set[str]] = defaultdict(set)
        # By object, the entries of other subjects that go with it: each as its subject and its position.
        self._lodged: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._stale_events: list[tuple[str, int]] = []
        self._place_loose_entries()
        self._find_needs()
        living = (who for who, each in self._outlines.items() if not self._is_over(each))
        self.needed = _reached(living, lambda who: self._needs.get(who, ()))

    def pieces(self) -> Iterator[Bygone]:
        """In such an order that pruning can stop after any of them."""
        for who, seq in self._stale_events:
            yield Bygone([], {who: [seq]}, set())
        bygone = [who for who in self._outlines if who not in self.needed]
        needed_by = defaultdict(list)
        for who in bygone:
            for needed in self._needs.get(who, ()):
                needed_by[needed].append(who)
        gone: set[str] = set()

        def still_needing(who: str) -> Iterator[str]:
            return (each for each in needed_by[who] if each not in gone)

        for who in _followers_first(bygone, needed_by):
            if who not in gone:
                together = _reached([who], still_needing)
                gone |= together
                yield self._piece(together)

    def _piece(self, together: set[str]) -> Bygone:
        objects = [self._outlines[who] for who in together]
        positions = defaultdict(list, {each.who: [*each.positions] for each in objects if each.positions})
        for who in together:
            for subject, seq in self._lodged.get(who, ()):
                positions[subject].append(seq)
        return Bygone(objects, positions, {each for who in together for each in self._needs.get(who, ())})

    def _is_over(self, outline: Outline) -> bool:
        return outline.fate != "alive" and (outline.last_at is None or outline.last_at < self._moment)

    def _place_loose_entries(self) -> None:
        for outline in list(self._outlines.values()):
            for loose in outline.loose:
                self._note_victim(loose.observation)
        lifetimes = defaultdict(list)
        for each in self._outlines.values():
            if each.lifetime:
                lifetimes[name_identity(each.ref)].append(each.lifetime)
        for outline in self._outlines.values():
            for loose in outline.loose:
                self._place(outline, loose, lifetimes.get(outline.who, []))

    def _note_victim(self, observation: Observation) -> None:
        """A preemptor's Event may be all that gives its victim a UID."""
        if (ref := victim_named(observation)) and isinstance(event := observation.object, Event):
            victim = self._outlines.setdefault(identity(ref), Outline(identity(ref), ref))
            victim.heard_of(observation.observed_at)
            if victim.fate == "unseen":
                since = min(event.first_at, victim.lifetime.created_at if victim.lifetime else NEVER)
                victim.lifetime = Lifetime(victim.who, since, None, False)

    def _place(self, subject: Outline, loose: Loose, bearers_of_the_name: list[Lifetime]) -> None:
        observation = loose.observation
        at = observation.observed_at
        [(uid, _)] = distribute([observation], bearers_of_the_name)
        bearer = self._outlines[uid] if uid else subject
        bearer.heard_of(at)
        if isinstance(observation.object, Event) and subject.ref.kind in CONFIG_KINDS:
            # A Node lives for years, and nothing is derived from its Events.
            if at < self._moment:
                self._stale_events.append((subject.who, loose.seq))
        elif named := victim_named(observation):
            # A preemptor's Event goes with the victim that it names, or it would bring the victim back.
            victim = identity(named)
            self._lodged[victim].append((subject.who, loose.seq))
            self._needs[victim].add(bearer.who)
            if bearer.fate == "unseen":
                self._needs[bearer.who].add(victim)
        else:
            self._lodged[bearer.who].append((subject.who, loose.seq))
            self._needs[bearer.who].update(preemptors_in(observation))

    def _find_needs(self) -> None:
        candidates, owned = Candidates(), defaultdict(list)
        creators = {name: each.who for each in self._outlines.values() for name in each.created}
        for each in self._outlines.values():
            self._needs[each.who].update(filter(None, (each.owner, *each.preemptors)))
            if each.ref.kind == "Workload" and each.lifetime and each.lifetime.resolved:
                candidate = Candidate(
                    each.who, each.lifetime.created_at, each.lifetime.deleted_at, each.pod_group
                )
                candidates.add(candidate, each.ref.namespace, each.ref.name, each.owner, each.job_key)
                owned[each.owner].append(candidate)
            elif creator := creators.get(name_identity(each.ref)):
                self._needs[each.who].add(creator)
        for each in self._outlines.values():
            if each.elastic and each.owner:
                self._needs[each.who].update(other.uid for other in owned[each.owner])
            if each.ref.kind == "Pod" and each.lifetime:
                times = PodTimes(each.lifetime.created_at, each.scheduled_at, each.lifetime.deleted_at)
                if workload := candidates.choose(
                    each.who, each.ref.namespace, each.workload_name, times, self._owner_of
                ):
                    self._needs[each.who].add(workload)
                    self._needs[workload].add(each.who)

    def _owner_of(self, who: str) -> str | None:
        return self._outlines[who].owner if who in self._outlines else None


def _reached(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(start)
    waiting = list(reached)
    while waiting:
        new = set(neighbours(waiting.pop())) - reached
        reached |= new
        waiting += new
    return reached


def _followers_first(everyone: list[str], followers: dict[str, list[str]]) -> Iterator[str]:
    """Each after its followers, with no recursion: a chain of preemptions can be as long as the record."""
    met: set[str] = set()
    path: list[tuple[str | None, Iterator[str]]] = [(None, iter(everyone))]
    while path:
        who, rest = path[-1]
        if (follower := next((each for each in rest if each not in met), None)) is not None:
            met.add(follower)
            path.append((follower, iter(followers.get(follower, ()))))
        else:
            path.pop()
            if who:
                yield who

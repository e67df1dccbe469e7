"""An observation as it is offered to the journal, with all that can be worked out without the database."""

from datetime import UTC, datetime
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from history.journal.chain import digest
from history.journal.observations import Observation, change_id, fingerprint, identity, subject_of
from history.kubernetes.trimming.decoding import convert
from history.times import EPOCH, LATEST, is_misdated
from store.journal import codec

# An object's changes come close together.
_subject_key = lru_cache(maxsize=4096)(codec.subject_key)


class Offer(msgspec.Struct, array_like=True, gc=False):
    """It takes a fraction of its observation's memory, and is cheap to pass to another process."""

    subject: int
    change: int
    rank: tuple[int, datetime]
    # The entry, if it is taken.
    text: bytes
    digest: bytes

    @property
    def observed_at(self) -> datetime:
        return self.rank[1]

    def observation(self) -> Observation:
        return codec.from_json(self.text)


def offer_of(cluster: str, observation: Observation) -> Offer:
    if not EPOCH <= observation.observed_at <= LATEST:
        observation = replace(observation, observed_at=min(max(observation.observed_at, EPOCH), LATEST))
    if is_misdated(observation.observed_at, datetime.now(UTC)):
        observation = replace(observation, set_aside=True)
    try:
        text = codec.to_json(observation)
    except UnicodeEncodeError:
        # A lone surrogate.
        observation = convert(msgspec.to_builtins(observation), Observation)
        text = codec.to_json(observation)
    subject, change = (
        _subject_key(cluster, identity(subject_of(observation))),
        fingerprint(change_id(observation)),
    )
    # The encoder leaves spare room, and a copy has none.
    text = bytes(memoryview(text))
    return Offer(subject, change, observation.rank, text, digest(observation.observed_at, text))

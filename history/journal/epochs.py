"""Epochs: the lives of a cluster's etcd. Each restore from a backup begins one."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from history.journal.observations import Observation, Source
from history.kubernetes.objects import Config, Instant, Kept, Metadata

RESTORE = "Restore"


class Restore(Kept):
    """A restore of etcd. It happened between `not_before` and `at`, when it was noticed."""

    epoch: int
    not_before: Instant
    at: Instant
    # A file showed it only after later states of these kinds were on record, so they keep their epoch.
    except_kinds: list[str] = []

    def observation(self, source: Source) -> Observation:
        """It is journalled as an object of its own, so that exports carry it."""
        name = f"restore-{self.epoch}"
        metadata = Metadata(name, f"etcd-{name}", generation=1, creation_timestamp=self.at)
        return Observation(
            source, self.at, Config(RESTORE, metadata, spec=msgspec.to_builtins(self)), "ADDED"
        )


def restore_between(not_before: datetime, at: datetime, after_epoch: int) -> Restore:
    """An epoch is numbered by its first second, so one that is found late still sorts into its place."""
    return Restore(max(int(at.timestamp()), after_epoch + 1), min(not_before, at), at)


def restore_before(restores: Iterable[Restore], kind: str, moment: datetime) -> Restore | None:
    """The restore that began the epoch which this kind was in then."""
    earlier = (each for each in restores if each.at <= moment and kind not in each.except_kinds)
    return max(earlier, key=lambda each: each.epoch, default=None)

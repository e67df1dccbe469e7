"""Which checkpoints can show that an export of 100 entries was cut short."""

from datetime import UTC, datetime

import pytest

from history.journal.chain import Head, TamperingError
from history.journal.checkpoints import Anchor, check_not_cut_short


def check(seen_by_day, exported_on):
    anchors = [Anchor("default", Head(seq, b""), day(number)) for number, seq in seen_by_day.items()]
    try:
        check_not_cut_short(anchors, 100, exported_on and day(exported_on))
    except TamperingError as error:
        return error.kind, error.seq
    return None


def day(number):
    return datetime(2026, 3, number, tzinfo=UTC)


@pytest.mark.parametrize("exported_on", [2, None])
def test_a_later_checkpoint_accuses_nothing(exported_on):
    assert check({1: 90, 3: 100, 4: 101, 5: 500}, exported_on) is None


def test_an_export_must_reach_what_an_earlier_checkpoint_saw():
    assert check({1: 90, 2: 101, 5: 500}, 3) == ("shortened", 101)


@pytest.mark.parametrize("exported_on", [1, None])
def test_an_export_is_no_older_than_a_checkpoint_that_saw_less_whatever_it_says(exported_on):
    assert check({2: 150, 3: 90}, exported_on) == ("shortened", 101)

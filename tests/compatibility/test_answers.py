"""Today's answers on the recordings are a release's, but for corrections that have a name."""

import pytest

from tests.compatibility.answers import answers_of, differences, read_answers
from tests.compatibility.corrections import (
    corrected,
    without_dating_a_late_timestamp_at_the_end_of_its_second,
)
from tests.compatibility.release import RELEASES
from tests.support.histories import RECORDINGS


@pytest.mark.parametrize(
    "file", sorted(RELEASES.glob("*/recordings/*")), ids=lambda file: f"{file.parts[-3]} {file.name}"
)
@pytest.mark.thorough("busy", "stories-0.10")
def test_only_named_corrections_change_an_answer(file, new_history, monkeypatch):
    without_dating_a_late_timestamp_at_the_end_of_its_second(monkeypatch)
    name = file.name.removesuffix(".json.xz")
    recorded = new_history().load(RECORDINGS / name / "watch.jsonl.xz")
    released, today = read_answers(file), answers_of(recorded.history)
    assert len(released) > 100
    unexplained = [each for each in differences(released, today) if not corrected(name, each)]
    assert [each[:3] for each in unexplained[:20]] == []

"""Today's answers on the recordings are a release's, but for corrections that have a name."""

import pytest

from tests.compatibility.answers import answers_of, differences, read_answers
from tests.compatibility.corrections import corrected
from tests.compatibility.release import RELEASES


@pytest.mark.parametrize(
    "file", sorted(RELEASES.glob("*/recordings/*")), ids=lambda file: f"{file.parts[-3]} {file.name}"
)
@pytest.mark.thorough("busy")
def test_only_named_corrections_change_an_answer(file, recording):
    name = file.name.removesuffix(".json.xz")
    released, today = read_answers(file), answers_of(recording(name).history)
    assert len(released) > 100
    unexplained = [each for each in differences(released, today) if not corrected(name, each)]
    assert [each[:3] for each in unexplained[:20]] == []

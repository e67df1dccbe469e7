"""Today's answers on the recordings are a release's, but for corrections that have a name."""

import pytest

from tests.compatibility.answers import answers_of, differences, read_answers
from tests.compatibility.corrections import corrected
from tests.compatibility.release import RELEASES


@pytest.mark.parametrize("name", sorted({each.name for each in RELEASES.glob("*/recordings/*")}))
@pytest.mark.thorough("busy")
def test_only_named_corrections_change_an_answer(name, recording):
    today = answers_of(recording(name.removesuffix(".json.xz")).history)
    for file in sorted(RELEASES.glob(f"*/recordings/{name}")):
        release, released = file.parts[-3], read_answers(file)
        assert len(released) > 100
        unexplained = [each for each in differences(released, today) if not corrected(release, each)]
        assert [each[:3] for each in unexplained[:20]] == [], release

"""From findings to the answer: which of them the few sentences tell, and in what order."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from history.contract.why import Waited
from history.why.findings import Finding
from history.why.words import led_by, sentences

# Beyond this many characters, the summary takes no further finding from the past.
_ENOUGH = 420


class Account(NamedTuple):
    """An explanation, but for what the store adds."""

    stage: str
    state: str
    status: str
    # What explains the status: those that still apply, or those that ended it.
    leading: list[Finding] = []
    # The others, the most telling first.
    earlier: list[Finding] = []
    waited: list[Waited] = []

    @property
    def findings(self) -> list[Finding]:
        return self.leading + self.earlier

    def summary(self, label: str) -> str:
        """`label` names the subject, where "it" could be taken for whatever was named last."""
        now = [each.headline for each in self.leading[:3] if each.headline]
        told: list[Finding] = []
        for finding in self.earlier:
            room = sum(map(len, (self.status, *now, *(each.headline for each in told)))) < _ENOUGH
            if finding.headline and (room or not told):
                told.append(finding)
        text = sentences(self.status, *now)
        for index, finding in enumerate(sorted(told, key=lambda each: each.began_at)):
            headline, last = finding.headline, text.rpartition(". ")[2]
            if (
                headline.startswith("It ")
                and "/" in last
                and not last.startswith("It ")
                and f"{label} " not in last
            ):
                headline = label + headline.removeprefix("It")
            if index == 0 and (now or self.stage != "ended"):
                headline = led_by("Earlier,", headline)
            elif index and finding.causes[0].interruption:
                headline = led_by("Later,", headline)
            text = sentences(text, headline)
        return text


def waited(spells: Iterable[tuple[str, str, float]]) -> list[Waited]:
    """Adds up (stage, cause, seconds)."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for stage, cause, seconds in spells:
        totals[stage, cause] += seconds
    rows = [Waited(*key, round(seconds, 3)) for key, seconds in totals.items() if seconds >= 0.001]
    return sorted(rows, key=lambda each: (-each.seconds, each.cause))

"""Why a Workload, a Pod or a job waited, was stopped or failed."""

from history.answers.why import Explanation
from history.questions.common import At, Query, Question


class WhyQuery(Query, kw_only=True, frozen=True):
    uid: str
    at: At = None


WORKLOAD_WHY = Question(
    "explainWorkload", "/workloads/{uid}/why", "Why a Workload waited or was stopped", WhyQuery, Explanation
)
POD_WHY = Question("explainPod", "/pods/{uid}/why", "Why a Pod waited or was stopped", WhyQuery, Explanation)
OWNER_WHY = Question("explainOwner", "/owners/{uid}/why", "Why a job has no Workload", WhyQuery, Explanation)


def why_question(kind: str) -> Question[WhyQuery, Explanation]:
    return {"Workload": WORKLOAD_WHY, "Pod": POD_WHY}.get(kind, OWNER_WHY)

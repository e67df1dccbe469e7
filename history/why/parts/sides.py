"""Says on which worker of a MultiKueue job something happened."""

from history.why.parts.diagnoses import Chapter


def in_cluster(chapter: Chapter, cluster: str) -> Chapter:
    """For one whose words say so already."""
    for each in chapter.diagnoses:
        each.cause.cluster = cluster
    return chapter


def on_worker(chapter: Chapter, cluster: str) -> Chapter:
    where = f"on worker {cluster}, "
    for each in chapter.diagnoses:
        each.clause = [where, each.clause]
        each.advice = [
            f"On worker {cluster}: {line}" if each.cause.remedies else line for line in each.advice
        ]
    chapter.clause, chapter.sequel = [where, chapter.clause] if chapter.clause else "", ""
    return in_cluster(chapter, cluster)

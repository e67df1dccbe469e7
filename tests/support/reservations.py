"""What each Workload of a watch file had reserved, added up from its lines without the product's help."""

import json
import lzma
from collections import Counter
from datetime import datetime


def reserved_seconds(path, resource):
    """By namespace and the name of the job. Only for resources that are counted in whole numbers."""
    totals, held, jobs = Counter(), {}, {}
    for line in map(json.loads, lzma.decompress(path.read_bytes()).splitlines()):
        at, workload = datetime.fromisoformat(line["observedAt"]), line["object"]
        metadata = workload["metadata"]
        if workload["kind"] != "Workload" or "name" not in metadata:
            continue
        uid = metadata["uid"]
        amount, since = held.get(uid, (0, at))
        totals[uid] += amount * (at - since).total_seconds()
        held[uid] = 0 if line["type"] == "DELETED" else _amount(workload, resource), at
        for owner in metadata.get("ownerReferences", ()):
            jobs[uid] = metadata["namespace"], owner["name"]
    by_job = Counter()
    for uid, (amount, since) in held.items():
        by_job[jobs.get(uid)] += totals[uid] + amount * (at - since).total_seconds()
    return +by_job


def _amount(workload, resource):
    status = workload.get("status", {})
    finished = any(each["type"] == "Finished" for each in status.get("conditions", ()))
    if finished or "admission" not in status or not workload["spec"]["active"]:
        return 0
    [assignment] = status["admission"]["podSetAssignments"]
    live = assignment["count"] - sum(each["count"] for each in status.get("reclaimablePods", ()))
    return int(assignment["resourceUsage"].get(resource, 0)) * live / assignment["count"]

"""A topology assignment, in either of its encodings."""

from collections.abc import Iterator

from history.kubernetes.specs import Spec, entries, section, text, texts

HOSTNAME = "kubernetes.io/hostname"


def domains_in(assignment: Spec) -> Iterator[tuple[list[str], int]]:
    """Each domain's value at each level, and its number of Pods.

    v1beta1 lists domains. v1beta2 packs them into slices, with what they share taken out.
    """
    found = [(texts(each, "values"), each.get("count")) for each in entries(assignment, "domains")]
    for piece in entries(assignment, "slices"):
        columns = [_values(level) for level in entries(piece, "valuesPerLevel")]
        counts = section(piece, "podCounts")
        individual = counts.get("individual")
        for index in range(max(map(len, columns), default=0)):
            count = (
                individual[index % len(individual)] if isinstance(individual, list) and individual else None
            )
            found.append(([each[index % len(each)] for each in columns], count or counts.get("universal")))
    return ((values, count) for values, count in found if isinstance(count, int))


def _values(level: Spec) -> list[str]:
    each = section(level, "individual")
    roots = [text(each, "prefix") + root + text(each, "suffix") for root in texts(each, "roots")]
    return roots or [text(level, "universal")]

"""Each way in which an answer of 0.1 on the recordings was wrong. CHANGELOG.md tells users of them."""

CORRECTIONS = []


def corrected(recording, difference):
    return any(explains(recording, difference) for explains in CORRECTIONS)

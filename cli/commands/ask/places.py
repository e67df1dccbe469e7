"""The table of `timeline node/NAME` and `timeline clusterqueue/NAME`."""

from cli.output.terminal import note, say, table
from cli.wiring.session import Session
from history.contract.objects.places import PlaceSummary, PlaceTimeline, withheld
from history.reports.places.losses import in_sentences
from history.reports.wording.amounts import format_lost

_KINDS = {
    **dict.fromkeys(("node", "nodes", "no"), "Node"),
    **dict.fromkeys(("clusterqueue", "clusterqueues", "cq"), "ClusterQueue"),
}


def place_named(text: str) -> tuple[str, str] | None:
    """The kind and the name, if the text is spelt as kubectl would take it."""
    prefix, _, name = text.partition("/")
    kind = _KINDS.get(prefix.lower().partition(".")[0].replace("-", ""))
    return (kind, name) if kind and name else None


def place_heading(session: Session, place: PlaceTimeline) -> None:
    subject = place.subject
    gone = f", deleted {session.time(subject.deleted_at)}" if subject.deleted_at else ""
    say(f"{subject.kind} {subject.name}{gone}", bold=True)
    if place.summary:
        for sentence in in_sentences(place.summary, subject.kind):
            say(sentence)
        _hit_table(place.summary)
    if text := withheld(place):
        note(text)
    say()


def _hit_table(summary: PlaceSummary) -> None:
    if not summary.hit:
        return
    say()
    table(
        ("HIT", "EVICTIONS", "LOST", "FAILED", "REASONS"),
        (
            (
                ("Pod " if each.victim.kind == "Pod" else "") + each.victim.label,
                each.eviction_count,
                format_lost(each.lost),
                format_lost(each.failed),
                ", ".join(each.reasons),
            )
            for each in summary.hit
        ),
    )
    if summary.hit_count > len(summary.hit):
        say(f"and {summary.hit_count - len(summary.hit):,} more, which lost less")

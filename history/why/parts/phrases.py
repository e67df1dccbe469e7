"""Sentences in the making. They get their capitals, full stops and pronouns only when they are written."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple, TypeAlias

from history.contract.decisions.why import SummaryPart
from history.contract.wire import Reference
from history.words import series


class Pronoun(Enum):
    """The subject. It is named again after a sentence about someone else."""

    IT = "it"


class Name(NamedTuple):
    """Keeps its spelling at the start of a sentence, and may stand for an object."""

    text: str
    reference: Reference | None = None


IT = Pronoun.IT

Phrase: TypeAlias = "str | Name | Reference | Pronoun | Sequence[Phrase]"


def parties(references: Sequence[Reference], total: int = 0, most: int = 3) -> Phrase:
    """Those that the caller may not see are only counted."""
    named = [each for each in references if each.resolution != "hidden"]
    total = max(total, len(references))
    if named or total < 2:
        return series(named or references, total, most)
    noun = "Pods" if references and references[0].kind == "Pod" else "workloads"
    return f"{total:,} {noun} in other namespaces"


def write(sentences: Iterable[Phrase], subject: Reference | None = None) -> list[SummaryPart]:
    parts: list[SummaryPart] = []
    about_another = False
    for pieces in filter(None, (list(_pieces(each)) for each in sentences)):
        if about_another and subject and IT in pieces:
            pieces[pieces.index(IT)] = subject
        words = [_words(each, first=index == 0) for index, each in enumerate(pieces)]
        for each in [SummaryPart(" " if parts else ""), *words, SummaryPart(".")]:
            if parts and not each.reference and not parts[-1].reference:
                parts[-1].text += each.text
            elif each.text:
                parts.append(each)
        others = [each for each in pieces if isinstance(each, Reference) and each is not subject]
        about_another = bool(others) and IT not in pieces and all(each is not subject for each in pieces)
    return parts


def as_text(*sentences: Phrase) -> str:
    return "".join(each.text for each in write(sentences))


def _pieces(phrase: Phrase) -> Iterator[str | Name | Reference | Pronoun]:
    if isinstance(phrase, str | Name | Reference | Pronoun):
        if phrase:
            yield phrase
    else:
        for each in phrase:
            yield from _pieces(each)


def _words(piece: str | Name | Reference | Pronoun, *, first: bool) -> SummaryPart:
    if isinstance(piece, Name):
        return SummaryPart(*piece)
    if isinstance(piece, Reference) and (piece.name or piece.owner):
        return SummaryPart(piece.label, piece)
    text = piece if isinstance(piece, str) else piece.label if isinstance(piece, Reference) else piece.value
    return SummaryPart(text[0].upper() + text[1:] if first else text)

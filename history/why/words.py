"""Amounts, lists and names as a sentence has them."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from history.contract.wire import Reference
from history.kubernetes.quantities import format_quantity, is_bytes
from history.times import format_duration

_LONGEST_QUOTE = 300


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else "GPUs" if is_gpu(resource) else resource


def amount(resource: str, value: float) -> str:
    number = format_quantity(resource, value)
    unit = "CPU" if resource == "cpu" else "GPU" if is_gpu(resource) else "Pod" if resource == "pods" else ""
    if unit:
        return f"{number} {unit}{'' if 0 < value <= 1 else 's'}"
    return f"{number} of {resource}" if is_bytes(resource) else f"{number} {resource}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def listed(items: Sequence[str], total: int = 0, most: int = 3, last: str = " and ") -> str:
    """As in "a, b and 4 more". `total` counts items that the caller has already left out."""
    shown = list(items[:most])
    if (rest := max(total, len(items)) - len(shown)) > 0:
        shown.append(f"{rest:,} more")
    return last.join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def labels(references: Iterable[Reference], total: int) -> str:
    return listed(list(dict.fromkeys(each.label for each in references)), total)


def between(start: datetime, end: datetime) -> str:
    return format_duration(max(0.0, (end - start).total_seconds()))


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def led_by(lead: str, sentence: str) -> str:
    """Puts words such as "Earlier," before a sentence."""
    common = sentence.startswith(
        ("It ", "Its ", "The ", "A ", "An ", "No ", "For ", "Someone ", "Something ", "Node ")
    )
    return f"{lead} {sentence[0].lower()}{sentence[1:]}" if common else f"{lead} {sentence}"


def quoted(who: str, message: str) -> str:
    """Someone else's words within a sentence of ours. Nothing, if they said nothing."""
    text = " ".join(message.split())
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + " ..."
    return f'{who} said: "{text}"' if text else ""

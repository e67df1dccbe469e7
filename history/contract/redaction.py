"""Takes other tenants' names and UIDs out of the cluster's own messages."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

_HIDDEN = "hidden"
_ADVICE = " [hidden: not yours to see; ask an administrator]"

# Kueue and the scheduler name the other party in these ways. It stays only if the caller is known to see it.
_VICTIM = re.compile(r"(?<=Preempted workload )\S+/\S+(?: \(UID: (?P<uid>[^\s)]+))?")
_PREEMPTOR = re.compile(r"(?<=Preempted by )(?P<namespace>[^\s/]+)/\S+")
_PARTY_UID = re.compile(r'(?P<lead>UID: "?|Preempted by pod(?:group)? )(?P<uid>[^\s,;)"]+)')
# Any other controller may use these. They go if they are known to be another tenant's.
_ANY_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Not a path of queues, a qualified name such as nvidia.com/gpu, or an image.
_ANY_NAME = re.compile(
    r'(?<![\w./-])(?<!mage ")(?P<namespace>[a-z0-9-]{1,63})/(?P<name>(?>[a-z0-9.-]*[a-z0-9]))(?![:@]\w|/)'
)


def uids_in(text: str) -> set[str]:
    return {*_ANY_UID.findall(text), *(each["uid"] for each in _PARTY_UID.finditer(text))}


def names_in(text: str) -> set[tuple[str, str]]:
    """Whatever could be namespace/name."""
    return set(_ANY_NAME.findall(text))


@dataclass
class Redactor:
    # Whether the reader may see objects of a kind in a namespace.
    sees: Callable[[str, str], bool]
    visible_uids: set[str] = field(default_factory=lambda: {"UNKNOWN"})
    foreign_uids: set[str] = field(default_factory=set)
    foreign_namespaces: set[str] = field(default_factory=set)

    def redact(self, text: str) -> str:
        cleaned = _VICTIM.sub(self._victim, text)
        cleaned = _PREEMPTOR.sub(self._preemptor, cleaned)
        cleaned = _PARTY_UID.sub(self._party_uid, cleaned)
        cleaned = _ANY_UID.sub(self._any_uid, cleaned)
        cleaned = _ANY_NAME.sub(self._any_name, cleaned)
        return cleaned + _ADVICE if cleaned != text and " " in text else cleaned

    def _victim(self, found: re.Match[str]) -> str:
        if found["uid"] is None:
            visible = self.sees("Workload", found[0].partition("/")[0])
            return found[0] if visible else _HIDDEN
        return found[0] if found["uid"] in self.visible_uids else f"{_HIDDEN} (UID: {_HIDDEN}"

    def _preemptor(self, found: re.Match[str]) -> str:
        return found[0] if self.sees("Pod", found["namespace"]) else _HIDDEN

    def _party_uid(self, found: re.Match[str]) -> str:
        return found[0] if found["uid"] in self.visible_uids else found["lead"] + _HIDDEN

    def _any_uid(self, found: re.Match[str]) -> str:
        return _HIDDEN if found[0] in self.foreign_uids else found[0]

    def _any_name(self, found: re.Match[str]) -> str:
        return _HIDDEN if found["namespace"] in self.foreign_namespaces else found[0]

"""An event as a message for a Slack incoming webhook. Users' text can neither mention nor link."""

import re
from typing import Any

from history.contract.record.feed import CloudEvent
from history.feed.sentences import sentence

_LONGEST_TEXT = 3000
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Where Slack, or a service that takes its format, would find a mention, an address or a domain by itself.
_ACTIVE = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=\w\.)(?=[^\W\d_]{2})|(?<=\])(?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


def slack_message(event: CloudEvent, base_url: str | None) -> dict[str, Any]:
    """`text` is for notifications. The channel shows the blocks."""
    shown = "".join(each if each.isprintable() else " " for each in sentence(event))
    text = _ACTIVE.sub(_ZERO_WIDTH_SPACE, shown).translate(_ENTITIES)[:_LONGEST_TEXT]
    blocks: list[Any] = [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}]
    if base_url:
        link = f"<{(base_url + event.data.link).translate(_ENTITIES)}|Its timeline>"
        blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": link, "verbatim": True}]})
    return {"text": text, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

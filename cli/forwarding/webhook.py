"""A POST for each event, signed as Standard Webhooks says."""

import asyncio
import base64
import hmac
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from cli.forwarding.sending import post
from history.contract.record.feed import CloudEvent, FeedQuery
from history.errors import UsageError
from history.feed.sentences import is_news_to_a_person
from history.feed.slack import slack_message

_SHORTEST_KEY = 24
# By host, the seconds between messages. Slack may drop those of a burst.
_PAUSES = {"hooks.slack.com": 1.0, "hooks.slack-gov.com": 1.0}


def signing_keys(secrets: str) -> list[bytes]:
    """Several, with spaces between them, while a receiver changes from one to the next."""
    try:
        keys = [base64.b64decode(each.removeprefix("whsec_") + "==") for each in secrets.split()]
    except ValueError:
        keys = []
    if not keys or min(map(len, keys)) < _SHORTEST_KEY:
        raise UsageError(
            f"--webhook-secret: give whsec_ and at least {_SHORTEST_KEY} bytes in base64, "
            "as from: echo whsec_$(openssl rand -base64 32)"
        )
    return keys


def signed(event_id: str, body: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    headers = {"webhook-id": event_id, "webhook-timestamp": timestamp}
    if keys:
        digests = (hmac.digest(key, f"{event_id}.{timestamp}.".encode() + body, "sha256") for key in keys)
        headers["webhook-signature"] = " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests)
    return headers


@dataclass
class Webhook:
    url: URL
    headers: Mapping[str, str]
    base_url: str | None
    keys: Sequence[bytes]
    for_slack: bool
    query: FeedQuery
    _sent_at: float = 0.0

    async def deliver(self, session: aiohttp.ClientSession, event: CloudEvent) -> bool:
        if not self.for_slack:
            linked = replace(event.data, link=(self.base_url or "") + event.data.link)
            body, media_type = (
                msgspec.json.encode(replace(event, data=linked)),
                "application/cloudevents+json",
            )
        elif is_news_to_a_person(event, self.query):
            body, media_type = msgspec.json.encode(slack_message(event, self.base_url)), "application/json"
        else:
            return False
        headers = {"Content-Type": media_type, **self.headers}
        await asyncio.sleep(self._sent_at + _PAUSES.get(self.url.host or "", 0) - time.monotonic())
        await post(session, self.url, body, lambda: headers | signed(event.id, body, self.keys))
        self._sent_at = time.monotonic()
        return True

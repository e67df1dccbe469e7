"""A stopped queue, which both evicts and holds back."""

from history.kubernetes.specs import stop_policy_of
from history.lifecycle.revisions import Revision
from history.why.parts.phrases import Name, Phrase
from history.why.parts.records import Inquiry

RESTART = "It can be admitted once the queue's stopPolicy is set to None."


def stopped_by(inquiry: Inquiry, queue: Revision | None) -> Phrase:
    """As in " by admin", if the record tells who."""
    is_stopped = queue and stop_policy_of(queue.spec) != "None"
    edit = inquiry.last_edit(queue, stop_policy_of) if queue and is_stopped else None
    return [" by ", Name(edit.actor)] if edit and edit.actor else ""

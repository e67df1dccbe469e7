import pytest

from history.contract.access import Access
from history.contract.reports.audit import AUDIT
from store.queries.catalog import History

_audits = {}


@pytest.fixture(autouse=True)
def _each_audit_of_the_stories_is_made_once(stories, monkeypatch):
    """It is the costliest answer, and most visits to its page ask for the same one."""
    ask = History.ask

    def remembering(history, question, query):
        if question is not AUDIT or history.database.url != stories.url or type(history.access) is not Access:
            return ask(history, question, query)
        if query not in _audits:
            _audits[query] = ask(history, question, query)
        return _audits[query]

    monkeypatch.setattr(History, "ask", remembering)

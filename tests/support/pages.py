"""Reads the web pages without a browser, and serves them for one."""

import re
from contextlib import contextmanager
from html import unescape
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

from anyio.from_thread import start_blocking_portal
from litestar.testing import TestClient

from api import server
from api.app import create_app
from api.service import Service

BROWSER = {"Accept": "text/html,*/*"}


class Html(HTMLParser):
    """`text` is what a reader sees, with runs of blanks as one. `links` are (address, text)."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.links, self._pieces, self._link = [], [], [], None
        self.feed(source)
        self._source, self.text = source, _tidy(self._pieces)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "a":
            self._link = dict(attributes)["href"], len(self._pieces)

    def handle_endtag(self, tag):
        if tag == "a":
            self.links.append((self._link[0], _tidy(self._pieces[self._link[1] :])))
        elif tag in ("td", "th", "dt", "dd", "title"):
            self._pieces.append(" ")

    def handle_data(self, data):
        self._pieces.append(data)

    def link(self, text):
        return next(address for address, words in self.links if words == text)

    def section(self, name):
        return Html(re.search(rf'<section [^>]*id="{name}".*?</section>', self._source, re.DOTALL)[0])

    def all(self, tag, class_=None):
        found = [attributes for name, attributes in self.elements if name == tag]
        return [each for each in found if class_ is None or class_ in each.get("class", "").split()]


def _tidy(pieces):
    return " ".join("".join(pieces).split())


def reader_of(history):
    return TestClient(create_app(Service(history.database)), base_url="http://127.0.0.1")


def read(client, address, status=200, headers=None):
    response = client.get(address, headers=BROWSER | (headers or {}))
    assert response.status_code == status, (address, response.text)
    assert response.headers["content-type"].startswith("text/html")
    return Html(response.text)


def crawl(client, *starts, headers=None, most_of_a_kind=None):
    """Yields (address, response) for every page that links lead to.

    Moments and windows are endless, so a link to a page that was seen is followed only if no link with
    its parameters has been followed to that kind of page.
    """
    waiting, paths, shapes = list(starts or ["/"]), {}, set()
    for address in waiting:
        parts = urlsplit(address)
        assert not parts.netloc, address
        parameters = parse_qs(parts.query)
        kind = re.sub(r"^((?:/api/v1)?/(?!reports)[a-z-]+s)/[^/]+", r"\1/*", parts.path)
        shape, seen = (kind, *sorted(parameters)), paths.setdefault(kind, set())
        # These tell two pages of one path apart.
        page = parts.path, *parameters.get("cursor", ()), *parameters.get("cluster", ())
        page += tuple(parameters.get("namespace", ())) if "local-queues" in kind else ()
        is_enough = len(seen) >= (1 if kind.startswith("/api/") else most_of_a_kind or len(waiting))
        if not parts.path or (shape in shapes and (page in seen or is_enough)):
            continue
        shapes.add(shape)
        seen.add(page)
        response = client.get(address, headers=BROWSER | (headers or {}))
        yield address, response
        if response.headers["content-type"].startswith("text/html"):
            waiting += map(unescape, re.findall(r' (?:href|src)="([^"]*)"', response.text))


@contextmanager
def served(history):
    """Yields the URL of a server in a thread."""
    service = Service(history.database)
    with server.listen("127.0.0.1:0") as listener, start_blocking_portal() as portal:
        running = portal.start_task_soon(server.serve, create_app(service), listener, service.stopping)
        try:
            yield server.url_of(listener)
        finally:
            portal.call(service.stopping.set)
            running.result()

"""Headless Chromium, which reaches no host but this one."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import tool

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 700}
# Within its margins.
A4 = {"width": 718, "height": 1000}


@contextmanager
def chromium():
    """While it is open, this thread cannot run an event loop, so it must not outlast its module."""
    with sync_playwright() as playwright:
        arguments = [*OFFLINE.split(), "--disable-component-update", NO_OTHER_HOST]
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=arguments)


def faults_of(page):
    """A list that gathers script errors, dialogs, requests to another host, and the console."""
    faults, visited = [], set()

    def note_request(request):
        if request.is_navigation_request():
            visited.add(request.url)
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    def note_message(message):
        is_an_error_page = "responded with a status" in message.text and message.location["url"] in visited
        if not is_an_error_page:
            faults.append(message.text)

    page.on("request", note_request)
    page.on("console", note_message)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    return faults


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")

"""Headless Chromium, which reaches no host but this one."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import tool

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        arguments = [*OFFLINE.split(), "--disable-component-update", NO_OTHER_HOST]
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=arguments)


@contextmanager
def visiting(browser, url, **options):
    """Fails on anything in the console, any dialog, and any request to another host."""
    faults = []

    def only_here(request):
        if not request.url.startswith(f"{url}/"):
            faults.append(request.url)

    with browser.new_context(base_url=url, **options) as context:
        context.on("request", only_here)
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page
    assert not faults


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")

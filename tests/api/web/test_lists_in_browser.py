"""The lists, the window's form and the time zone, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.access import guarded
from tests.support.browser import visiting


def change_zone(page, zone):
    page.get_by_text("Times in").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.insert_text(zone)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Times in {zone}")).to_be_visible()


def instants(page):
    return page.locator("tbody time").evaluate_all("all => all.map(each => each.dateTime)")


def is_cut_off(field):
    return field.evaluate("each => each.scrollWidth > each.clientWidth")


def test_another_time_zone_keeps_the_instants_and_the_page_of_the_list(browser, url):
    with visiting(browser, url, viewport={"width": 1280, "height": 800}) as page:
        page.goto("/pods?timezone=Europe/Berlin")
        since, until = page.get_by_label("From"), page.get_by_label("To (before this time)")
        since.fill("2026-12-25 11:54:10")
        until.fill("2026-12-25 11:55:20.5")
        until.press("Enter")
        page.get_by_role("link", name="Older").click()
        expect(page.get_by_role("link", name="Newest")).to_be_visible()
        second_page = instants(page)
        change_zone(page, "Asia/Tokyo")
        assert instants(page) == second_page != []
        expect(since).to_have_value("2026-12-25 19:54:10")
        expect(until).to_have_value("2026-12-25 19:55:20.500000")
        expect(page.get_by_role("search")).to_contain_text("up to 2026-12-25 19:55:20, which is not included")
        page.goto(page.url.replace("/pods", "/evictions").partition("&cursor")[0])
        assert not is_cut_off(since)
        assert not is_cut_off(until)
        page.get_by_text("Times in").press("Enter")
        page.get_by_label("Time zone").press("Escape")
        expect(page.get_by_label("Time zone")).to_be_hidden()


def test_a_time_typed_as_the_timeline_shows_it_includes_its_event(browser, url, stories):
    with visiting(browser, url, viewport={"width": 375, "height": 700}) as page:
        page.goto(f"/workloads/{stories.find('research/train').uid}")
        shown = page.locator("#timeline tr:has([data-state=preempted]) .moment-link")
        expect(shown).to_have_css("text-decoration-line", "underline")
        expect(page.get_by_label("As of")).to_be_in_viewport()
        page.get_by_label("As of").fill(shown.inner_text())
        page.keyboard.press("Enter")
        why = page.get_by_role("region", name="Why")
        expect(why).to_contain_text(re.compile(r"As of 2026-12-25 10:54:17 .*preempted by prod/hotfix", re.S))
        shown.click()
        expect(why).to_contain_text("As of 2026-12-25 10:54:17.303234")
        expect(page.locator("tr[aria-current]").first).to_contain_text("10:54:17")


@pytest.mark.thorough
def test_on_a_phone_the_filters_unfold_and_go_with_the_name(browser, url):
    with visiting(browser, url, viewport={"width": 375, "height": 700}) as page:
        page.goto("/")
        expect(page.locator("tbody tr").first).to_be_in_viewport()
        page.get_by_role("searchbox", name="What happened to my job?").fill("memory")
        page.get_by_text("Filters").press("Enter")
        page.get_by_role("combobox", name="State").select_option("failed")
        page.get_by_role("button", name="Apply").click()
        expect(page.get_by_role("region", name="Why")).to_contain_text("ran out of memory")
        assert page.url.endswith("/?name=memory&state=failed")


def test_a_token_with_no_rights_is_told_so(browser, stories, callers):
    with (
        guarded(stories.database, callers.kubeconfig) as client,
        visiting(browser, str(client.base_url).rstrip("/")) as page,
    ):
        page.goto("/sign-in")
        page.get_by_label("Token").fill(callers.new().token)
        page.keyboard.press("Enter")
        expect(page.locator(".empty")).to_contain_text("Your token may list Workloads in no namespace")
        for section, kinds in (("Pods", "Pods"), ("Evictions", "Workloads or Pods")):
            page.get_by_role("link", name=section).click()
            expect(page.locator(".empty")).to_contain_text(f"Your token may list {kinds} in no namespace")

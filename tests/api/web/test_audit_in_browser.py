"""The audit and a queue's page, as a reader goes through them in Chromium."""

import csv
import re

from playwright.sync_api import expect

from history.contract.objects.queues import CLUSTER_QUEUES
from tests.support.accounts import Teams
from tests.support.browser import overflow, visiting
from tests.support.builders import exact_stamp
from tests.support.pages import served

QUESTION = "Did each team get its quota?"


def test_each_team_has_an_answer_in_sight_on_a_phone_and_on_paper(browser, url, stories):
    with visiting(browser, url, viewport={"width": 375, "height": 700}) as page:
        page.goto("/audit")
        rows = page.get_by_role("region", name=QUESTION).locator("tbody tr")
        expect(rows.first).to_have_text(re.compile(r"^\s*starved\s+No\s+24s\s+GPU-hours"))
        starved = rows.first.get_by_role("cell").nth(2).bounding_box()
        assert (starved["x"] + starved["width"] < 375, overflow(page)) == (True, 0)

        page.set_viewport_size({"width": 718, "height": 1000})
        page.emulate_media(media="print")
        printed = rows.locator("td:first-child:visible").all_inner_texts()
        assert sorted(printed) == [each.name for each in stories.items(CLUSTER_QUEUES)]
        expect(rows.filter(has_text="stuck")).to_contain_text("CPU-hours")
        assert page.get_by_text("checked, drain, node-level, paused, stuck, trouble, wait.").count() == 2
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
        )


def test_the_keyboard_opens_a_cell_of_the_matrix_and_a_queue_in_the_same_window(browser, url):
    with visiting(browser, url, color_scheme="dark") as page:
        page.goto("/audit?since=2026-12-25T10:54:00Z&until=2026-12-25T10:55:30Z&resource=nvidia.com/gpu")
        busiest = page.locator(".shade-4 a").first
        assert busiest.evaluate(
            "a => getComputedStyle(a).color != getComputedStyle(a.parentNode).backgroundColor"
        )
        page.get_by_role("link", name="3 preemptions of many by many").press("Enter")
        expect(page.get_by_role("region", name="Evictions").locator("tbody tr")).to_have_count(3)
        page.go_back()

        page.get_by_label("ClusterQueue").fill("wait")
        page.keyboard.press("Enter")
        expect(
            page.get_by_text("There is no quota of nvidia.com/gpu here, so this shows cpu.")
        ).to_be_visible()
        page.get_by_role("region", name=QUESTION).get_by_role("link", name="wait").press("Enter")
        expect(page.locator("#chart h2")).to_have_text("2026-12-25 10:54:00 to 10:55:30")
        line = page.get_by_role("region", name="Line", exact=True)
        expect(line).to_contain_text(re.compile("wait/too-big.*can never fit", re.DOTALL))


def test_a_download_has_the_pages_window_and_figures_though_the_record_has_grown(browser, new_history):
    scene = Teams()
    scene.team("a", gpus=4)
    scene.hold("a", 2, 0)
    scene.node("early", 1800)
    lines = scene.ending(7200)
    history = new_history().load_lines([each for each in lines if each["observedAt"] <= exact_stamp(1800)])
    with served(history) as url, visiting(browser, url) as page:
        page.goto("/audit")
        row = page.get_by_role("region", name=QUESTION).locator("tbody tr")
        expect(row).to_contain_text(re.compile(r"GPU-hours\s+2.000\s+1.000"))
        history.load_lines(lines)
        with page.expect_download() as started:
            page.get_by_role("link", name="fairness as CSV").click()
        assert started.value.suggested_filename == "fairness_default_20260301T120000Z_20260301T123000Z.csv"
        [line] = csv.DictReader(started.value.path().read_text().splitlines())
        assert (line["unit"], round(float(line["usedResourceHours"]), 6)) == ("GPU-hours", 1)
        assert line["coverageComplete"] == "true"
        with page.expect_download() as started:
            page.get_by_role("link", name="audit as JSON").click()
        assert started.value.suggested_filename == "audit_default_20260301T120000Z_20260301T123000Z.json"
        page.reload()
        expect(row).to_contain_text(re.compile(r"GPU-hours\s+8.000\s+4.000"))

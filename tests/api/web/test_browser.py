"""The pages in headless Chromium. A browser and a tab are costly, so all of these tests share one."""

import csv
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from api.web.router import page_router
from history.contract.objects.queues import CLUSTER_QUEUES
from tests.support.access import guarded
from tests.support.accounts import Teams
from tests.support.browser import A4, DESKTOP, PHONE, chromium, faults_of, overflow
from tests.support.builders import Scene, exact_stamp
from tests.support.incidents import with_a_violation
from tests.support.pages import served

HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)<\\script>{{7*7}}"
QUESTION = "Did each team get its quota?"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser, stories):
    with served(stories) as url, browser.new_context(base_url=url) as context:
        page = context.new_page()
        yield page, faults_of(page)


@pytest.fixture
def page(tab):
    page, faults = tab
    page.set_viewport_size(DESKTOP)
    page.emulate_media(media="screen", color_scheme="light")
    page.context.clear_cookies()
    faults.clear()
    yield page
    assert not faults


def test_a_search_leads_to_the_deleted_preemptor_and_on_to_the_queue(page):
    search_and_follow(page, scripts=True)


@pytest.mark.thorough
def test_so_it_does_without_scripts(browser, stories):
    with served(stories) as url, browser.new_context(base_url=url, java_script_enabled=False) as context:
        search_and_follow(context.new_page(), scripts=False)


def search_and_follow(page, scripts):
    page.goto("/")
    page.get_by_role("searchbox").fill("train")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url("**name=train*")
    assert page.url.endswith("/?name=train") == scripts
    why = page.get_by_role("region", name="Why")
    expect(why).to_contain_text("was preempted by prod/hotfix, which had a higher priority")
    why.get_by_role("link", name="Its timeline and evidence").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("research/train")
    why.get_by_role("link", name="prod/hotfix").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("prod/hotfix")
    expect(page.locator(".title")).to_contain_text("Deleted from the cluster")
    expect(why.get_by_role("link", name="research/train").first).to_be_visible()
    page.get_by_role("link", name="shared", exact=True).first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("shared")
    expect(page.locator(".facts")).to_contain_text("1 holding quota")
    expect(page.locator(".lane .label a")).to_have_text(["research/train", "prod/hotfix"])
    expect(page.locator(".shape .used")).to_be_visible()


def test_the_keyboard_skips_the_header_and_follows_an_eviction_in_the_chart(page, stories):
    page.goto(f"/workloads/{stories.find('research/train').uid}")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.locator(".mark a:focus").count():
            break
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    expect(page.locator(":focus")).to_have_accessible_name(re.compile("Preempted by prod/hotfix"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("prod/hotfix")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_tenants_cookie_is_no_token_and_is_dead_on_every_server_after_signing_out(
    page, guarded_client, stories, callers
):
    token = callers.tenant("research").token
    page.set_viewport_size(PHONE)
    page.goto(f"{guarded_client.base_url}/evictions")
    sign_in(page, "expired")
    expect(page.get_by_role("alert")).to_contain_text("does not accept this token")
    assert overflow(page) == 0
    sign_in(page, token)
    expect(page.get_by_role("region", name="Evictions")).to_contain_text("in another namespace")
    assert overflow(page) == 0
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["expires"]) == (True, "Lax", -1)
    for offered, status in ((token, 200), (cookie["value"], 401)):
        with callers.plane.client_for(offered) as cluster:
            assert cluster.get("/api/v1/namespaces/research/pods").status_code == status
    with guarded(stories.database, callers.kubeconfig) as second:
        second.cookies.set(cookie["name"], cookie["value"])
        assert "research" in second.get("/api/v1/workloads").raise_for_status().text
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert not page.context.cookies()
        assert second.get("/api/v1/workloads").status_code == 401


def test_dragging_over_a_chart_zooms_in(page):
    page.goto("/cluster-queues/shared?timezone=Asia/Tokyo")
    page.locator(".plot").first.scroll_into_view_if_needed()
    box = page.locator(".plot > svg").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 40)
    page.mouse.up()
    expect(page.locator("#chart h2")).to_have_text("2026-12-25 19:54:03 to 19:55:18")


def every_page(**examples):
    """An address for each route. `examples` fill in the paths, by their first word."""
    paths = {route.path for route in page_router().routes if "static" not in route.path}
    for path in sorted(paths):
        folder = path.split("/")[1].replace("-", "_")
        yield re.sub("{.*}", quote(examples[folder], safe=""), path) if "{" in path else path


def test_no_page_is_wider_than_a_phone(page, stories):
    train = stories.find("research/train")
    addresses = every_page(
        workloads=train.uid,
        owners=train.owner.uid,
        pods=stories.find("inference").uid,
        cohorts="unfair",
        nodes="gpu-4",
        resource_flavors="default",
        local_queues="main",
        cluster_queues="late",
    )
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    for address in [*addresses, "/?name=train&at=2026-12-25T10:54:24.123456Z"]:
        assert page.goto(address + "?namespace=late" * ("local-queues" in address)).ok
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert overflow(page) == 0, address
    for address, status in ((f"/evictions?since={'x' * 200}", 400), (f"/workloads/{'x' * 200}", 404)):
        assert (page.goto(address).status, overflow(page)) == (status, 0)


def test_hostile_names_labels_and_messages_stay_text(page, new_history):
    scene = Scene()
    scene.cluster_queue(HOSTILE, flavor=HOSTILE, cohortName=HOSTILE, quota={HOSTILE: 1, "cpu": 4})
    scene.local_queue(HOSTILE, cluster_queue=HOSTILE)
    scene.thing("ResourceFlavor", HOSTILE, namespace="")
    victim, preemptor = (
        scene.workload(scene.job(name + HOSTILE), at, queue=HOSTILE, labels={HOSTILE: HOSTILE})
        for at, name in enumerate(["x" * 200, ""], 1)
    )
    victim.wait(2, HOSTILE).admit(3, HOSTILE, HOSTILE).preempt(5, preemptor).release(6)
    preemptor.admit(6, HOSTILE, HOSTILE)
    pod = scene.pod(HOSTILE, 3).refuse(4, HOSTILE).schedule(5, HOSTILE).run(6)
    scene.event(pod, 9, HOSTILE, HOSTILE, type_="Warning")
    history = new_history().load_lines(scene.lines())
    names = dict.fromkeys(("cohorts", "nodes", "resource_flavors", "local_queues", "cluster_queues"), HOSTILE)
    addresses = every_page(
        workloads=victim.uid, owners=history.find(victim.uid).owner.uid, pods=pod.uid, **names
    )
    named = [each for each in addresses if each not in ("/status", "/what-if")]
    page.set_viewport_size(PHONE)
    with served(history) as url:
        for address in [*named, f"/?name={quote(HOSTILE)}"]:
            page.goto(url + address)
            assert HOSTILE in page.locator("main").text_content(), address
            assert page.locator("main img, main script, [onerror]").count() == 0, address
            assert overflow(page) == 0, address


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


def test_another_time_zone_keeps_the_instants_and_the_page_of_the_list(page):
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


def test_a_time_typed_as_the_timeline_shows_it_includes_its_event(page, stories):
    page.set_viewport_size(PHONE)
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


def test_on_a_phone_the_filters_unfold_and_go_with_the_name(page):
    page.set_viewport_size(PHONE)
    page.goto("/")
    expect(page.locator("tbody tr").first).to_be_in_viewport()
    page.get_by_role("searchbox", name="What happened to my job?").fill("memory")
    page.get_by_text("Filters").press("Enter")
    page.get_by_role("combobox", name="State").select_option("failed")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("region", name="Why")).to_contain_text("ran out of memory")
    assert page.url.endswith("/?name=memory&state=failed")


def test_a_token_with_no_rights_is_told_so(page, guarded_client, callers):
    page.goto(f"{guarded_client.base_url}/sign-in")
    sign_in(page, callers.new().token)
    expect(page.locator(".empty")).to_contain_text("Your token may list Workloads in no namespace")
    page.get_by_role("link", name="Evictions").click()
    expect(page.locator(".empty")).to_contain_text("Your token may list Workloads or Pods in no namespace")


def test_each_team_has_an_answer_in_sight_on_a_dark_phone_and_on_white_paper(page, stories):
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    page.goto("/audit")
    rows = page.get_by_role("region", name=QUESTION).locator("tbody tr")
    expect(rows.first).to_have_text(re.compile(r"^\s*starved\s+No\s+24s\s+GPU-hours"))
    starved = rows.first.get_by_role("cell").nth(2).bounding_box()
    assert (starved["x"] + starved["width"] < 375, overflow(page)) == (True, 0)
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")

    page.set_viewport_size(A4)
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator(".filters")).to_be_hidden()
    assert overflow(page) == 0
    printed = rows.locator("td:first-child:visible").all_inner_texts()
    assert sorted(printed) == [each.name for each in stories.items(CLUSTER_QUEUES)]
    expect(rows.filter(has_text="stuck")).to_contain_text("CPU-hours")
    assert page.get_by_text("checked, drain, node-level, paused, stuck, trouble, wait.").count() == 2
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )


def test_the_keyboard_opens_a_cell_of_the_matrix_and_a_queue_in_the_same_window(page):
    page.emulate_media(color_scheme="dark")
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
    expect(page.get_by_text("There is no quota of nvidia.com/gpu here, so this shows cpu.")).to_be_visible()
    page.get_by_role("region", name=QUESTION).get_by_role("link", name="wait").press("Enter")
    expect(page.locator("#chart h2")).to_have_text("2026-12-25 10:54:00 to 10:55:30")
    line = page.get_by_role("region", name="Line", exact=True)
    expect(line).to_contain_text(re.compile("wait/too-big.*can never fit", re.DOTALL))


def test_a_download_has_the_pages_window_and_figures_though_the_record_has_grown(page, new_history):
    scene = Teams()
    scene.team("a", gpus=4)
    scene.hold("a", 2, 0)
    scene.node("early", 1800)
    lines = scene.ending(7200)
    history = new_history().load_lines([each for each in lines if each["observedAt"] <= exact_stamp(1800)])
    with served(history) as url:
        page.goto(f"{url}/audit")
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


def test_a_failed_check_has_another_colour_and_sign_than_a_passed_one(page, new_history):
    look = "each => [getComputedStyle(each).color, getComputedStyle(each, '::before').content]"
    with served(with_a_violation(new_history())) as url:
        page.goto(f"{url}/evictions")
        chips = [page.locator(f".verdict [data-state={each}]:visible").first for each in ("failed", "passed")]
        (red, cross), (green, tick) = (each.evaluate(look) for each in chips)
    assert (red != green, "✕" in cross, "✓" in tick) == (True, True, True)

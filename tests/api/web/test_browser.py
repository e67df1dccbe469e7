"""The pages in headless Chromium."""

import re

import pytest
from litestar import Litestar
from playwright.sync_api import expect

from api.web.router import page_router
from tests.support.access import guarded
from tests.support.browser import overflow, visiting
from tests.support.builders import Scene
from tests.support.pages import Html, crawl, reader_of, served

HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)<\\script>{{7*7}}"


@pytest.mark.parametrize("scripts", [True, False])
@pytest.mark.thorough("False")
def test_a_search_leads_to_the_deleted_preemptor_and_on_to_the_queue(browser, url, scripts):
    with visiting(browser, url, java_script_enabled=scripts) as page:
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


def test_the_keyboard_skips_the_header_and_follows_an_eviction_in_the_chart(browser, url, stories):
    with visiting(browser, url) as page:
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


def test_a_tenants_cookie_is_no_token_and_is_dead_on_every_server_after_signing_out(
    browser, stories, callers
):
    token = callers.tenant("research").token
    with (
        guarded(stories.database, callers.kubeconfig) as first,
        guarded(stories.database, callers.kubeconfig) as second,
        visiting(browser, str(first.base_url).rstrip("/")) as page,
    ):
        page.goto("/sign-in?next=/evictions")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("region", name="Evictions")).to_contain_text("in another namespace")
        [cookie] = page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"], cookie["expires"]) == (True, "Lax", -1)
        for offered, status in ((token, 200), (cookie["value"], 401)):
            with callers.plane.client_for(offered) as cluster:
                assert cluster.get("/api/v1/namespaces/research/pods").status_code == status
        second.cookies.set(cookie["name"], cookie["value"])
        assert "research" in second.get("/api/v1/workloads").raise_for_status().text

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert not page.context.cookies()
        assert second.get("/api/v1/workloads").status_code == 401


def test_dragging_over_a_chart_zooms_in(browser, url):
    with visiting(browser, url) as page:
        page.goto("/cluster-queues/shared?timezone=Asia/Tokyo")
        page.locator(".plot").first.scroll_into_view_if_needed()
        box = page.locator(".plot > svg").first.bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 40)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 40)
        page.mouse.up()
        expect(page.locator("#chart h2")).to_have_text("2026-12-25 19:54:03 to 19:55:18")


def test_no_page_is_wider_than_a_phone(browser, url, stories):
    train = stories.find("research/train")
    examples = {
        "/workloads/{uid:str}": train.uid,
        "/owners/{uid:str}": train.owner.uid,
        "/pods/{uid:str}": stories.find("inference").uid,
        "/cohorts/{name:str}": "unfair",
        "/nodes/{name:str}": "gpu-4",
        "/resource-flavors/{name:str}": "default",
        "/local-queues/{name:str}": "main?namespace=late",
        "/cluster-queues/{name:str}": "late",
        "/cluster-queues/{name:str}/timeline": "drain",
    }
    routes = [
        each.path
        for each in Litestar([page_router()], openapi_config=None).routes
        if "static" not in each.path
    ]
    paths = [re.sub("{.*}", examples[each], each) if "{" in each else each for each in routes]
    assert examples.keys() < set(routes)
    with visiting(browser, url, viewport={"width": 375, "height": 700}, color_scheme="dark") as page:
        for path in [*paths, "/?name=train&at=2026-12-25T10:54:24.123456Z"]:
            assert page.goto(path).ok
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert overflow(page) == 0, path


def test_the_audit_prints_black_on_white_and_whole_even_from_a_dark_screen(browser, url):
    # A4, within its margins.
    with visiting(browser, url, color_scheme="dark", viewport={"width": 718, "height": 1000}) as page:
        page.goto("/audit")
        expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")
        page.emulate_media(media="print")
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
        expect(page.locator(".filters")).to_be_hidden()
        assert overflow(page) == 0


def test_hostile_names_labels_and_messages_stay_text(browser, new_history):
    scene = Scene()
    scene.cluster_queue(HOSTILE, flavor=HOSTILE, cohortName=HOSTILE, quota={HOSTILE: 1, "cpu": 4})
    scene.local_queue(HOSTILE, cluster_queue=HOSTILE)
    victim, preemptor = (
        scene.workload(scene.job(name + HOSTILE), at, queue=HOSTILE, labels={HOSTILE: HOSTILE})
        for at, name in enumerate(["x" * 200, ""], 1)
    )
    victim.wait(2, HOSTILE).admit(3, HOSTILE, HOSTILE).preempt(5, preemptor).release(6)
    preemptor.admit(6, HOSTILE, HOSTILE)
    pod = scene.pod(HOSTILE, 3).refuse(4, HOSTILE).schedule(5, HOSTILE).run(6)
    scene.event(pod, 9, HOSTILE, HOSTILE, type_="Warning")
    history = new_history().load_lines(scene.lines())
    with reader_of(history) as client:
        found = crawl(client, "/", f"/?name={HOSTILE}", most_of_a_kind=2)
        pages = {
            each.partition("?")[0]: each for each, response in found if HOSTILE in Html(response.text).text
        }
    pages = [address for path, address in pages.items() if not path.startswith("/api/")]
    assert len(pages) >= 10
    with served(history) as url, visiting(browser, url, viewport={"width": 375, "height": 700}) as page:
        for address in pages:
            page.goto(address)
            assert HOSTILE in page.locator("main").text_content(), address
            assert page.locator("main img, main script, [onerror]").count() == 0, address
            assert overflow(page) == 0, address

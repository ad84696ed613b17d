"""The dashboard in a real browser, on the real servers."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from armwise.schema.events import now_ms
from tests.consumer.pipeline import conversion
from tests.web.browsing import press, sign_in, tile, watched_page
from tests.web.serving import ODD_NAMES, click, impression

HOUR = 3_600_000


@pytest.fixture
def page(browser, server):
    with watched_page(browser, server) as page:
        yield page


def arm_names(page):
    return page.locator(".arms tbody bdi")


def test_it_explains_itself_when_empty_and_then_follows_a_replay(page, commands):
    page.goto("/")
    expect(page.get_by_text("No campaigns yet")).to_be_visible()
    commands("replay", "--campaign", "ads", "--rounds", 500, "--seed", 1, check=True)
    page.get_by_role("link", name="ads").click()
    expect(tile(page, "Impressions")).to_contain_text("500")
    page.evaluate("window.neverReloaded = true")

    commands("replay", "--campaign", "ads", "--rounds", 3000, "--delay", 20, "--seed", 1, "--reset", check=True)
    expect(tile(page, "Impressions")).to_contain_text("3,000")
    expect(tile(page, "Median delay")).to_contain_text(re.compile(r"^(19|20)(\.\d)? s"))
    expect(page.locator("polygon.layer")).to_have_count(10)
    expect(page.locator("circle.ring")).to_have_count(10)
    assert page.evaluate("window.neverReloaded")


def test_each_control_changes_the_campaign_and_is_in_its_history(page, server):
    sign_in(page)
    page.get_by_role("link", name="New campaign").click()
    page.get_by_label("Name", exact=True).fill("suv")
    page.get_by_label("Arms").fill("A\nBuy now, pay later\n")
    page.get_by_label("Holdout").fill("lots")
    press(page, "Create campaign")
    expect(page.get_by_role("alert")).to_contain_text("holdout")
    expect(page.get_by_label("Arms")).to_have_value("A\nBuy now, pay later\n")
    page.get_by_label("Holdout").fill("10%")
    press(page, "Create campaign")
    expect(page.locator(".toast")).to_have_text("Created campaign suv.")

    page.get_by_text("Add arms").click()
    page.get_by_label("New arms").fill("C")
    with page.expect_response(lambda response: response.request.resource_type == "fetch"):
        pass  # a refresh must leave what was typed
    for button, setting, value in [
        ("Add", "arms", ["A", "Buy now, pay later", "C"]),
        ("Pause A", "paused", ["A"]),
        ("Resume A", "paused", []),
        ("Pin C", "pin", "C"),
        ("Unpin C", "pin", None),
        ("Stop campaign", "stopped", True),
        ("Start campaign", "stopped", False),
    ]:
        press(page, button)
        assert server.campaign("suv")["settings"][setting] == value
    page.get_by_role("link", name="History").click()
    expect(page.locator(".changes tbody tr")).to_have_count(8)
    expect(page.locator(".changes tbody tr").first).to_contain_text("opsstarted")

    server.report(impression("suv", 1))
    page.goto("/settings?name=suv")
    page.get_by_role("link", name="Reset…").click()
    assert server.status()["campaigns"]["suv"]["impressions"] == 1
    press(page, "Reset campaign")
    expect(tile(page, "Impressions")).to_contain_text("0")
    page.goto("/delete?name=suv")
    press(page, "Delete campaign")
    assert "suv" not in server.status()["campaigns"]
    press(page, "Sign out")
    expect(page.get_by_role("link", name="New campaign")).to_have_count(0)


def test_a_wrong_token_or_an_ended_session_changes_nothing_and_loses_no_input(page, server):
    server.steer("create", "guarded", settings={"arms": ["A"]})
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not the admin token")
    expect(page.get_by_label("Your name")).to_have_value("ops")
    page.goto("/campaign?name=guarded")
    expect(page.get_by_role("button")).to_have_count(0)

    sign_in(page)
    page.goto("/settings?name=guarded")
    page.get_by_label("Keep").fill("2d")
    page.context.clear_cookies()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("not signed in")
    expect(page.get_by_label("Keep")).to_have_value("2d")
    assert server.campaign("guarded")["revision"] == 1


def test_a_stale_form_overwrites_nothing_and_keeps_its_input(page, server):
    server.steer("create", "shared")
    sign_in(page)
    page.goto("/settings?name=shared")
    page.get_by_label("Click window").fill("3h")
    server.steer("set", "shared", settings={"window": "2h", "holdout": 0.2})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone else changed")
    expect(page.get_by_text("changed this from 1h to 2h")).to_be_visible()
    expect(page.get_by_label("Click window")).to_have_value("3h")
    assert server.campaign("shared")["settings"]["window"] == "2h"
    press(page, "Save")
    assert {"window": "3h", "holdout": 0.2}.items() <= server.campaign("shared")["settings"].items()


def test_a_form_that_is_sent_twice_acts_once(page, server):
    server.steer("create", "twice", settings={"arms": ["A", "B"]})
    sign_in(page)
    page.goto("/reset?name=twice")
    twice = """async (form) => {
        const send = () => fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))});
        return (await Promise.all([send(), send()])).map((answer) => answer.status).sort();
    }"""
    assert page.locator("#content form").evaluate(twice) == [200, 409]
    page.goto("/campaign?name=twice")
    with page.expect_navigation():
        page.get_by_role("button", name="Pin A").dblclick()
    assert [entry["change"] for entry in server.campaign("twice")["history"][1:]] == ["reset", "pinned A"]


def test_any_name_stays_text_on_every_page_of_a_phone(page, server):
    names = [*ODD_NAMES, "=1+1", "שלום 5", "\u202eevil", " ", "`code`"]
    sign_in(page)
    page.set_viewport_size({"width": 360, "height": 700})
    hostile = "".join(names)
    server.steer("create", hostile, settings={"arms": names, "features": [hostile]}, by=hostile).raise_for_status()
    shown = [impression(hostile, n, name, context={hostile: hostile}) for n, name in enumerate(names)]
    server.report(*shown, click(hostile, 1), impression(" ", 1))
    for path in ("", "history", "report", "settings", "delete", "new", "campaign"):
        assert page.goto(f"/{path}?{urlencode({'name': hostile})}").ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("script").count() == 1 and "\u202e" not in page.inner_text("body")
    assert {"<script>alert(1)</script>", "\\u202eevil", "' '"} < set(arm_names(page).all_inner_texts())
    press(page, "Pause two lines")
    assert server.campaign(hostile)["settings"]["paused"] == ["two\nlines"]
    page.goto("/")
    page.get_by_role("link", name="' '", exact=True).click()
    expect(tile(page, "Impressions")).to_contain_text("1")


def test_long_lists_are_told_apart_searched_sorted_and_paged_in_place(page, server):
    arms = [f"creative/2027-summer-sale/banner-300x250/variant-{n:03}" for n in range(500)]
    server.report(*(impression("wide", n, arm) for n, arm in enumerate(arms)))
    assert page.goto("/campaign?name=wide&page=0").ok
    labels = page.locator(".rows .name").all_inner_texts()
    assert len(set(labels)) == 12 and all(re.fullmatch(r"\W?…-?(variant-)?\d+\W?", label) for label in labels)
    page.get_by_role("link", name="Arm", exact=True).click()
    expect(arm_names(page).first).to_have_text(arms[0])
    expect(page.get_by_role("link", name="Chance best")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Next").focus()
    scrolled = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(arm_names(page).first).to_have_text(arms[25])
    expect(page.get_by_role("link", name="Next")).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0
    page.get_by_role("searchbox").fill("VARIANT-377")
    expect(arm_names(page)).to_have_text([arms[377]])
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_focus_stays_on_its_row_when_the_list_would_reorder(page, server):
    server.report(impression("shop-a", 1), impression("shop-b", 1))
    page.goto("/?q=shop")
    page.get_by_role("link", name="shop-a").focus()
    server.report(*(impression("shop-b", n) for n in range(2, 78)))
    expect(page.locator(".campaigns")).to_contain_text("77")
    expect(page.get_by_role("link", name="shop-a")).to_be_focused()


def test_the_first_line_the_segments_and_the_marks_tell_the_story(page, server):
    server.steer("create", "money", settings={"goal": "revenue", "features": ["device"], "holdout": 0.5})
    now, events = now_ms(), []
    for n in range(4000):
        arm, device, fields = (
            "AB"[n % 2],
            ["tv", "phone"][n // 2 % 2],
            {"holdout": n // 4 % 2 == 0, "ts": now - n * 100},
        )
        events.append(impression("money", n, arm, context={"device": device}, position=n // 8 % 2 + 1, **fields))
        if n // 16 % {("A", "tv"): 2, ("B", "phone"): 5}.get((arm, device), 25) == 0:
            events += [click("money", n), conversion(str(n), "money", value=10)]
    server.report(*events)
    server.steer("set", "money", settings={"holdout": 0})
    server.report(impression("money", "last"))
    page.goto("/campaign?name=money")
    expect(page.locator(".verdict")).to_contain_text(re.compile("^A is winning: .* revenue .* Nothing needs attention"))
    expect(page.locator(".segments tbody tr")).to_have_text([re.compile("^tvA|^phoneB|not recorded")] * 3)
    expect(tile(page, "Revenue")).to_contain_text(f"{10 * (len(events) - 4000) // 2:,}.00")
    expect(tile(page, "Past lift")).to_contain_text("the holdout ended")
    expect(page.locator("#apart")).to_contain_text("Holdout, included above2,000")
    expect(page.get_by_text("Slot 2")).to_be_visible()
    assert "holdout: 0.5 -> 0" in page.locator(".mark title").last.text_content()

    page.get_by_role("link", name="Report").click()
    page.get_by_label("Time zone").fill("Mars")
    press(page, "Download CSV")
    expect(page.get_by_role("alert")).to_contain_text("no zone 'Mars'")
    page.get_by_label("Time zone").fill("+02:00")
    press(page, "Show")
    expect(tile(page, "Impressions")).to_have_text("4,001")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    header, *rows = download.value.path().read_text("utf-8-sig").splitlines()
    assert header.startswith("day,arm,impressions") and sum(int(row.split(",")[2]) for row in rows) == 4001


def test_wrong_ids_imports_and_a_burst_are_shown_for_what_they_are(page, server, commands, tmp_path):
    (tmp_path / "old.csv").write_text("arm,impressions,clicks\nA,900000,9000\n")
    commands("campaign", "import", "burst", tmp_path / "old.csv", check=True)
    server.report(
        *(impression("burst", n, "AB"[n % 2]) for n in range(100)), *(click("burst", f"x{n}") for n in range(30))
    )
    page.goto("/?q=burst")
    expect(page.locator(".campaigns tbody tr")).to_contain_text("burstneeds attentionclicks21000")
    page.get_by_role("link", name="burst").click()
    expect(page.locator(".notice:visible")).to_contain_text("30 wait for an impression")
    expect(tile(page, "Impressions")).to_contain_text(re.compile("^100last"))
    expect(page.locator("#apart")).to_contain_text("Imported history900,0009,000")
    assert page.locator("polygon.layer").first.bounding_box()["width"] > 300


def test_figures_look_stale_while_the_server_is_away(page, server):
    server.report(impression("fresh", 1))
    page.goto("/campaign?name=fresh")
    page.context.set_offline(True)
    expect(page.locator("#stale")).to_contain_text("No answer from the server")
    expect(page.locator("#content")).to_have_class("stale")
    expect(tile(page, "Impressions")).to_contain_text("UTC")
    page.context.set_offline(False)
    expect(page.locator("#pulse")).to_have_text("Live")
    expect(page.locator("#stale")).to_be_hidden()

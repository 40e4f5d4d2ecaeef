"""The page in real Chromium. Screenshots go to the folder that JAXPOSE_SCREENSHOTS names, if any."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from jaxpose import InputError
from jaxpose.geometry import rotations


@pytest.fixture(scope="module")
def playwright(peer):
    return peer("playwright.sync_api")


@pytest.fixture(scope="module")
def browser(playwright, missing_peer):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing_peer("Chromium is not installed")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


class Page:
    def __init__(self, tab, expect):
        self.tab, self.expect, self.requests, self.faults = tab, expect, [], []
        tab.on("request", lambda request: self.requests.append(request.url))
        tab.on("pageerror", lambda error: self.faults.append(error))

    def reads(self, **texts):
        for name, text in texts.items():
            element = self.tab.locator("#" + name.replace("_", "-"))
            self.expect(element).to_have_text(text)
            self.expect(element).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def drag(self, start, end):
        """Between two points of the 192 x 128 picture, while all of it shows."""
        stage = self.tab.locator("#stage").bounding_box()
        scale = min((stage["width"] - 28) / 192, (stage["height"] - 28) / 128)
        middle = np.array([stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2])
        for point, button in ((start, self.tab.mouse.down), (end, self.tab.mouse.up)):
            self.tab.mouse.move(*(middle + scale * (np.array(point) - (96, 64))).tolist())
            button()
        return scale

    def shoot(self, name):
        if folder := os.environ.get("JAXPOSE_SCREENSHOTS"):
            self.tab.screenshot(path=Path(folder, f"{name}.png"))


@pytest.fixture
def page(browser, playwright):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(60_000)
        page = Page(context.new_page(), playwright.expect)
        yield page
    assert not page.faults


def test_the_keys_accept_take_the_rival_turn_skip_and_undo(desk, page):
    hostile = "e <img src=x onerror=alert(1)>.jpg"
    desk.add("a.jpg", "b.jpg", "c.jpg", "d.jpg", hostile)
    page.tab.goto(address := desk.serve())
    page.reads(name="a.jpg", azimuth="40°", origin="suggested", progress="0 labelled · 5 left")
    page.shoot("first")
    page.press("Enter")
    page.reads(name="b.jpg", azimuth="40°")
    page.press("r")
    page.reads(azimuth="220°", origin="rival", facing="back right")
    page.press("Enter")
    page.reads(name="c.jpg", azimuth="40°")
    page.press("ArrowLeft", "ArrowLeft", "Shift+ArrowRight", "ArrowDown", "ArrowDown", "q")
    page.reads(azimuth="49°", elevation="20°", roll="2°", origin="yours")
    page.shoot("tilted")
    page.press("Enter")
    page.reads(name="d.jpg", azimuth="40°")
    page.press("u")
    page.reads(name="c.jpg", azimuth="49°", elevation="20°")
    assert desk.rows("azimuth") == [("40",), ("220",), ("",)]
    page.tab.get_by_role("button", name="Accept").click()
    page.reads(name="d.jpg", azimuth="40°")
    page.press("t", "s")
    page.reads(name=hostile, azimuth="40°", accepted_error="0°", corrected_count="(2)")
    page.reads(coverage="Labels cover 3 of 12 directions", progress="3 labelled · 1 skipped · 1 left")

    page.tab.reload()
    page.reads(name=hostile, azimuth="40°")
    page.press("t", "Enter")
    page.reads(message_title="All done", message_command=re.compile(r"^jaxpose fit .*labels\.csv --out"))
    page.shoot("done")
    assert desk.rows("azimuth", "elevation", "roll", "label_status") == [
        ("40", "", "", "accepted"),
        ("220", "", "", "corrected"),
        ("49", "20", "2", "corrected"),
        ("", "", "", "skipped"),
        ("40", "", "", "accepted"),
    ]
    page.tab.get_by_role("button", name="skipped ones").click()
    page.reads(name="d.jpg")
    assert all(url.startswith(address) and not url.endswith("/x") for url in page.requests)


def test_the_pointer_turns_the_arrow_and_corrects_and_draws_boxes(desk, page):
    desk.add("a.jpg", "empty.jpg")
    page.tab.goto(desk.serve(category="car"))
    page.reads(name="a.jpg", azimuth="50°")
    page.shoot("box")
    page.press("z")
    page.drag((10, 20), (30, 10))
    # The new box gets a new suggestion.
    page.reads(azimuth="70°")
    scale = page.drag((70, 60), (50, 60))
    page.reads(azimuth=f"{round(70 + 20 * scale * 0.4)}°")
    dial = page.tab.locator("#dial")
    dial.click(position={"x": dial.bounding_box()["width"] - 5, "y": dial.bounding_box()["height"] / 2})
    page.reads(facing="faces right")
    page.press("Enter")
    page.reads(azimuth="140°")
    page.press("n")
    page.drag((60, 120), (5, 105))
    page.reads(azimuth="45°")
    page.press("Enter")
    page.reads(azimuth="140°")
    page.press("s")
    page.reads(name="empty.jpg", hint=re.compile("No “car” was found"))
    page.shoot("unfound")
    page.press("b")
    page.drag((20, 30), (300, 110))
    page.reads(azimuth="60°")
    page.press("Enter")
    page.reads(message_title="All done")
    assert desk.rows("x1", "y1", "x2", "y2", "label_status") == [
        ("30", "10", "90", "100", "corrected"),
        ("100", "20", "180", "100", "skipped"),
        ("5", "105", "60", "120", "accepted"),
        ("20", "30", "192", "110", "accepted"),
    ]


def test_everything_fits_a_small_laptop_and_the_axes_follow_the_library(desk, page):
    desk.add(f"{'long name ' * 20}.jpg")
    page.tab.goto(desk.serve())
    page.reads(azimuth="40°")
    page.press("t")
    for width, height in ((1280, 720), (1024, 640)):
        page.tab.set_viewport_size({"width": width, "height": height})
        overflows = (
            "parts => parts.filter(p => p.scrollWidth > p.clientWidth || p.scrollHeight > p.clientHeight).length"
        )
        page.shoot(f"{width}")
        assert page.tab.locator("html, aside, footer").evaluate_all(overflows) == 0
        assert page.tab.locator("#stage").bounding_box()["height"] > 0.8 * height
    axes = page.tab.evaluate(
        """import("./marks.js").then(({rotate}) =>
            [[1, 0, 0], [0, 1, 0], [0, 0, 1]].map((axis) => rotate({azimuth: 130, elevation: 25, roll: -40}, axis)))"""
    )
    np.testing.assert_allclose(np.transpose(axes), rotations.from_angles(130, 25, -40), atol=1e-6)


def test_the_page_says_what_went_wrong_and_recovers(desk, page, stub):
    (desk.photos / "damaged.jpg").write_text("no picture")
    with desk.serving() as address:
        page.tab.goto(address)
        page.reads(message_title="No picture could be read", message_text=re.compile("damaged.jpg"))
        page.shoot("unreadable")
    page.reads(message_title="jaxpose label has stopped")
    page.shoot("stopped")

    desk.add("a.jpg")
    port = urlsplit(address).port
    with desk.serving(port=port):
        page.reads(name="a.jpg", azimuth="40°")
        desk.out.write_text("image,azimuth\n")
        page.press("Enter")
        page.reads(alert=re.compile("Not saved. Another program"), name="a.jpg")
        page.shoot("refused")

    def fail(*_):
        raise InputError("The detector's weights could not be fetched.")

    stub.advise = fail
    with desk.serving(port=port, suggester=stub):
        page.reads(message_title="The model has stopped", message_text=re.compile("could not be fetched"))

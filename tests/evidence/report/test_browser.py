"""The page in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.packets import forge

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;{{ 7 * 7 }}" + "w" * 150
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens page.html. It may ask for nothing more, and cause no message."""
    address, events = Path("page.html").resolve().as_uri(), []

    def at(width):
        page = browser.new_page(viewport={"width": width, "height": 700}, offline=True)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(address)
        return page

    yield at
    assert set(events) == {address}


def overflow(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


@pytest.mark.usefixtures("_short_benchmarks")
def test_the_page_reads_wide_and_narrow(certify, report, visit, dense, mine):
    failing = dense("wrong.toml", kernel=f'"{mine("Y[17, 1] += 1e-9")}"')
    certify(dense(), failing, "scan-odd-bf16", "softmax-3x257", "--timing", status=1)
    report(status=1)
    for width in (1280, 320):
        page = visit(width)
        expect(page.locator("h1")).to_have_text("FAIL: 1 of 4 certificates")
        expect(page.locator(".verdicts a").first).to_have_text("wrong.toml")
        expect(page.locator(".verdicts a").first).to_be_in_viewport()
        expect(page.locator(".where")).to_be_visible()
        passing = page.locator(".certificate", has_text="softmax-3x257").locator(".reason")
        expect(passing).to_be_hidden()
        page.get_by_role("link", name="softmax-3x257").click()
        expect(passing).to_be_in_viewport()
        assert overflow(page) <= 0
        widths = [plot.bounding_box()["width"] for plot in page.locator("svg.plot").all()]
        assert len(widths) > 12 and min(widths) > 240


def test_users_text_stays_text(certify, report, visit, dense):
    closing = "</li></dd></title></style><script>alert(1)</script>"
    certify(dense(f"{MARKUP}.toml"))
    forge("packet", "certificate", lambda table: table.update(reason=closing, notes=["a\u202eb"]))
    Path("packet").rename(MARKUP)
    report(MARKUP)
    page = visit(320)
    assert page.locator("img, script").count() == 0 and page.title().endswith(MARKUP)
    assert page.locator(".verdicts a").inner_text() == f"{MARKUP}.toml"
    assert page.locator(".reason").inner_text() == closing
    assert "\u202e" not in page.content() and overflow(page) <= 0


def test_a_pass_is_green_only_after_a_replay(certify, report, visit, dense):
    def colour(*options):
        report("packet", *options)
        return visit(800).locator("h1").evaluate("title => getComputedStyle(title).color")

    certify(dense())
    assert colour() != colour("--replay") == "rgb(19, 117, 61)"

"""The page in Chromium."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.packets import forge, manifest_of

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
        page.on("pageerror", lambda error: events.append(error.message))
        page.goto(address)
        return page

    yield at
    assert set(events) == {address}


def overflow(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


@pytest.mark.usefixtures("_short_benchmarks")
@pytest.mark.long
def test_the_page_reads_wide_and_narrow(certify, report, visit, dense, mine):
    failing = dense("wrong.toml", kernel=f'"{mine("Y[17, 1] += 1e-9")}"')
    certify(dense(), failing, "scan-odd-bf16", "softmax-3x257", "--timing", status=1)
    report(status=1)
    for width in (1280, 320):
        page = visit(width)
        expect(page.locator("h1")).to_have_text("FAIL: 1 of 4 certificates")
        expect(page.locator("h3").first).to_have_text("wrong.toml")
        expect(page.locator("h3").first).to_be_in_viewport()
        expect(page.locator(".where")).to_be_hidden()
        page.locator("h3").first.click()
        expect(page.locator(".where")).to_be_visible()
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
    assert page.locator("img, script").count() == 1 and page.title().endswith(MARKUP)
    assert page.locator("h3").inner_text() == f"{MARKUP}.toml"
    assert page.locator(".reason").inner_text() == closing
    assert "\u202e" not in page.content() and overflow(page) <= 0


def test_a_pass_is_green_only_after_a_replay(certify, report, visit, dense):
    def colour(*options):
        report("packet", *options)
        return visit(800).locator("h1").evaluate("title => getComputedStyle(title).color")

    certify(dense())
    assert colour() != colour("--replay") == "rgb(19, 117, 61)"


def names(page):
    return page.locator(".check:not([hidden]) h3").all_text_contents()


def test_a_gate_is_filtered_and_sorted_by_what_changed(gated, report, visit):
    report(gated(), status=1)
    page = visit(320)
    page.get_by_label("Show").select_option("red")
    assert names(page) == ["worse.toml", "gone.toml"]
    page.get_by_label("Show").select_option("")
    for order in (["worse", "same", "gone"], ["same", "worse", "gone"]):
        page.get_by_role("button", name="Over the baseline's").click()
        assert names(page) == [f"{name}.toml" for name in order]
    assert overflow(page) <= 0
    expect(page.locator(".changed", has_text="pass → fail")).to_be_visible()


@pytest.mark.long
def test_a_thousand_checks_from_the_keyboard(certify, report, visit, dense, mine):
    certify(dense(), dense("wrong.toml", kernel=f'"{mine("Y[17, 1] += 1e-9")}"'), status=1)
    files = (Path("packet", own["certificate"]) for own in manifest_of("packet")["entries"])
    right, wrong = (json.loads(file.read_text()) for file in files)
    Path("many").mkdir()
    for n in range(1000):
        table = wrong if n % 100 == 7 else right
        table["outputs"][0]["relative"] = [0.0, (n * 7 % 1000 + 1) * 1e-20]
        named = table | {"test": f"test_a.py::test[{n}]", "notes": [MARKUP]}
        Path(f"many/{n}.json").write_text(json.dumps(named))
    assert len(report("many", status=1)) < 8_000_000
    page = visit(1280)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def numbers():
        return [int(name[16:-1]) for name in names(page)]

    assert sorted(numbers()[:10]) == list(range(7, 1000, 100))
    press("Tab", "Tab")
    page.keyboard.type("ROW 17 [9")
    assert numbers() == [907]
    expect(page.locator("[role=status]")).to_have_text("1 of 1,000 shown")
    press("ControlOrMeta+a", "Delete", "Tab", "ArrowDown")
    assert len(numbers()) == 10
    press("Home", "Tab", "Tab", "Enter")
    assert numbers() == list(range(1000))
    press("Tab", "Tab", "Tab", "Space")
    assert numbers() == sorted(range(1000), key=lambda n: -(n * 7 % 1000))
    first = page.locator(".check").first
    assert first.locator("[data-packed]").count() == 1
    press("Tab", "Enter")
    first.locator("svg[aria-label='Error along the rows']").wait_for()
    expect(first.locator(".about")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

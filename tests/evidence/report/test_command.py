import json
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

import verify as api
from tests.support.packets import contents, forge, manifest_of
from verify.resources import PACKAGE

STORED = PACKAGE.parent / "tests/stored/format-1"
OF_ANY = {"Error budget", "Error along the rows", "Errors in ulps", "Plan"}
OF_A_FILTER = OF_ANY | {"Tail against degree", "Numerical range", "Influence cone"}


def headline(page):
    return re.search("<h1>(.*)</h1>", page)[1]


def titles(page):
    return set(re.findall("<h4>(.*?)</h4>", page))


@pytest.mark.parametrize(
    ("name", "due"),
    [
        ("ring-10k-q4", OF_A_FILTER),
        ("scan-odd-bf16", OF_ANY | {"Error along the columns"}),
        ("softmax-3x257", OF_ANY | {"Error along the columns"}),
    ],
)
def test_each_operation_has_its_figures(certify, report, name, due):
    certify(name)
    page = report()
    assert titles(page) >= due and not re.search(r'"[^"]*\b(nan|inf)\b[^"]*"', page)
    assert headline(page) == "PASS as recorded: 1 certificate" and 'class="recorded"' in page


def test_a_series_shows_its_rectangle(certify, report, case):
    certify(case(coefficients=None, function='"exp"', t='"-1"'))
    page = report("packet", "--replay")
    assert titles(page) >= OF_A_FILTER and "range in [1.79, 3.21] ± 0.501i" in page
    assert headline(page) == "PASS: 1 certificate" and 'class="confirmed"' in page


def test_a_certificate_alone_shows_where_it_fails(verify, report, dense, mine):
    ran = verify("case", dense(), "--kernel", mine("Y[17, 1] += 1e-9"), "--json")
    Path("one.json").write_text(ran.out, encoding="utf-8-sig")
    page = report("one.json", status=1)
    assert headline(page) == "FAIL: 1 of 1 certificate"
    assert "<tr><td>17</td><td>1</td>" in page
    assert re.findall(r'class="bar bad"[^>]*><title>(row \d+)', page) == ["row 17"]


def test_a_folder_of_a_plain_run_shows_each_axis_of_a_tensor(report):
    torch = pytest.importorskip("torch")
    x = torch.linspace(1, 2, 2 * 8 * 80 * 4).view(2, 1, 8, 80, 4)
    y = x.sqrt()
    y[:, :, 5, 75:] *= 1.01
    found = api.check(api.Reference(torch.sqrt, (x,)), y, audit=False)
    Path("kept").mkdir()
    Path("kept/._a.json").write_bytes(b"\0")
    Path("kept/a.json").write_text(replace(found, test="test_a.py::test_root").to_json())
    page = report("kept", status=1)
    assert "<h3>test_a.py::test_root</h3>" in page and "Error against both limits" in page
    plots = re.findall("<h4>Error along (.*?)</h4>(.*?)</figure>", page, re.DOTALL)
    assert {axis: re.findall("<title>positions? (.*?):", plot) for axis, plot in plots} == {
        "axis 0": ["0", "1"],
        "axis 2": ["5"],
        "axis 3": ["75 to 76", "77 to 79"],
        "axis 4": ["0", "1", "2", "3"],
    }


def test_a_gate_shows_what_changed(gated, report):
    page = report(gated(), status=1)
    assert headline(page) == "RED: 2 of 3 certificates"
    states = re.findall('data-states="(.*?)"', page)
    assert states == ["red,fail,not passing", "red,not passing", "green,pass"]
    assert "pass → <b>fail</b>" in page and "there is no such case" in page

    def whitewash(table):
        for part in (table, *table["cases"]):
            part.update(red=False, causes=[])

    for change in (whitewash, lambda table: table.update(red=False)):
        assert headline(report(gated(change), status=1)) == "DAMAGED: do not rely on this gate"

    def allow(table):
        for part in (table, *table["cases"], *(c for o in table["cases"] for c in o["causes"])):
            part["red"] = False

    page = report(gated(allow))
    assert headline(page) == "GREEN: 3 certificates" and "2 allowed, 1 green" in page


@pytest.mark.parametrize(
    "then", ["Y[3] = np.nan", "Y[:] = np.inf", "Y = Y[:5]", "Y *= 0", "Y *= 1e300", "X[0] = 9"]
)
def test_any_failure_is_drawn_and_is_no_damage(certify, report, dense, mine, then):
    certify(dense(), "--kernel", mine(then), status=1)
    assert headline(report("packet", "--replay", status=1)) == "FAIL: 1 of 1 certificate"


def test_an_undecided_case_is_no_pass(certify, report, case):
    certify(case(coefficients=str([1] * 700)), status=3)
    assert headline(report(status=3)) == "UNDECIDED: 1 of 1 certificate"


@pytest.mark.usefixtures("_short_benchmarks")
def test_timings_stand_beside_their_controls(certify, report, dense):
    certify(dense(), "--timing")
    page = report()
    assert 'class="strip ours"' in page and 'class="strip control"' in page


@pytest.mark.parametrize("packet", sorted(path.name for path in STORED.glob("*packet")))
@pytest.mark.long
def test_stored_packets_open(verify, packet):
    found = verify("report", STORED / packet, "--out=page.html", "--replay", "--json").json
    assert not found["damaged"] and found["verdict"] == ("fail" if packet == "packet" else "pass")


def test_a_changed_or_missing_file_is_damage(certify, report, dense):
    certify(dense())
    shutil.copytree("packet", "other")
    [entry] = manifest_of("packet")["entries"]
    path = Path("packet", entry["certificate"])
    path.write_text(path.read_text().replace("fma", "fmb"))
    Path("other", entry["witness"]).unlink()
    for packet in ("packet", "other"):
        assert headline(report(packet, status=1)).startswith("DAMAGED")


def test_a_verdict_that_contradicts_its_figures_is_damage(certify, report, dense, mine):
    def whitewash(table):
        for part in (table, *table["outputs"]):
            part["verdict"] = "pass"

    certify(dense(), "--kernel", mine("Y[17, 1] += 1e-9"), status=1)
    forge("packet", "certificate", whitewash)
    assert headline(report(status=1)).startswith("DAMAGED")


@pytest.mark.parametrize(
    "change",
    [
        {"error_over_allowance": [0.5, 1.1]},
        {"error_over_allowance": [0.0, None]},
        {"correctly_rounded": 7},
    ],
)
def test_a_pass_that_its_figures_do_not_prove_is_damage(certify, report, dense, change):
    certify(dense())
    forge("packet", "certificate", lambda table: table["outputs"][0].update(change))
    assert headline(report(status=1)).startswith("DAMAGED")


@pytest.mark.parametrize(
    ("kept", "missing"),
    [
        ([0], "derivative at theta 0"),
        ([0, 1, 2], "derivative at theta 1/8"),
        ([0, 1, 0, 1], "value at theta 1/8"),
    ],
)
def test_deleted_outputs_are_damage(certify, report, dense, kept, missing):
    certify(dense(direction='"a.npy"', theta='["0", "1/8"]'), "--budget=1")
    assert headline(report()).startswith("PASS as recorded")
    forge("packet", "certificate", lambda c: c.update(outputs=[c["outputs"][n] for n in kept]))
    alone = Path("packet", manifest_of("packet")["entries"][0]["certificate"])
    for path in ("packet", alone):
        page = report(path, status=1)
        assert headline(page).startswith("DAMAGED") and f"{missing} is missing" in page


@pytest.mark.parametrize(("limit", "status"), [("1e-8", 0), ("1e-10", 1)])
def test_the_gauge_is_of_the_limit_that_decides(certify, report, dense, mine, limit, status):
    case = dense(accept=f'{{ relative = "{limit}" }}')
    certify(case, "--kernel", mine("Y *= 1 + 1e-9"), "--no-probes", status=status)
    shown = re.search('data-key="ratio".*?class="number">(.*?)<', report(status=status))[1]
    assert float(shown) == pytest.approx(1e-9 / float(limit), rel=0.02)


def test_only_a_replay_finds_a_forgery_that_fits_itself(certify, report, dense):
    certify(dense())
    forge("packet", "certificate", lambda table: table["outputs"][0].update(max_abs=[0.0, 1e-30]))
    assert headline(report()).startswith("PASS as recorded")
    assert headline(report("packet", "--replay", status=1)).startswith("DAMAGED")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent", "--out=page.html"], "does not exist"),
        ([".", "--out=page.html"], "manifest"),
        (["a.npy", "--out=page.html"], "is not a certificate"),
        (["empty.json", "--out=page.html"], "is not a certificate"),
        (["packet/manifest.json", "--out=page.html"], "give its folder"),
        (["packet", "--out=packet/manifest.json"], "must end in .html"),
        (["newer.json", "--out=page.html"], "upgrade"),
        (["one.html", "--out=one.html"], "would be lost"),
        (["one.html", "--out=page.html", "--replay"], "needs a packet"),
        (["packet/certificates", "--out=page.html", "--replay"], "needs a packet"),
        (["stopped.json", "--out=page.html"], "the gate did not finish"),
        (["gate.json", "--out=page.html"], "is not a gate's outcome"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(verify, certify, dense, arguments, cause):
    certify(dense())
    text = Path("packet", manifest_of("packet")["entries"][0]["certificate"]).read_text()
    Path("one.html").write_text(text)
    Path("newer.json").write_text(json.dumps(json.loads(text) | {"format": 3}))
    Path("empty.json").write_text("{}")
    Path("stopped.json").write_text('{"error": "the gate did not finish"}')
    Path("gate.json").write_text('{"red": false, "cases": [1]}')
    Path("page.html").write_text("an older page")
    before, ran = contents("."), verify("report", *arguments)
    assert ran.status == 2 and cause in ran.err and contents(".") == before

"""Case files of references in packets, the gate and the report."""

import html
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.case_files import write_case, write_code
from tests.support.packets import manifest_of
from verify.operations import catalogue

X = "x = { shape = [3, 8] }"
MARKING = "open('ran', 'w').close()\ndef f(x): return x.exp()"
PRODUCT = "def f(a, b): return a @ b, (a @ b).sum()"
OPERANDS = "a = { shape = [48, 64] }\nb = { shape = [64, 48] }"


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def two_bundled(monkeypatch):
    cases = {name: catalogue.bundled()[name] for name in ("reference-product", "softmax-1x1")}
    monkeypatch.setattr(catalogue, "bundled", lambda: cases)


def red(ran):
    return {own["cause"] for case in ran.json["cases"] for own in case["causes"] if own["red"]}


def test_without_pytorch_the_other_bundled_cases_work(verify, certify, monkeypatch, two_bundled):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch" in verify("list").out
    ran = certify()
    assert ran.out.startswith("PASS: 1 certificate in packet; 1 case left out")
    assert "left out reference-product: a reference is traced with PyTorch; install" in ran.out
    assert list(certify("--json").json["left_out"]) == ["reference-product"]
    gated = verify("gate", "packet", "--fail-on=new", "--json")
    assert (gated.status, gated.json["uncertified"]) == (0, [])
    assert "pip install torch" in certify("reference-*", out="other", status=4).err


def test_a_packet_of_references_replays_without_pytorch(
    verify, certify, monkeypatch, torch, two_bundled
):
    certify("reference-product", "--budget=1", "--timing", "--kernel=all")
    (entry,) = manifest_of("packet")["entries"]
    assert (entry["kernel"], entry["sources"], entry["timing"]) == ("reference", {}, None)
    script = "import sys; sys.modules['torch'] = None; import verify.cli; verify.cli.main()"
    command = [sys.executable, "-c", script, "replay", "packet", "--full", "--json"]
    (found,) = json.loads(subprocess.check_output(command))["certificates"]
    assert (found["verdict"], found["faults"]) == ("pass", []) and found["rows"] > 0
    monkeypatch.setitem(sys.modules, "torch", None)
    gated = verify("gate", "packet")
    assert gated.status == 4 and "pip install torch" in gated.out


@pytest.mark.long
def test_every_output_of_the_bundled_cases_is_recomputed(verify, certify, torch):
    certify("reference-*")
    found = verify("replay", "packet", "--json").json["certificates"]
    assert [own["verdict"] for own in found] == ["pass"] * 5
    assert not [what for own in found for what in own["left"] if "a whole output" in what]


def test_only_certify_and_the_gate_run_a_reference(verify, certify, torch, monkeypatch):
    monkeypatch.delitem(sys.modules, "scaling", raising=False)
    write_code("scaling.py", "FACTOR = 2")
    case, mark = write_case(f"import scaling\n{MARKING}", X), Path("ran")
    certify(case, "--budget=1")
    (entry,) = manifest_of("packet")["entries"]
    assert list(entry["sources"]) == ["case.toml", "ref.py", "scaling.py"]
    mark.unlink()
    for command in (["replay"], ["report", "--replay", "--out=r.html"], ["replay", "--full"]):
        ran = verify(*command, "packet")
        assert (ran.status, mark.exists()) == (0, False)
    assert "a replay never runs a reference" in ran.out
    assert not certify(case, "--budget=1", "--json").json["certificates"][0]["kept"]
    assert mark.exists()


def test_a_full_replay_does_not_run_a_reference_that_replaced_a_case(verify, certify, case):
    certify(case())
    write_case(MARKING, X)
    ran = verify("replay", "packet", "--full")
    assert (ran.status, Path("ran").exists()) == (1, False)
    assert "today's case is not the certified one" in ran.out


def test_the_gate_is_green_on_other_orders_and_red_on_other_problems(verify, certify, torch):
    case = write_case(PRODUCT, OPERANDS, kernel="from ref import f as g")
    certify(case, "--budget=1")
    assert verify("gate", "packet", "--fail-on=bits").status == 0
    for order in ("a.flip(1) @ b.flip(0)", "a[:, ::2] @ b[::2] + a[:, 1::2] @ b[1::2]"):
        write_code("mine.py", f"def g(a, b):\n    y = {order}\n    return y, y.T.sum(0).sum()")
        assert red(verify("gate", "packet", "--fail-on=bits", "--json")) == {"bits"}
    write_case(PRODUCT.replace("sum", "mean"), OPERANDS, kernel="from ref import f as g")
    assert red(verify("gate", "packet", "--json")) == {"inputs"}
    write_case(PRODUCT, OPERANDS.replace("] }", "], seed = 1 }"), kernel="from ref import f as g")
    assert red(verify("gate", "packet", "--json")) == {"inputs"}


def test_the_gate_is_red_on_a_clear_loss_but_not_on_a_lucky_scalar(verify, certify, torch):
    kernel = "from ref import f\ndef g(a, b): return [y.float() for y in f(a.double(), b.double())]"
    certify(write_case(PRODUCT, OPERANDS, kernel=kernel), "--budget=1")
    write_code("mine.py", "def g(a, b): return a @ b, (a @ b).view(-1).cumsum(0)[-1]")
    ran = verify("gate", "packet", "--json")
    (found,) = ran.json["cases"]
    losses = [own["detail"] for own in found["causes"] if own["cause"] == "accuracy"]
    assert (ran.status, found["certificate"]["verdict"]) == (1, "pass")
    assert [loss.partition(":")[0] for loss in losses] == ["output[0]"]


def test_every_kind_of_output_is_replayed_and_reported(verify, certify, torch):
    reference = (
        "def f(x): return {'<b>': x.exp().sum(), 'top': x.argmax(-1),"
        " 'masked': x.view(3, 2, 4).masked_fill(x[0, :4] > 0, -torch.inf)}"
    )
    case = write_case(reference, X, "backward = true")
    write_code("mine.py", "from ref import f\ndef g(x): return f(x * 1.001)")
    certify(case, "--budget=1", "--kernel=reference", "--kernel=mine.py:g", status=1)
    ran = verify("report", "packet", "--replay", "--out=r.html", "--json")
    assert (ran.json["verdict"], ran.json["faults"]) == ("fail", [])
    page = Path("r.html").read_text()
    assert "['<b>']" not in page and "output['<b>']" in html.unescape(page)
    assert all(f"<td>{shape}</td>" in page for shape in ("one number", "3", "3 × 2 × 4"))  # noqa: RUF001


def test_an_estimated_truth_is_shown_everywhere(verify, certify, torch):
    reference = "def f(h, w):\n    for _ in range(300):\n        h = h @ w\n    return h"
    rotation = "w = { values = [[0.6, 0.8], [-0.8, 0.6]] }"
    shown = [certify(write_case(reference, f"h = {{ shape = [4, 2] }}\n{rotation}"), "--budget=1")]
    shown.append(verify("gate", "packet", "--junit=g.xml", "--markdown=g.md"))
    shown.append(verify("report", "packet", "--replay", "--out=r.html"))
    assert [ran.status for ran in shown] == [0, 0, 0]
    texts = [ran.out for ran in shown] + [Path(n).read_text() for n in ("g.xml", "g.md", "r.html")]
    assert all("against an estimated truth" in text for text in texts)

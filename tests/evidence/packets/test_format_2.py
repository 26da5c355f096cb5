"""What was stored in format 2 opens in every later version. Never remake `tests/stored`."""

import shutil

import pytest

from tests.support.files import ROOT
from tests.support.packets import manifest_of
from verify.operations import BUILT_IN, cases

STORED = ROOT / "tests/stored/format-2"
VERDICTS = {
    "packet": ["pass", "fail", *["pass"] * 9],
    "timed-packet": ["pass"],
    "reference-packet": ["pass"] * 4,
    "tests-packet": ["pass"] * 5,
}


@pytest.fixture(autouse=True)
def _copied():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("packet", VERDICTS)
@pytest.mark.long
def test_a_packet_opens_whole(verify, packet):
    assert manifest_of(packet)["format"] == 2
    found = verify("replay", packet, "--json").json
    assert not found["damaged"] and all(c["rows"] for c in found["certificates"])
    assert [c["verdict"] for c in found["certificates"]] == VERDICTS[packet]
    assert not verify("report", packet, "--out=page.html", "--json").json["damaged"]


@pytest.mark.long
def test_the_cases_are_still_those_that_were_certified(verify):
    assert not verify("replay", "packet", "--full", "--json").json["damaged"]
    gated = verify("gate", "packet", "--json").json["cases"]
    assert [case["red"] for case in gated] == [own == "fail" for own in VERDICTS["packet"]]
    assert {"reference", *(case["certificate"]["operation"] for case in gated)} == {*BUILT_IN}


@pytest.mark.long
def test_the_case_files_of_references_open():
    """Another version of a library may trace another graph, so their gate could be red."""
    pytest.importorskip("torch")
    pytest.importorskip("jax")
    names = [entry["case"] for entry in manifest_of("reference-packet")["entries"]]
    assert [len(cases.load(name).problem.outputs) for name in names] == [1, 1, 2, 3]

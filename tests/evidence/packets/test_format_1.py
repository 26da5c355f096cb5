"""What was stored in format 1 opens in every later version. Never remake `tests/stored`."""

import shutil

import pytest

from tests.support.files import ROOT
from tests.support.packets import contents, forge, reseal
from verify import operations
from verify.evidence.packets.differences import differences


@pytest.fixture
def _format_1():
    shutil.copytree(ROOT / "tests/stored/format-1", ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("_format_1")
def test_a_format_1_packet_opens_whole(verify):
    found = verify("replay", "packet", "--json").json
    assert not found["damaged"]
    assert [(c["verdict"], c["rows"]) for c in found["certificates"]] == [
        ("fail", 3),
        ("pass", 3),
        ("pass", 3),
        ("pass", 12),
        ("pass", 27),
    ]
    assert not verify("replay", "packet", "--full", "--json").json["damaged"]
    gated = verify("gate", "packet", "--json").json["cases"]
    assert [case["red"] for case in gated] == [True, False, False, False, False]
    reported = verify("report", "packet", "--replay", "--out=page.html", "--json").json
    assert (reported["verdict"], reported["damaged"]) == ("fail", False)
    assert verify("certify", "cases/sloped.toml", "--out=packet").status == 0


@pytest.mark.usefixtures("_format_1")
@pytest.mark.parametrize("packet", ["scan-packet", "softmax-packet", "series-packet"])
@pytest.mark.long
def test_a_format_1_packet_of_each_operation_opens_whole(verify, packet):
    for options in ([], ["--full"]):
        found = verify("replay", packet, "--json", *options).json
        assert not found["damaged"] and all(c["rows"] for c in found["certificates"])
        assert found["verdict"] == "pass"
    assert verify("gate", packet).status == verify("report", packet, "--out=page.html").status == 0


@pytest.mark.usefixtures("_format_1")
@pytest.mark.parametrize("kind", ["manifest", "certificate", "witness"])
def test_a_newer_format_is_refused_with_a_message(verify, kind):
    if kind == "manifest":
        reseal("packet", lambda manifest: manifest.update(format=3))
    else:
        forge("packet", kind, lambda table: table.update(format=3))
    before, commands = contents("packet"), [["replay", "packet"], ["gate", "packet"]]
    for command in commands + [["certify", "cases", "--out=packet"]] * (kind == "manifest"):
        ran = verify(*command)
        assert ran.status == 2 and "format 3, which is newer" in ran.err and "upgrade" in ran.err
    assert contents("packet") == before


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"proved_bits": 300, "max_abs": [1.5, 1.6], "cone": None}, None),
        ({"proved_bits": 300, "max_abs": [2.5, 2.6]}, "max_abs"),
        ({"proved_bits": 300, "rows": [1]}, "rows[0]"),
        ({"proved_bits": 8}, "proved_bits"),
        ({"cone": {"depth": 3}}, "cone.depth"),
    ],
)
def test_a_format_1_audit_may_differ_only_by_being_sharper(change, place):
    audit = {"rows": [0], "proved_bits": 9, "cone": {"depth": 2}}
    audit |= {"frobenius": [0.0, None], "max_abs": [1.0, 2.0]}
    tables = ({"format": 1, "audit": own} for own in (audit, audit | change))
    found = differences(operations.find("filter"), *tables, "")
    assert list(found) == ([f".audit.{place}"] if place else [])

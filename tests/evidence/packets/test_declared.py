"""Packets of cases with a transform, a result's type, repeated entries or a suspect error."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.files import BANNER
from tests.support.packets import certificate_of, forge


def statuses(verify):
    commands = (["replay"], ["replay", "--full"], ["gate"], ["report", "--out=page.html"])
    return [verify(*command, "packet").status for command in commands]


def test_a_monomial_filter_records_its_graph(verify, certify, case):
    certify(case(transform='"laplacian"'))
    found = certificate_of("packet")
    assert found["settings"]["transform"] == "laplacian" and "graph" in found["inputs"]
    assert statuses(verify) == [0] * 4
    assert verify("export", "case.toml", "out").status == 0
    assert verify("case", "out/case.toml", "--json").json["inputs"] == found["inputs"]
    case(transform='"random-walk"')
    assert "transform is random-walk, and was laplacian" in verify("gate", "packet").out


def test_a_stored_certificate_without_its_graph_is_of_the_same_case(verify, certify, case):
    certify(case(transform='"laplacian"'))
    forge(
        "packet",
        "certificate",
        lambda c: (c["inputs"].pop("graph"), c["settings"].pop("transform")),
    )
    assert statuses(verify) == [0] * 4


@pytest.mark.parametrize("keys", [{}, {"basis": '"chebyshev"', "interval": "[-20, 20]"}])
def test_repeated_entries(verify, certify, case, keys):
    terms = "1 2 0.1\n" * 100 + "2 1 1\n2 1 -1\n"
    Path("a.mtx").write_text(f"{BANNER}2 2 102\n{terms}")
    assert verify("case", case(**keys), "--save=y.npy").status == 0
    certify(case(**keys))
    assert statuses(verify) == [0] * 4
    certify(case(output='"y.npy"', **keys))
    assert statuses(verify) == [0] * 4 and "repeated entries" in verify("replay", "packet").out
    forge("packet", "witness", lambda witness: witness["evidence"].pop("repeats"))
    assert "does not follow from its formula" in verify("replay", "packet").out


def test_a_declared_result(verify, certify, case):
    np.save("y.npy", np.float32([[3.5, 6], [7.5, 10]]))
    certify(case(result='"float32"', output='"y.npy"'))
    assert statuses(verify) == [0] * 4
    case(result='"float16"', output='"y.npy"')
    assert "result is float16, and was float32" in verify("gate", "packet").out


@pytest.mark.parametrize(
    ("at_the_top", "in_the_output"),
    [({}, {}), ({"format": 1}, {}), ({}, {"error_over_expected": None})],
)
def test_an_error_far_above_the_trial_runs(verify, at_the_top, in_the_output):
    x = np.random.default_rng(0).normal(size=5000).astype("f4")
    np.save("x.npy", x)
    np.save("y.npy", x.cumsum() + np.float32(0.01) * (np.arange(5000) > 4900))
    Path("case.toml").write_text('operation = "scan"\ninput = "x.npy"\noutput = "y.npy"\n')
    assert verify("certify", "case.toml", "--out=packet", "--budget=1").status == 3
    assert statuses(verify) == [3] * 4
    assert certificate_of("packet")["outputs"][0]["error_over_expected"]["peak"][0] > 1
    assert "suspect: the error is" in verify("gate", "packet").out
    assert verify("gate", "packet", "--allow=suspect").status == 0

    def to_a_pass(certificate):
        certificate.update(at_the_top, verdict="pass")
        certificate["outputs"][0].update(in_the_output, verdict="pass", diagnosis=None)

    forge("packet", "certificate", to_a_pass)
    assert verify("replay", "packet", "--json").json["damaged"]
    assert verify("report", "packet", "--out=page.html", "--json").json["damaged"]

"""Under [accept], each table gives the error over the user's limits. No allowance need exist."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.support.packets import in_this_process
from verify.runtime.local import Local
from verify.text import upper


@pytest.fixture
def heat(case):
    """exp(A) X for A = [[2, 1], [0, 3]], as another solver might give it."""

    def write(accept):
        a, b = np.exp([2.0, 3.0])
        np.save("y.npy", np.array([[a, b - a], [0, b]]) @ np.load("x.npy") * (1 + 1e-13))
        return case(coefficients=None, function='"exp"', t=1, output='["y.npy"]', accept=accept)

    return write


@pytest.mark.parametrize(
    ("accept", "figure", "limit"),
    [
        ('{ relative = "1e-12" }', "relative", "1e-12"),
        ('{ relative = "1e-12", max_abs = 1 }', "relative", "1e-12"),
        ('{ frobenius = "1e-11", relative = 1 }', "frobenius", "1e-11"),
    ],
)
def test_a_pass_shows_how_near_its_limit_it_came(verify, heat, monkeypatch, accept, figure, limit):
    monkeypatch.setattr(Local, "run", in_this_process)
    file = heat(accept)
    error = verify("case", file, "--json").json["outputs"][0][figure][1]
    ratio = Fraction(error) / Fraction(limit)
    assert 0.05 < ratio < 1
    summary, table = verify("case", file).out, verify("certify", file, "--out", "packet").out
    assert verify("report", "packet", "--out", "page.html").status == 0
    page = Path("page.html").read_text(encoding="utf-8")
    assert f"pass     {upper(ratio)} " in summary and "error/limit" in summary
    assert f"pass     {upper(ratio)}\n" in table
    assert f"<td>{upper(ratio)}</td>" in page
    assert "unbounded" not in summary + table + page


def test_a_failure_under_accept_shows_no_unbounded_figure(verify, heat):
    ran = verify("case", heat('{ max_abs = "1e-14" }'))
    assert ran.status == 1
    assert "ulps off" in ran.out and "unbounded" not in ran.out

"""Without the audit, a check has the same verdict and figures, and does less."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.special

from verify import api
from verify.checking.judge.outputs import Judge
from verify.graph import interpreter

X = np.random.default_rng(0).normal(size=(40, 3000)).astype("f4")


def a_filter():
    a = scipy.sparse.random_array((3000, 3000), density=0.002, rng=0, format="csr", dtype="f4")
    return api.Filter(a, X.T[:, :4], [1, 0.5]), X.T[:, :4] + a @ X.T[:, :4] / 2


def a_reference():
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X)
    return api.Reference(lambda x: x.sigmoid() @ x.T, (x,)), scipy.special.expit(X) @ X.T


PROBLEMS = {
    "softmax": lambda: (api.Softmax(X), scipy.special.softmax(X, 1)),
    "scan": lambda: (api.Scan(X), X.cumsum(1)),
    "filter": a_filter,
    "reference": a_reference,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_verdict_and_the_figures_are_the_same(name):
    (problem, y), verdicts = PROBLEMS[name](), set()
    for error in (0, 3e-7, 3e-6, 3e-5, 3e-4, 1):
        spoiled = y * np.float32(1 + error)
        full, brief = (api.check(problem, spoiled, budget=1, audit=own) for own in (True, False))
        verdicts.add(brief.verdict)
        assert (brief.verdict, brief.outputs[0].violations) == (
            full.verdict,
            full.outputs[0].violations,
        )
        for figure in ("relative", "max_abs", "max_ulp", "error_over_allowance"):
            ends = [getattr(own.outputs[0], figure)[0] for own in (brief, full)]
            assert ends[0] == pytest.approx(ends[1], rel=1e-4), figure
    assert verdicts >= {"pass", "fail"}


def test_an_assertion_makes_only_what_the_verdict_needs(monkeypatch):
    problem, y = PROBLEMS["softmax"]()
    full = api.assert_accurate(problem, y, budget=1, audit=True)
    assert full.inputs and full.outputs[0].audit and full.outputs[0].margin
    assert api.assert_accurate(problem, y, rows=[3]).outputs[0].audit.rows == [3]
    monkeypatch.delattr(Judge, "audit")
    monkeypatch.delattr(interpreter, "trial")
    (output,) = (brief := api.assert_accurate(problem, y)).outputs
    left_out = (
        output.audit,
        output.baseline_difference,
        output.sha256,
        output.profile,
        output.margin,
    )
    assert (brief.inputs, *left_out) == ({}, *[None] * 5)


@pytest.mark.parametrize("factor", [1, 2])
def test_such_a_certificate_is_reported(verify, factor):
    problem, y = PROBLEMS["scan"]()
    Path("brief.json").write_text(api.check(problem, factor * y, audit=False).to_json())
    ran = verify("report", "brief.json", "--out=page.html", "--json")
    assert not ran.json["damaged"] and "<table" in Path("page.html").read_text("utf-8")

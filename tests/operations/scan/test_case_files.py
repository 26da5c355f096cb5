"""A scan's keys, and its export."""

from pathlib import Path

import numpy as np
import pytest

import verify as api


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('input = "nan.npy"', "element [1, 2] is nan"),
        ('input = "x.npy"\ndepth = 4', "[arithmetic]"),
        ('input = "x.npy"\n[arithmetic]\ndepth = 0', "depth"),
        ('input = "x.npy"\nmodel = "h10"', "unknown model"),
        ('input = "x.npy"\nlayout = { step = 0 }', "step"),
        ('generate = { family = "drifting", rows = 100000, width = 100000 }', "elements"),
        ("", "exactly one"),
    ],
)
def test_bad_input_exits_2_and_names_its_place(verify, keys, message):
    np.save("x.npy", x := np.ones((2, 4), np.float16))
    x[1, 2] = np.nan
    np.save("nan.npy", x)
    Path("case.toml").write_text(f'operation = "scan"\n{keys}\n')
    ran = verify("case", "case.toml")
    assert ran.status == 2 and message in ran.err


@pytest.mark.parametrize("name", ["scan-odd-bf16", "scan-strided-f16"])
def test_an_exported_case_judges_a_saved_output(verify, name):
    assert verify("export", name, "out").status == 0
    ours = verify("case", name, "--save=y.npy", "--json").json
    theirs = verify("case", "out/case.toml", "--output=y.npy", "--json").json
    assert theirs["verdict"] == "pass" and theirs["inputs"] == ours["inputs"]
    assert theirs["outputs"][0]["sha256"] == ours["outputs"][0]["sha256"]


@pytest.mark.parametrize("kind", [api.Scan, api.Softmax])
@pytest.mark.parametrize(("width", "least"), [(3, 2), (1024, 10), (1025, 11)])
def test_a_depth_that_no_sum_can_have_is_refused(kind, width, least):
    x = np.ones(width, "f4")
    assert api.check(kind(x, arithmetic={"depth": least}), "auto", budget=1).verdict == "pass"
    with pytest.raises(api.InputError, match=f"depth: {least - 1} is too small.* least {least} "):
        kind(x, arithmetic={"depth": least - 1})

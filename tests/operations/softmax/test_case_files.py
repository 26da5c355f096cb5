"""A softmax's keys, and its export."""

from pathlib import Path

import numpy as np
import pytest

import verify as api
from verify.operations import cases


@pytest.mark.parametrize(
    ("operation", "text", "more", "cause"),
    [
        ("softmax", "1,2\n3,nan", "", "element [1, 1] is nan"),
        ("softmax", "1,inf\n3,4", "", "element [0, 1] is inf"),
        ("softmax", "1,-inf\n-inf,-inf", "", "row 1 is wholly masked"),
        ("rms-softmax", "1,-inf\n3,4", "", "element [0, 1] is -inf"),
        ("rms-softmax", "1,2\n3,1e200", "", "element [1, 1] is 1e+200"),
        ("rms-softmax", "1,2\n3,4", "epsilon = 0", "epsilon: it must be"),
        ("softmax", "1,2\n3,4", "epsilon = 1", "rms-softmax"),
        ("softmax", "1,2\n3,4", "exp_ulps = 1", "[arithmetic]"),
        ("softmax", "1,2\n3,4", "[arithmetic]\nexp_ulps = 0", "exp_ulps"),
        ("softmax", "1,2\n3,4", "[arithmetic]\nrescales = -1", "rescales"),
    ],
)
def test_bad_input_is_named(verify, operation, text, more, cause):
    Path("x.csv").write_text(text + "\n")
    Path("case.toml").write_text(f'operation = "{operation}"\ninput = "x.csv"\n{more}\n')
    ran = verify("case", "case.toml")
    assert ran.status == 2 and cause in ran.err


@pytest.mark.parametrize("name", ["softmax-faults", "rms-softmax-strided-bf16"])
def test_an_export_is_the_same_case(verify, name):
    assert verify("export", name, "out").status == verify("plan", name).status == 0
    assert cases.load("out/case.toml").settings() == cases.load(name).settings()


def test_a_masked_array_is_refused():
    with pytest.raises(api.InputError, match="mask"):
        api.Softmax(np.ma.masked_less(np.arange(4.0), 1))


@pytest.mark.parametrize("ulps", [0, 2**22])
def test_exp_ulps_is_refused_outside_its_range(ulps):
    with pytest.raises(
        api.InputError, match="exp_ulps: in float32 it must be from 1/2 to 2,097,152"
    ):
        api.Softmax(np.ones((1, 2), "f4"), arithmetic={"exp_ulps": ulps})

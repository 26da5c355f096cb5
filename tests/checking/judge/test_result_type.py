"""The case declares the type of the result, and a kernel cannot choose a narrower one."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import verify

X = np.random.default_rng(0).normal(size=(4, 128)).astype("f4")
Y = scipy.special.softmax(X.astype("f8"), 1)
BFLOAT16 = ml_dtypes.bfloat16


@pytest.mark.parametrize("accept", [None, {"max_ulp": 1}])
@pytest.mark.parametrize(
    "given", [Y.astype(BFLOAT16), lambda x: scipy.special.softmax(x, -1).astype(BFLOAT16)]
)
def test_a_narrower_result_passes_only_if_it_is_declared(backend, accept, given):
    options = {"backend": backend.name, "arrays": "numpy" if callable(given) else None}
    found = verify.check(verify.Softmax(X, accept=accept), given, **options)
    assert (found.verdict, found.outputs[0].dtype) == ("fail", "float32")
    assert 'set result = "bfloat16"' in found.reason and "result" not in found.settings
    found = verify.check(verify.Softmax(X, accept=accept, result=BFLOAT16), given, **options)
    assert (found.verdict, found.outputs[0].dtype) == ("pass", "bfloat16")
    assert found.settings["result"] == "bfloat16"


def test_neither_16_bit_type_stands_for_the_other():
    x = X.astype("f2")
    y = x.cumsum(1, dtype="f4")
    assert verify.check(verify.Scan(x), y.astype(BFLOAT16)).verdict == "fail"
    assert verify.check(verify.Scan(x, result="bfloat16"), y.astype(BFLOAT16)).verdict == "pass"


def test_a_wider_result_is_measured_in_its_own_type():
    x = X.astype(BFLOAT16)
    found = verify.check(verify.Scan(x), x.astype("f4").cumsum(1))
    assert (found.verdict, found.outputs[0].dtype) == ("pass", "float32")


def test_a_declared_wider_result_must_be_as_accurate_as_that_type():
    x = X.astype(BFLOAT16)
    problem, y = verify.Scan(x, result="float32"), x.astype("f4").cumsum(1)
    assert verify.check(problem, y).verdict == verify.check(problem, "auto").verdict == "pass"
    for narrow in (y.astype(BFLOAT16), y.astype(BFLOAT16).astype("f4")):
        assert verify.check(problem, narrow).verdict == "suspect"


def test_a_kernel_that_is_exact_on_the_case_is_probed_in_the_declared_type():
    ones = np.ones((2, 8), "f4")
    found = verify.check(verify.Scan(ones), lambda x: x.cumsum(-1).astype("f2"), backend="cpu")
    assert (found.outputs[0].verdict, found.verdict) == ("pass", "fail")
    assert "exact" in found.function.probes.failure.name


def test_an_export_keeps_the_declared_type(verify, case):
    assert verify("export", case(result='"float32"'), "out").status == 0
    assert verify("case", "out/case.toml", "--json").json["settings"]["result"] == "float32"
    assert "did you mean 'float32'" in verify("case", case(result='"float23"')).err

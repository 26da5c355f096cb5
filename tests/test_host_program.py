"""A check neither depends on the settings of the program that calls it, nor changes them."""

import decimal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import flint
import numpy as np
import pytest

import verify

X = np.random.default_rng(0).normal(size=(6, 40))
A = np.random.default_rng(1).normal(size=(6, 6)) / 6
PROBLEMS = {
    "filter": lambda: verify.Filter(A, X[:, :3], [1, 0.5, "1/3"]),
    "heat": lambda: verify.Filter(A, X[:, :3], function="exp", t=-1),
    "scan": lambda: verify.Scan(X),
    "softmax": lambda: verify.Softmax(200 * X),
}


def checked(name):
    problem = PROBLEMS[name]()
    return verify.check(problem, "fma" if name in ("filter", "heat") else "auto", backend="cpu")


def test_checks_in_threads_agree_and_leave_the_precision_of_flint():
    names, interval = list(PROBLEMS) * 4, sys.getswitchinterval()
    alone = {name: checked(name) for name in PROBLEMS}
    sys.setswitchinterval(1e-5)
    try:
        with flint.ctx.workprec(77), ThreadPoolExecutor(4) as pool:
            assert list(pool.map(checked, names)) == [alone[name] for name in names]
            assert flint.ctx.prec == 77
    finally:
        sys.setswitchinterval(interval)


@pytest.fixture
def strict():
    """Every signal of `decimal` and of NumPy raises."""
    context = decimal.Context(2, Emin=-9, Emax=9, traps=list(decimal.getcontext().traps))
    return lambda function: np.errstate(all="raise")(lambda: in_context(context, function))()


def in_context(context, function):
    with decimal.localcontext(context):
        return function()


@pytest.mark.parametrize("name", PROBLEMS)
def test_traps_change_no_certificate(strict, name):
    assert strict(lambda: checked(name)) == checked(name)


@pytest.mark.parametrize(
    ("name", "kernel", "x"),
    [
        ("filter", "correctly-rounded", X[:, 3:6]),
        ("heat", "correctly-rounded", X[:, 3:6]),
        ("softmax", None, 200 * X),
    ],
)
def test_traps_change_no_prepared_kernel(strict, name, kernel, x):
    def apply():
        return verify.prepare(PROBLEMS[name](), kernel, backend="cpu")(x)

    assert np.array_equal(strict(apply), apply())


def test_a_failure_is_reported_under_traps_and_the_function_keeps_them(strict):
    seen = set()

    def wrong(x):
        seen.add((decimal.getcontext().prec, np.geterr()["under"]))
        return x

    with pytest.raises(AssertionError, match="FAIL"):
        strict(lambda: verify.assert_accurate(verify.Scan(X), wrong, backend="cpu"))
    assert seen == {(2, "raise")}


STRICT_FROM_THE_START = """
import decimal
decimal.DefaultContext.traps = dict.fromkeys(decimal.DefaultContext.traps, True)
decimal.DefaultContext.Emax = 9
import numpy as np, verify
x = np.random.default_rng(0).normal(size=(40, 2000))
for problem, y in ((verify.Scan(x), x.cumsum(1)), (verify.Filter([[2]], [1], [1, 1]), [1e99])):
    try:
        print(verify.assert_accurate(problem, y, backend="cpu", budget=1).verdict)
    except AssertionError as error:
        print(str(error)[:4])
"""


@pytest.mark.long
def test_traps_in_the_defaults_reach_no_import_and_no_thread():
    ran = subprocess.run([sys.executable, "-c", STRICT_FROM_THE_START], capture_output=True)
    assert ran.stdout.split() == [b"pass", b"FAIL"], ran.stderr

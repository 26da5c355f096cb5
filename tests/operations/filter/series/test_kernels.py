"""Clenshaw's rule under every kernel and schedule; and other people's functions."""

import functools
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import verify as api
from tests.support import exact, series
from tests.support.packets import rechecked, witnessed
from tests.support.patterns import SIZE
from tests.support.problems import as_case, certify, outputs_of
from verify.backends.memory import GuardedMemory
from verify.numerics.arrays import host
from verify.operations.filter.kernels.controls import CONTROLS
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.plan.schedule import UNTILED, Schedule
from verify.operations.filter.plan.tiling import Pattern, tile

DRAWS = [
    functools.partial(series.draw_chebyshev, "symmetric", seed=1),
    functools.partial(series.draw_chebyshev, "hub", seed=2),
    functools.partial(series.draw_function, "skew", "exp"),
    functools.partial(series.draw_function, "scattered", "resolvent", seed=3),
]
LAYOUTS = [("grid", 4), ("ring", 3, True, True), ("ragged band", 2, True), ("hubs", 4, True)]


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("kernel", [*PROFILES, "control"])
def test_every_kernel_passes(backend, kernel, draw):
    controls = [name for name, own in CONTROLS.items() if backend.name in own.backends]
    names = controls if kernel == "control" else [kernel]
    assert {certify(draw(), backend, name).verdict for name in names} == {"pass"}


@pytest.mark.parametrize("draw", DRAWS)
def test_the_correctly_rounded_kernel_is(backend, draw):
    problem = draw()
    truths = series.truths(problem)
    for y, truth in zip(outputs_of(problem, "correctly-rounded", backend), truths, strict=True):
        assert (y == truth.astype(float)).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", ["fma", "compensated", "mixed"])
def test_every_schedule_gives_the_bits_of_the_cpus_steps(backend, cpu, monkeypatch, layout, kernel):
    monkeypatch.setattr("verify.operations.filter.kernels.profiles._LEAST_TILED", 0)
    plan = as_case(series.patterned_series(*layout, degree=8)).plan()

    def run(on, schedule):
        job = plan.job._replace(schedule=schedule)
        return [host(y).tobytes() for y in plan.bind(kernel, job, GuardedMemory(on))()]

    pattern, schedules = Pattern(*plan.job.problem.pencil[:2]), [UNTILED]
    for depth in () if layout[0] == "hubs" else (1, 3):
        schedules.append(Schedule(tile(pattern, depth, 256, SIZE), ""))
    due = run(cpu, UNTILED)
    assert all(run(backend, schedule) == due for schedule in schedules)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_gpus_enclosure_has_the_cpus_centres(gpu, cpu, layout):
    plan = as_case(series.patterned_series(*layout, degree=20)).plan()
    ours, twin = (next(plan.truths(on)).references[-1].balls for on in (gpu, cpu))
    assert (host(ours.high) == twin.high).all() and (host(ours.low) == twin.low).all()
    np.testing.assert_allclose(host(ours.radius), twin.radius, rtol=1e-9)


def forward(A, X, C, interval):
    low, high = interval
    S = (2 * A - (low + high) * scipy.sparse.eye_array(A.shape[0])) / (high - low)
    state, older, total = X, None, 0 * X
    for c in C:
        total = total + state @ c.T
        state, older = (S @ state if older is None else 2 * (S @ state) - older), state
    return total


@pytest.fixture
def lattice(case):
    keys = {"operator": None, "input": None, "coefficients": None}
    keys["generate"] = '{ family = "lattice", rows = 400, channels = 2 }'
    return functools.partial(case, **keys, transform='"normalized-laplacian"')


def test_a_users_recurrence_passes_with_its_probes(lattice):
    problem = api.load(lattice(basis='"chebyshev"', interval="[0, 2]"))
    found = api.check(problem, forward, backend="cpu")
    assert found.verdict == "pass" and len(found.function.probes.passed) == 6

    def ignoring(A, X, C, interval):
        return forward(A, X, C, (0, 2.0001))

    assert api.check(problem, ignoring, backend="cpu").verdict == "fail"


@pytest.mark.parametrize(
    ("accept", "factor", "verdict"),
    [
        (None, 1, "pass"),
        (None, 1 + 5e-12, "suspect"),
        (None, 1 + 1e-9, "fail"),
        (None, np.nan, "fail"),
        ('{ relative = "1e-13" }', 1, "pass"),
        ('{ relative = "1e-13" }', 1 + 1e-12, "fail"),
    ],
)
def test_a_foreign_function_is_judged_with_or_without_accept(lattice, accept, factor, verdict):
    problem = api.load(lattice(function='"exp"', t=-3, accept=accept))
    found = api.check(
        problem, lambda A, X, C, interval: factor * forward(A, X, C, interval), backend="cpu"
    )
    assert found.verdict == verdict


@pytest.mark.parametrize(("x", "verdict"), [(1, "undecided"), (0, "pass")])
def test_zeros_within_an_absolute_limit_pass_only_if_they_are_the_truth(x, verdict):
    problem = series.of_function(-np.eye(2), [[x], [0]], "exp", 100)
    certificate, witness = witnessed(problem, [np.zeros(2)], {"frobenius": "1e-12", "max_abs": 1})
    assert (certificate["verdict"], rechecked(certificate, witness).faults) == (verdict, [])


def test_with_no_allowance_the_worst_element_has_the_largest_error():
    problem = api.Filter(np.eye(3), np.ones(3), function="exp", t=1, accept={"relative": "1e-12"})
    reason = api.check(problem, np.e + np.array([0, 0, 1]), backend="cpu").reason
    assert "1.00e-12 is allowed; the worst is row 2" in reason


@pytest.mark.parametrize(
    "keys",
    [
        {"basis": '"chebyshev"', "interval": '["-1/3", 2]'},
        {"function": '"resolvent"', "alpha": '"1/3"', "accept": '{ relative = "1e-13" }'},
    ],
)
@pytest.mark.long
def test_an_export_is_the_same_problem_and_its_faults_fail(verify, lattice, keys):
    before = verify("case", lattice(**keys), "--json", "--backend=cpu").json
    assert verify("export", "case.toml", "out").status == 0
    after = verify("case", Path("out/case.toml"), "--json", "--backend=cpu").json
    assert all(before[key] == after[key] for key in ("inputs", "settings", "plan"))

    rows = {row["fault"]: row for row in verify("faults", "case.toml", "--json").json["faults"]}
    assert rows.pop("no fault")["verdict"] == "pass"
    # These leave this case's result as it is: its A is symmetric, and its last term tiny.
    hidden = {"a dropped last term", "a transposed operator"}
    hidden |= {"transposed coefficients"} if "function" in keys else set()
    assert len(rows) > 12 and hidden < rows.keys()
    verdicts = {name: row["verdict"] for name, row in rows.items()}
    assert verdicts == {name: "pass" if name in hidden else "fail" for name in rows}


def test_a_prepared_function_is_linear_in_any_input(backend):
    a = np.random.default_rng(0).normal(size=(5, 5))
    run = api.prepare(api.Filter(a, np.ones((5, 5)), function="exp", t="1/2"), backend=backend.name)
    truth = series.truth(series.of_function(a, np.eye(5), "exp", "1/2"), Fraction(0))[0]
    errors = exact.fractions(host(run(backend.upload(np.eye(5))))) - truth
    assert abs(errors).max() < 1e-14


@pytest.mark.usefixtures("_short_benchmarks")
def test_a_benchmark_has_a_library_clenshaw_beside_ours(verify, lattice):
    ran = verify("bench", lattice(function='"exp"', t=-1), "--backend=cpu")
    assert ran.status == 0 and "scipy" in ran.out and "fma" in ran.out

"""The gate tells a real loss from chance. `benchmarks/reorderings.py` measures the rates."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks import reorderings as drawn

OPERATIONS = ["scan", "softmax"]


def first_trial(operation, rows, sums):
    """The first that is stored and summed in that type, and whose orders give other bits."""
    trials = (drawn.along_rows(operation, 100 * rows + n, rows, 1 << 13) for n in range(100))
    return next(
        trial
        for trial in trials
        if {kind.name for kind in trial.case.problem.arithmetic.formats} == {sums}
        and len({y.tobytes() for y in trial.results}) > 1
    )


def test_block_totals_summed_backward_are_green():
    reds = [red for seed in range(6) for red in drawn.reorderings(drawn.backward_totals(seed))]
    assert reds == [False] * 12


@pytest.mark.parametrize("sums", ["float32", "float16"])
@pytest.mark.parametrize("rows", [1, 3, 16, 100])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_harmless_reorderings_are_green(operation, rows, sums):
    assert set(drawn.reorderings(first_trial(operation, rows, sums))) == {False}


@pytest.mark.parametrize(("seed", "rows"), [(100303, 4), (100309, 32), (100357, 32)])
def test_a_lucky_largest_error_and_a_minute_rise_are_green(seed, rows):
    assert set(drawn.reorderings(drawn.along_rows("softmax", seed, rows))) == {False}


@pytest.mark.parametrize(("times", "rows"), [(100, 1), (100, 3), (2, 64), (2, 300)])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_real_loss_is_red(operation, times, rows):
    assert drawn.loss_is_red(first_trial(operation, rows, "float32"), times)


def test_a_gross_loss_in_one_element_of_many_rows_is_red():
    x = np.random.default_rng(0).uniform(-8, 8, (300, 256)).astype(np.float32)
    y, truth = x.cumsum(axis=1), x.cumsum(axis=1, dtype=float)
    trial, worse = drawn.Trial(drawn.lenient_case("scan", x, "float32"), [y], truth), y.copy()
    worse[7, 9] += 10 * np.abs(y - truth).max()
    assert drawn.is_red(trial, drawn.judged(trial, y), drawn.judged(trial, worse))


def test_our_scans_differ_only_by_chance():
    """On a CPU they share one order, so two other orders stand in for theirs on a GPU."""
    trial = drawn.backward_totals(0)
    runs = [
        run._replace(certificate=replace(run.certificate, kernel=name))
        for name, y in zip(("sweep", "general"), trial.results, strict=True)
        for run in [drawn.judged(trial, y)]
    ]
    assert [drawn.is_red(trial, *runs), drawn.is_red(trial, *runs[::-1])] == [False, False]


@pytest.mark.parametrize("seed", [0, 20, 60])
def test_a_hub_that_amplifies_one_rounding_is_one_sample(seed):
    trial = drawn.filtered(seed, 1000, is_normalised=False)
    assert set(drawn.reorderings(trial)) == {False} and drawn.loss_is_red(trial, 100)


def test_a_filter_with_many_independent_errors_shows_a_slight_loss():
    assert drawn.loss_is_red(drawn.filtered(1, 5000), 1.3)

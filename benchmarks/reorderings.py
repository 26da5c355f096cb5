"""Counts how often the gate calls a harmless reordering less accurate, and a real loss.

Run as `python benchmarks/reorderings.py [FIRST_SEED]`. Each seed draws a case and sums it in four
orders of like accuracy. Each result is the baseline of the three others. For a real loss, the
errors of one order are scaled until their norm is so many times that of another order.
"""

import collections
import functools
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.random import Generator
from numpy.typing import NDArray

from verify.checking import checks
from verify.checking.case import Case
from verify.checking.checked import Options
from verify.evidence.gate.causes import Run, compare
from verify.evidence.gate.outcomes import run_of
from verify.evidence.gate.samples import degrees_of_freedom
from verify.evidence.packets.witness import Witness
from verify.numerics.formats import FORMATS
from verify.operations import cases

Array: TypeAlias = NDArray[Any]

SEEDS = 600
ROWS = (1, 2, 3, 4, 8, 16, 32, 64, 100, 200, 300, 512)
LOSSES = (2, 100)
TYPES = (  # Of the storage, and of the sums.
    ("float32", "float32"),
    ("float32", "float32"),
    ("float16", "float16"),
    ("float16", "float32"),
    ("bfloat16", "float32"),
)
INPUTS: tuple[Callable[[Generator, tuple[int, int]], Array], ...] = (
    lambda random, shape: random.uniform(-8, 8, shape),
    lambda random, shape: random.normal(size=shape),
    lambda random, shape: random.uniform(0, 1, shape),
    lambda random, shape: random.normal(size=shape) * 2 ** random.uniform(-2, 2, (shape[0], 1)),
)


class Trial(NamedTuple):
    case: Case
    results: list[Array]  # One for each order, in the storage type.
    truth: Array  # In binary64, which is near enough to scale an error by.


def serial(terms: Array) -> Array:
    """Like the next two, it sums along the last axis."""
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def pairwise(terms: Array) -> Array:
    while terms.shape[-1] > 1:
        terms = terms[..., ::2] + terms[..., 1::2]
    return terms[..., 0]


def in_lanes(terms: Array) -> Array:
    """Each of 32 lanes sums a stride, and a tree joins them."""
    return pairwise(serial(terms.reshape(*terms.shape[:-1], -1, 32).swapaxes(-1, -2)))


def orders(random: Generator, count: int) -> list[Array]:
    """Forward, backward, transposed and shuffled. Under one sum, each gives another tree."""
    forward = np.arange(count)
    return [forward, forward[::-1], forward.reshape(-1, 8).T.ravel(), random.permutation(count)]


def blocked_scan(x: Array, order: Array, total: Callable[[Array], Array]) -> Array:
    """Each block is scanned alone. Its total is summed apart, in that order, and carried on."""
    blocks = x.reshape(len(x), -1, len(order))
    y = np.cumsum(blocks, axis=-1, dtype=x.dtype)
    y[:, 1:] += np.cumsum(total(blocks[..., order]), axis=-1, dtype=x.dtype)[:, :-1, None]
    return y.reshape(x.shape)


def softmax(x: Array, order: Array, total: Callable[[Array], Array]) -> Array:
    terms: Array = np.exp(x - x.max(axis=1, keepdims=True))
    return np.divide(terms, total(terms[:, order])[:, None], out=terms)


def lenient_case(operation: str, x: Array, sums: str, **keys: object) -> Case:
    """Its limit lets every result pass, so that only the rule on accuracy can make it red."""
    table = {"operation": operation, "input": x, "arithmetic": {"accumulate": sums}, **keys}
    return cases.from_table(operation, table | {"accept": {"max_abs": "1e30"}}, Path())


def backward_totals(seed: int) -> Trial:
    """A float32 scan of 4 by 8,192 in blocks of 64, with totals summed forward and backward."""
    x = np.random.default_rng(seed).uniform(-8, 8, (4, 8192)).astype(np.float32)
    results = [blocked_scan(x, np.arange(64)[::step], serial) for step in (1, -1)]
    return Trial(lenient_case("scan", x, "float32"), results, np.cumsum(x, axis=1, dtype=float))


def along_rows(operation: str, seed: int, rows: int, elements: int = 1 << 17) -> Trial:
    random = np.random.default_rng([seed, operation == "scan"])
    storage, sums = (FORMATS[name] for name in TYPES[random.integers(len(TYPES))])
    widths = (256, 1024) if sums.name == "float16" else (256, 1024, 8192)
    width = int(random.choice([w for w in widths if w == 256 or rows * w <= elements]))
    x = storage.store(storage.round(INPUTS[random.integers(len(INPUTS))](random, (rows, width))))
    total, wide = (serial, pairwise, in_lanes)[random.integers(3)], x.astype(float)
    if operation == "scan":
        kernel, count, truth = blocked_scan, int(random.choice([32, 64, 128])), wide.cumsum(axis=1)
    else:
        kernel, count, truth = softmax, width, softmax(wide, np.arange(width), pairwise)
    results = [kernel(x.astype(sums.dtype), order, total) for order in orders(random, count)]
    return Trial(lenient_case(operation, x, sums.name), [y.astype(x.dtype) for y in results], truth)


def filtered(seed: int, rows: int, is_normalised: bool = True) -> Trial:
    """Horner's rule in float32, with the entries of each row summed in a random order.

    If it is not normalised, the graph has hubs that amplify their errors into all their neighbours.
    """
    random = np.random.default_rng([seed, 2])
    sources = np.repeat(np.arange(rows), 8)
    targets = (
        (sources + np.tile(np.arange(8), rows)) % rows,  # A band.
        random.integers(rows, size=len(sources)),
        (rows * random.random(len(sources)) ** 4).astype(int),  # With hubs.
    )[random.integers(3) if is_normalised else 2]
    half = scipy.sparse.csr_array((random.random(len(sources)), (sources, targets)), (rows, rows))
    weights = half + half.T
    scales = scipy.sparse.diags_array(weights.sum(axis=1) ** -0.5)
    a = (scales @ weights @ scales if is_normalised else weights / 8).astype(np.float32)
    x = random.normal(size=(rows, int(random.choice([1, 4])))).astype(np.float32)
    coefficients, entries = [2.0**-k for k in range(random.integers(2, 9))], a.tocoo()

    def horner(x: Array) -> Array:
        y = np.zeros_like(x)
        for coefficient in coefficients[::-1]:
            order = random.permutation(entries.nnz)
            terms, y = entries.data[:, None] * y[entries.col], x * coefficient
            np.add.at(y, entries.row[order], terms[order])
        return y

    case = lenient_case(
        "filter", x, "float32", operator=a, coefficients=coefficients, storage="float32"
    )
    return Trial(case, [horner(x) for _ in range(4)], horner(x.astype(float)))


def judged(trial: Trial, y: Array) -> Run:
    """As `verify certify` would record it."""
    options = Options("cpu", budget=1, observer=Witness)
    checked = checks.check_outputs(trial.case, [y], Path(), options)
    assert checked.certificate.verdict != "fail"
    return run_of(checked)


def is_red(trial: Trial, baseline: Run, today: Run) -> bool:
    freedom = functools.partial(degrees_of_freedom, trial.case)
    return any(regression.cause == "accuracy" for regression in compare(baseline, today, freedom))


def reorderings(trial: Trial) -> list[bool]:
    """Whether each is red, of those that change any bits."""
    runs = [judged(trial, y) for y in trial.results]
    return [
        is_red(trial, baseline, today)
        for baseline, today in itertools.permutations(runs, 2)
        if baseline.certificate.outputs[0].sha256 != today.certificate.outputs[0].sha256
    ]


def with_loss(trial: Trial, times: float) -> Array:
    """The second order's errors, at so many times the norm of the first's."""
    first, second = (y.astype(float) - trial.truth for y in trial.results[:2])
    y: Array = trial.truth + second * (times * np.linalg.norm(first) / np.linalg.norm(second))
    return y.astype(trial.results[0].dtype)


def loss_is_red(trial: Trial, times: float) -> bool:
    return is_red(trial, judged(trial, trial.results[0]), judged(trial, with_loss(trial, times)))


def trials(seed: int) -> Iterator[tuple[str, Trial]]:
    rows = ROWS[seed // 2 % len(ROWS)]
    operation = ("scan", "softmax")[seed % 2]
    yield operation, along_rows(operation, seed, rows)
    if seed % 4 == 0:
        yield "backward totals", backward_totals(seed)
        yield "filter", filtered(seed, (24, 100, 1000, 5000)[seed // 4 % 4])
    if seed % 4 == 2:
        yield "filter with amplifying hubs", filtered(seed, 1000, is_normalised=False)


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    found = collections.defaultdict[str, list[bool]](list)
    for seed in range(first, first + SEEDS):
        for name, trial in trials(seed):
            found[f"harmless: {name}"] += reorderings(trial)
            # Rounding to a narrower storage type would undo a loss that is put in so.
            if trial.results[0].dtype == np.float32 and name != "backward totals":
                for times in LOSSES:
                    key = f"{times} times the error: {name}, {len(trial.truth):4} rows"
                    found[key].append(loss_is_red(trial, times))
    counts = {name: f"{sum(reds)} red of {len(reds)}" for name, reds in sorted(found.items())}
    print(json.dumps(counts, indent=2))

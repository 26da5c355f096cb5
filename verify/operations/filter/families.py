"""Operators from seeds, each with an input and a degree-48 polynomial drawn as for the ring."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from verify.io.entries import assemble
from verify.numerics.arrays import Indices, Sparse, sparse
from verify.operations.filter.ring import Generated, ring, with_study_data

PER_ROW = 8  # The most entries that a family draws for each row.
_QUADRANTS = (0.57, 0.19, 0.19, 0.05)  # Those of the Graph500 benchmark.
_WIND = (1.5, 0.5)  # The cell Peclet numbers, along a row and across.
_START_NODES = 8  # The nodes that each channel of the family `web` starts on.
_SPREAD = 10  # A scaled copy's rows differ by up to 2 to this power, either way.


def _stencil(rows: int) -> tuple[Indices, Indices]:
    """The rows and columns of a five-point stencil on a square."""
    side, index = math.isqrt(rows - 1) + 1, np.arange(rows)
    across = index % side
    steps = [(-side, index >= side), (-1, across > 0), (0, index >= 0), (1, across < side - 1)]
    steps += [(side, index >= 0)]
    pairs = [(index[inside & (index + step < rows)], step) for step, inside in steps]
    sources = np.concatenate([at for at, _ in pairs])
    return sources, np.concatenate([at + step for at, step in pairs])


def _grid(rows: int, random: Generator) -> Sparse:
    """The stencil, with a random weight for every entry."""
    sources, targets = _stencil(rows)
    weights = random.uniform(0.05, 0.2, len(sources)) * np.where(sources == targets, -1, 1)
    return assemble(rows, sources, targets, weights)


def _lattice(rows: int, random: Generator) -> Sparse:
    """The square's graph, with weights of 1."""
    sources, targets = _stencil(rows)
    return assemble(rows, sources, targets, 1.0 * (sources != targets))


def _advection(rows: int, random: Generator) -> Sparse:
    """Central differences for diffusion with a wind, and zeros on the boundary."""
    sources, targets = _stencil(rows)
    steps = targets - sources
    wind = np.sign(steps) * np.where(np.abs(steps) == 1, *_WIND)
    return assemble(rows, sources, targets, np.where(steps, 1 - wind / 2, -4.0))


def _random(rows: int, random: Generator) -> Sparse:
    """Each row reads eight rows, drawn uniformly."""
    count = rows * PER_ROW
    targets, weights = random.integers(rows, size=count), random.uniform(-0.15, 0.15, count)
    return assemble(rows, np.arange(count) // PER_ROW, targets, weights)


def _scaled(rows: int, random: Generator) -> Sparse:
    """D^-1 A D, exactly, for the `random` operator A and powers of two in D."""
    a = _random(rows, random)
    d = random.spawn(1)[0].integers(-_SPREAD, _SPREAD + 1, rows)  # The other draws stay the same.
    shifts = d[a.indices] - np.repeat(d, np.diff(a.indptr))
    return sparse(np.ldexp(a.data, shifts), a.indices, a.indptr)


def _edges(rows: int, random: Generator) -> tuple[Indices, Indices]:
    """R-MAT (Chakrabarti, Zhan and Faloutsos, 2004)."""
    sources, targets = np.zeros((2, rows * PER_ROW), np.int64)
    first, second, third = np.cumsum(_QUADRANTS[:3])
    for _ in range((rows - 1).bit_length()):
        draw = random.random(len(sources))
        sources = 2 * sources + (draw >= second)
        targets = 2 * targets + ((draw >= first) ^ (draw >= second) ^ (draw >= third))
    keys = np.sort(sources % rows * rows + targets % rows)
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], rows)


def _web(rows: int, random: Generator) -> Sparse:
    sources, targets = _edges(rows, random)
    return assemble(rows, sources, targets, np.ones(len(sources)))


def _rmat(rows: int, random: Generator) -> Sparse:
    """R-MAT, with each edge normalised by the degrees of both its ends."""
    sources, targets = _edges(rows, random)
    degrees = np.bincount(sources)[sources] * np.bincount(targets)[targets]
    return assemble(
        rows, sources, targets, random.uniform(0.5, 0.8, len(sources)) / np.sqrt(degrees)
    )


_OPERATORS: dict[str, Callable[[int, Generator], Sparse]] = {
    "grid": _grid,
    "random": _random,
    "rmat": _rmat,
    "scaled": _scaled,
    "lattice": _lattice,
    "advection": _advection,
    "web": _web,
}
FAMILIES = ("ring", *_OPERATORS)


def generate(family: str, rows: int, channels: int, derivative: bool, seed: int) -> Generated:
    if family == "ring":
        return ring(rows, channels, derivative, seed)
    random = np.random.default_rng(seed)
    found = with_study_data(_OPERATORS[family](rows, random), channels, derivative, random)
    if family == "web":  # Each channel is a distribution on the sources of a few edges.
        edges = random.integers(found.operator.nnz, size=(_START_NODES, channels))
        found.input[:] = 0.0
        nodes = np.searchsorted(found.operator.indptr, edges, "right") - 1
        np.add.at(found.input, (nodes, np.arange(channels)), 1 / _START_NODES)
    return found

"""Softmax problems, their truth from Arb, and correct softmaxes in other orders."""

from fractions import Fraction
from pathlib import Path

import numpy as np
from flint import arb, ctx, fmpq

from verify.numerics.formats import FORMATS
from verify.numerics.precise import span_of_ball
from verify.operations import cases
from verify.operations.softmax.families import FAMILIES


def softmax_case(x, epsilon=None, storage=None, *, layout=None, accept=None, **arithmetic):
    keys = {"epsilon": epsilon, "storage": storage, "layout": layout, "accept": accept}
    table = {"operation": "rms-softmax" if epsilon else "softmax", "input": x}
    table |= {"arithmetic": arithmetic} | {k: v for k, v in keys.items() if v}
    return cases.from_table("softmax", table, Path())


def drawn(family, shape, storage="float32", seed=0):
    kind = FORMATS[storage]
    return kind.store(kind.round(FAMILIES[family](np.random.default_rng(seed), shape, kind)))


def true_spans(row, epsilon=None):
    """Rationals around each element, 2^-500 apart."""
    with ctx.workprec(2700):
        x, scale = [arb(float(v)) if v > -np.inf else None for v in row], arb(1)
        if epsilon:
            scale = (
                sum(v * v for v in x) / len(x) + fmpq(*Fraction(epsilon).as_integer_ratio())
            ).rsqrt()
        gaps = [None if v is None else (v - float(max(row))) * scale for v in x]
    with ctx.workprec(520):
        terms = [arb(0) if gap is None else gap.exp() for gap in gaps]
        total = sum(terms)
        return [span_of_ball(term / total) for term in terms]


def _scaled(x, epsilon):
    if not epsilon:
        return x
    kind = x.dtype.type
    mean = np.cumsum(x * x, axis=1)[:, -1:] / kind(x.shape[1])
    return x * (1 / np.sqrt(mean + kind(float(Fraction(epsilon)))))


def serial(x, epsilon=None):
    z = _scaled(x, epsilon)
    terms = np.exp(z - z.max(1, keepdims=True))
    return terms / np.cumsum(terms, axis=1)[:, -1:]


def in_base_two(x, epsilon=None):
    z = _scaled(x, epsilon)
    terms = np.exp2((z - z.max(1, keepdims=True)) * x.dtype.type(np.log2(np.e)))
    return terms * (1 / terms.sum(1, keepdims=True))


def online(x, epsilon=None):
    """The running sum is rescaled whenever the maximum rises."""
    z = _scaled(x, epsilon)
    top, total = np.full(len(z), np.finfo(z.dtype).min), np.zeros(len(z), z.dtype)
    for column in z.T:
        top, before = np.maximum(top, column), top
        total = total * np.exp(before - top) + np.exp(column - top)
    return np.exp(z - top[:, None]) / total[:, None]


def tiled(x, epsilon=None, size=32):
    """Each tile subtracts its own maximum, and is rescaled once."""
    z = _scaled(x, epsilon)
    tiles = np.split(z, range(size, z.shape[1], size), axis=1)
    tops = [np.maximum(tile.max(1, keepdims=True), np.finfo(z.dtype).min) for tile in tiles]
    terms = [np.exp(tile - top) for tile, top in zip(tiles, tops, strict=True)]
    pairs = list(zip(terms, (np.exp(top - np.max(tops, axis=0)) for top in tops), strict=True))
    total = sum(own.sum(1, keepdims=True) * weight for own, weight in pairs)
    return np.concatenate([own * (weight / total) for own, weight in pairs], axis=1)


FORMS = (serial, in_base_two, online, tiled)


def in_sums(form, x, epsilon=None, sums=np.float32):
    with np.errstate(all="ignore"):
        return form(x.astype(sums), epsilon).astype(x.dtype)

"""Scan problems, their exact truth, and correct scans in other orders."""

import itertools
from fractions import Fraction
from pathlib import Path

import numpy as np

from verify.numerics.formats import FORMATS
from verify.operations import cases
from verify.operations.scan.families import FAMILIES


def scan_case(x, storage=None, *, layout=None, model=None, accept=None, **arithmetic):
    keys = {"storage": storage, "layout": layout, "model": model, "accept": accept}
    table = {"operation": "scan", "input": x, "arithmetic": arithmetic}
    return cases.from_table("scan", table | {k: v for k, v in keys.items() if v}, Path())


def scan(*arguments, **keys):
    return scan_case(*arguments, **keys).problem


def drawn(family, shape, storage, seed=0):
    kind = FORMATS[storage]
    return kind.store(kind.round(FAMILIES[family](np.random.default_rng(seed), shape, kind)))


def exact_sums(row):
    return list(itertools.accumulate(Fraction(float(x)) for x in row))


def serial(x):
    return np.cumsum(x, axis=1, dtype=x.dtype)


def blocked(x, size=64):
    y = np.empty_like(x)
    for start in range(0, x.shape[1], size):
        carry = y[:, start - 1 : start] if start else x.dtype.type(0)
        y[:, start : start + size] = carry + serial(x[:, start : start + size])
    return y


def doubling(x):
    y = x.copy()
    for n in range((x.shape[1] - 1).bit_length()):
        y[:, 1 << n :] = y[:, 1 << n :] + y[:, : -(1 << n)]
    return y


def tree(x):
    """Work-efficient: pairs are summed and scanned, and the rest is filled in."""
    if x.shape[1] < 2:
        return x
    y = x.copy()
    y[:, 1::2] = tree(x[:, : x.shape[1] - 1 : 2] + x[:, 1::2])
    y[:, 2::2] += y[:, 1:-1:2]
    return y


ORDERS = (serial, blocked, doubling, tree)


def in_sums(order, x, sums=np.float32):
    with np.errstate(all="ignore"):
        return order(x.astype(sums)).astype(x.dtype)

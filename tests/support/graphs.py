"""The karate club, and what the trials of graph libraries share."""

import functools
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.sparse.linalg
from scipy.sparse.linalg import eigsh

from verify import Filter, check

ACCEPT = {"relative": "1e-12"}

KARATE = nx.karate_club_graph()  # It has weights.
W = nx.to_scipy_sparse_array(KARATE, dtype=float)
X = np.random.default_rng(1).normal(size=(34, 2))


def verdict(problem, y):
    return check(problem, y, backend="cpu").verdict


def heat(weights, t, transform="normalized-laplacian", x=X, accept=ACCEPT):
    return Filter(weights, x, transform=transform, function="exp", t=t, accept=accept)


def seed_lanczos(monkeypatch, seed):
    start = np.random.default_rng(seed).normal(size=34)
    monkeypatch.setattr(scipy.sparse.linalg, "eigsh", functools.partial(eigsh, v0=start))


def passed_case(verify, path, keys):
    """The certificate of `verify case` on a matrix file, which must pass."""
    Path("case.toml").write_text(
        f"operation = 'filter'\noperator = '{path}'\ninput = {{ channels = 4, seed = 1 }}\n{keys}"
    )
    ran = verify("case", "case.toml", "--backend", "cpu", "--json")
    assert (ran.status, ran.json["verdict"]) == (0, "pass")
    return ran.json

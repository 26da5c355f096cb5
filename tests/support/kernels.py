"""Correct kernels, written apart from the product, for arrays of any library."""

import numpy as np


def horner(A, X, C):
    Y = 0 * X
    for k in reversed(range(len(C))):
        Y = A @ Y + X @ C[k].T
    return Y


def ascending(A, X, C):
    Y = X @ C[0].T
    for k in range(1, len(C)):
        X = A @ X
        Y = Y + X @ C[k].T
    return Y


def dense(A, X, C):
    A, Y = A.toarray(), 0 * X
    for term in np.einsum("ij,klj->kil", X, C)[::-1]:
        Y = term + A @ Y
    return Y


def scattering(A, X, C):
    """By columns, as a kernel with atomic additions does."""
    A, Y = A.tocsc().tocoo(), 0 * X
    for c in C[::-1]:
        Y, previous = X @ c.T, Y
        np.add.at(Y, A.row[::-1], (A.data[:, None] * previous[A.col])[::-1])
    return Y


def apart(A, X, C, E, theta):
    Y = dY = 0 * X
    for k in reversed(range(len(C))):
        Y, dY = A @ Y + theta * (E @ Y) + X @ C[k].T, A @ dY + theta * (E @ dY) + E @ Y
    return Y, dY


def narrow_state(A, X, C):
    """Sums in float32, and a state in the type of X."""
    Y = 0 * X
    for c in C[::-1].astype(np.float32):
        Y = (A @ Y.astype(np.float32) + X.astype(np.float32) @ c.T).astype(X.dtype)
    return Y


def chebyshev(a, x, c):
    """The forward recurrence, on the interval from 0 to 2."""
    older, state = x, a @ x - x
    y = c[0] * older + c[1] * state
    for coefficient in c[2:]:
        older, state = state, 2 * (a @ state - state) - older
        y += coefficient * state
    return y


def softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)

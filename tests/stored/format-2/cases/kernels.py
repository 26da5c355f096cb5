def horner(A, X, C):
    Y = 0 * X
    for c in C[::-1]:
        Y = A @ Y + X @ c.T
    return Y


def short(A, X, C):
    return horner(A, X, C[:-1])

def horner(A, X, C):
    Y = X @ C[-1].T
    for c in C[-2::-1]:
        Y = A @ Y + X @ c.T
    return Y


def with_derivative(A, X, C, E, theta):
    B = A + theta * E
    Y, dY = X @ C[-1].T, 0 * X
    for c in C[-2::-1]:
        Y, dY = B @ Y + X @ c.T, B @ dY + E @ Y
    return Y, dY

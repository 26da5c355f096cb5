import torch


def horner(A, X, C):
    Y = X @ C[-1].T
    for c in C[:-1].flip(0):
        Y = torch.addmm(X @ c.T, A, Y)
    return Y

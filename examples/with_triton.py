import triton
import triton.language as tl


@triton.jit
def add_row(indptr, indices, a, y, out, q, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    total = tl.load(out + row * q + lanes, lanes < q)
    for at in range(tl.load(indptr + row), tl.load(indptr + row + 1)):
        total += tl.load(a + at) * tl.load(y + tl.load(indices + at) * q + lanes, lanes < q)
    tl.store(out + row * q + lanes, total, lanes < q)


def horner(A, X, C):
    (n, q), Y = X.shape, X @ C[-1].T
    for c in C[:-1].flip(0):
        out = X @ c.T
        add_row[(n,)](A.crow_indices(), A.col_indices(), A.values(), Y, out, q, BLOCK=64)
        Y = out
    return Y

import cupy

step = cupy.ElementwiseKernel(
    "raw int32 indptr, raw int32 indices, raw T a, raw T y, T term, int32 q",
    "T out",
    """
    out = term;
    for (int at = indptr[i / q]; at < indptr[i / q + 1]; ++at)
      out += a[at] * y[indices[at] * q + i % q];
    """,
)


def horner(A, X, C):
    Y = X @ C[-1].T
    for c in C[-2::-1]:
        Y = step(A.indptr, A.indices, A.data, Y, X @ c.T, X.shape[1])
    return Y

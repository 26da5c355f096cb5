import jax


@jax.jit
def horner(A, X, C):
    def step(Y, c):
        # On a GPU the default precision is TF32, which fails as float32.
        return A @ Y + jax.numpy.matmul(X, c.T, precision="highest"), None

    return jax.lax.scan(step, 0 * X, C, reverse=True)[0]

import jax


def attention(q, k):
    return jax.nn.softmax(q @ k.T) @ k

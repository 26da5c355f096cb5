"""Each of JAX's covered primitives has its true formula, and so has its gradient."""

from functools import partial

import numpy as np
import pytest

from tests.support.lowerings import assert_lowered, drawn, each
from verify.backends.libraries import jax_with_64_bits

jax = pytest.importorskip("jax")
jnp, lax, nn = jax.numpy, jax.lax, jax.nn
pytestmark = [pytest.mark.long, pytest.mark.usefixtures("_quick_xla")]

M, V, T = (4, 6), (6,), (2, 3, 4)
INDEX, BEYOND = np.array([3, 0, 0, -1, 2]), np.array([3, 9, 1, -7])
MASK = np.arange(24).reshape(4, 6) % 5 < 2


@jax.custom_vjp
def clipped_gradient(x):
    return jnp.sin(x)


clipped_gradient.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (jnp.clip(g * x, -0.3, 0.3),))


def calls(x):
    halved = jax.custom_jvp(jnp.tanh)
    halved.defjvps(lambda g, y, x: g / 2)
    jax.debug.callback(lambda x: None, x)
    return jax.checkpoint(lambda x: halved(x) * clipped_gradient(x))(x) * lax.stop_gradient(x)


def scans(x, v):
    def step(carry, row):
        state, count = carry
        state = lax.cond(count % 2, jnp.sin, jnp.tanh, state * v + row)
        return (state, count + 1), (state.sum(), count, row.argmax())

    unrolled = lax.fori_loop(0, 4, lambda i, y: y.at[i].set(x[i] * y[i - 1]), x)
    parallel = lax.associative_scan(jnp.add, x[:3])
    return lax.scan(step, (v, 0), x, reverse=True), unrolled, parallel


def branches(x):
    def row(v):
        return lax.switch(v.argmax() - 1, [jnp.sin, jnp.exp, lambda v: v * v], v)

    return lax.map(row, x), jax.vmap(row)(x), lax.cond(x.sum() > 0, jnp.log, jnp.abs, x * x)


def whiles(x):
    counted = lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * x), (0, x))
    return counted, lax.while_loop(lambda y: jnp.abs(y).max() > 0.1, lambda y: y / 2, x)


def gathers(x, t):
    modes = [
        x.at[BEYOND].get(mode="clip"),
        x.at[BEYOND].get(mode="fill", fill_value=0.5),
        x[BEYOND],
    ]
    window = jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (3,)))(
        x, jnp.array([0, 5, 2, 1])
    )
    return (
        *modes,
        window,
        x[INDEX[:, None], INDEX],
        t[:, INDEX % 3, 1:3],
        t[INDEX % 2, :, INDEX],
        x[MASK],
    )


def scatters(x, v):
    rows, at = x[INDEX] + v, x.at[INDEX]
    unique = x.at[jnp.array([2, 0]), 1:4]
    sets = x.at[BEYOND].set(x * 2), at.set(1.5), unique.multiply(v[:3], unique_indices=True)
    clipped = x.at[BEYOND].add(v, mode="clip"), x.at[:, 2].subtract(v[:4]), x.at[:].set(v)
    batched = jax.vmap(lambda row, i: row.at[i].add(row[0]))(x, INDEX[:4])
    segments = jax.ops.segment_sum(x, BEYOND, 4)
    return at.add(rows), at.max(rows), at.min(rows), sets, clipped, batched, segments


def by_data(x, v):
    top, places = lax.top_k(x, 2)
    at = v.argmax()
    slices = lax.dynamic_slice(x, (at, at), (2, 3)), lax.dynamic_update_slice(x, top, (0, at))
    chosen = jnp.take_along_axis(x * v, places, 1), jnp.take(x, places, 0, fill_value=0.0)
    routed = jnp.zeros_like(x).at[jnp.arange(4)[:, None], places].set(top)
    return top, slices, chosen, routed, nn.one_hot(places, 6), v.at[places].add(top), places // 2


def convolution(strides=(1, 1), padding="SAME", **options):
    return partial(lax.conv_general_dilated, window_strides=strides, padding=padding, **options)


def pools(x):
    window, steps = (1, 3, 2, 1), (1, 2, 1, 1)
    spread = {"base_dilation": (1, 2, 1, 1), "window_dilation": (1, 1, 2, 1)}
    return (
        lax.reduce_window(x, -jnp.inf, lax.max, window, steps, "SAME"),
        lax.reduce_window(x, jnp.inf, lax.min, window, window, "VALID"),
        lax.reduce_window(
            x, 0.0, lax.add, window, steps, ((0, 0), (1, 2), (0, 1), (0, 0)), **spread
        ),
    )


def attention(q, k, v):
    """JAX's own takes its softmax in float32."""
    weights = nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k), where=np.tri(5, dtype=bool))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


IMAGE, NHWC = (2, 4, 7, 6), ("NHWC", "HWIO", "NHWC")
CASES = {
    "functions": (
        each("exp expm1 exp2 sin cos tan sinh cosh tanh arcsinh square reciprocal", jnp),
        M,
    ),
    "logarithms": (
        lambda x: [lax.rsqrt(y := 2 + x * x), each("log log1p sqrt arccosh", jnp)(y)],
        M,
    ),
    "steps": (lambda x: [each("abs sign floor ceil trunc rint", jnp)(3 * x), lax.round(3 * x)], M),
    "binary": (each("add subtract divide maximum minimum fmod remainder logaddexp", jnp), M, V),
    "powers": (lambda x, v: (x**3, x**-2, jnp.abs(x) ** 1.5, jnp.abs(x) ** v, 2**x), M, V),
    "choices": (
        lambda x, v: (
            jnp.where((x >= v) ^ MASK, x, v),
            jnp.clip(x, -0.5, v),
            lax.clamp(-0.2, x, 0.4),
        ),
        M,
        V,
    ),
    "casts": (lambda x: ((9 * x).astype(jnp.int8) * 2 + x, x.astype(bool), jnp.isfinite(x)), M),
    "activations": (each("relu gelu silu softplus log_sigmoid elu mish leaky_relu glu", nn), M),
    "softmax": (each("softmax log_softmax logsumexp standardize", nn, axis=1), T),
    "exact gelu": (partial(nn.gelu, approximate=False), M),
    "reductions": (each("sum prod max min mean std argmax argmin", jnp, axis=1), T),
    "truths": (lambda x: (jnp.any(x > 1, 0), jnp.all(x < 1, 1), jnp.sum(x, where=x > 0)), M),
    "running": (each("cumsum cumprod cummax cummin cumlogsumexp", lax, axis=1, reverse=True), M),
    "sorts": (
        lambda x: (each("sort argsort", jnp, descending=True)(x), jnp.sort(x, 0), x.argsort()),
        M,
    ),
    "moves": (
        lambda t: (t.T[::-1, 1::2], jnp.tile(t, (2, 1)), jnp.split(t, [1, 1], 2), jnp.unstack(t)),
        T,
    ),
    "joins": (
        lambda x, v: (jnp.stack([x, x * v], 1), jnp.vstack([x, v]), jnp.roll(x, 2), jnp.tril(x)),
        M,
        V,
    ),
    "padding": (
        lambda x: (lax.pad(x, x[0, 0], [(1, -2, 1), (-1, 2, 2)]), lax.reshape(x, (8, 3), (1, 0))),
        M,
    ),
    "products": (
        lambda t, x: (t @ x, jnp.einsum("bij,bik->kbj", t, t), jnp.outer(x, x[0]), x[0] @ x[1]),
        T,
        M,
    ),
    "dot_general": (
        partial(lax.dot_general, dimension_numbers=(((3, 0), (0, 2)), ((2,), (1,)))),
        (2, 3, 4, 5),
        (5, 4, 2, 6),
    ),
    "attention": (attention, *[(2, 5, 2, 4)] * 3),
    "convolution": (convolution((2, 1), dimension_numbers=NHWC), IMAGE, (3, 2, 6, 5)),
    "groups": (convolution(feature_group_count=2, rhs_dilation=(2, 1)), IMAGE, (6, 2, 2, 3)),
    "batch groups": (convolution(batch_group_count=2), IMAGE, (6, 4, 2, 2)),
    "transposed": (
        convolution((1, 2), ((2, -1), (-1, 3)), lhs_dilation=(2, 3)),
        IMAGE,
        (3, 4, 3, 2),
    ),
    "one axis": (lambda a, v: jnp.convolve(a, v, "same"), (9,), (4,)),
    "pools": (pools, IMAGE),
    "gathers": (gathers, M, T),
    "scatters": (scatters, M, V),
    "indices from data": (by_data, M, V),
    "calls": (calls, M),
    "scans": (scans, M, V),
    "branches": (branches, M),
    "a gradient inside": (jax.grad(lambda x: jnp.sum(nn.softmax(x) * jnp.tanh(x))), M),
}


@pytest.mark.parametrize("name", [*CASES, "while"])
def test_the_graph_gives_what_jax_gives(name):
    function, *args = CASES.get(name, (whiles, M))
    with jax_with_64_bits():
        args = list(map(jnp.asarray, drawn(*args)))
        assert_lowered(jax.jit(function), args, backward=name in CASES)

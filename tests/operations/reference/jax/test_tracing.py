"""What a JAX reference may do, what is refused, and how its kernel is called."""

import inspect
import pickle  # noqa: F401 (a probe's command uses it)
import re
from functools import partial

import numpy as np
import pytest

import verify
from tests.support.quick import unaudited_verdict as verdict
from verify.backends.libraries import jax_with_64_bits

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax
X, W = np.random.default_rng(0).standard_normal((2, 4, 8), np.float32)


@pytest.fixture(autouse=True)
def on_the_cpu(request):
    wanted = "gpu" if request.node.get_closest_marker("gpu") else "cpu"
    if wanted == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("this JAX cannot use the GPU")
    if wanted == "cpu":
        request.getfixturevalue("_quick_xla")
    with jax.default_device(jax.devices(wanted)[0]):
        yield


@pytest.mark.long
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: jnp.arctan(x), "atan: this operator is not covered"),
        (lambda x: jnp.arctan(x), "atan: this operator is not covered"),  # JAX has kept its jaxpr.
        (lambda x: jax.pure_callback(np.sin, x, x), "pure_callback: this operator is not"),
        (lambda x: x.view(jnp.int32), "bitcast_convert_type: this operator is not"),
        (lambda x: x + jax.random.uniform(jax.random.key(0)), "a random draw"),
        (lambda x: x * x.sum().item(), "data leaves the trace"),
        (lambda x: x * np.asarray(x), "data leaves the trace"),
        (lambda x: (x * 999).astype(jnp.int8), "beyond the range of int8"),
        (lambda x: x.at[np.array([1, 1])].set(x[:2]), "an index is set twice"),
        (lambda x: x.at[1].apply(jnp.sin), "a function that is applied at indices"),
        (lambda x: lax.fori_loop(0, 10**6, lambda _, y: -y, x), "over 500,000 operators"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(function, cause):
    line = f"(test_tracing.py, line {function.__code__.co_firstlineno}: "
    with pytest.raises(verify.InputError, match=f"{re.escape(cause)}.* {re.escape(line)}"):
        verify.Reference(function, (jnp.asarray(X),))


def test_a_draw_by_numpy_is_refused():
    with pytest.raises(verify.InputError, match="another function each time"):
        verify.Reference(lambda x: x + np.random.default_rng().normal(), (jnp.asarray(X),))


@pytest.mark.long
def test_trees_keywords_and_lengths_with_given_cotangents():
    def layer(params, x, lengths, *, scale):
        h = jnp.tanh(x @ params["w"].T + params["b"]) * scale
        return {"y": jnp.stack([h[:n].sum(0) for n in lengths]), "best": h.argmax()}

    params, lengths, seed = {"w": W, "b": W[:, 0]}, np.array([1, 3]), X[:2, :4]
    problem = verify.Reference(layer, (params, X, lengths), {"scale": 0.1}, backward=seed)
    of_floats = partial(layer, lengths=lengths, scale=0.1)
    gradients = jax.vjp(lambda *args: of_floats(*args)["y"], params, X)[1](seed)
    assert (problem.cotangents[0] == seed).all()
    assert verdict(problem, (of_floats(params, X), gradients)) == "pass"
    assert verdict(problem, (of_floats(params, X), gradients[::-1])) == "fail"


@pytest.mark.long
def test_a_kernels_own_gradient_is_judged_and_its_probe_replays():
    @jax.custom_vjp
    def kernel(x):
        return jnp.tanh(x)

    def backward(x, g):
        return (g * (1 - jnp.tanh(jnp.clip(x, -3, 3)) ** 2),)

    def reference(x):
        return jnp.tanh(x)

    kernel.defvjp(lambda x: (jnp.tanh(x), x), backward)
    problem = verify.Reference(reference, (jnp.asarray(X),), backward=True)
    failure = verify.check(problem, kernel, audit=False).function.probes.failure
    assert failure.verdict == "fail" and "gradient of x" in failure.reason
    with pytest.raises(AssertionError, match="FAIL"):
        exec(failure.command, globals() | locals())


@pytest.mark.long
def test_in_bfloat16_a_kernel_may_be_more_accurate_but_not_of_another_type():
    """JAX rounds the 0.1 of the reference to bfloat16, and this kernel keeps it in float32."""

    def kernel(x, w, factor=0.1):
        return (jnp.dot(x, w.T, preferred_element_type=jnp.float32) * factor).astype(x.dtype)

    x, w = jnp.asarray(X, jnp.bfloat16), jnp.asarray(W, jnp.bfloat16)
    problem = verify.Reference(lambda x, w: x @ w.T * 0.1, (x, w), backward=True)
    assert verdict(problem, jax.jit(kernel), probes=False) == "pass"
    assert verdict(problem, partial(kernel, factor=0.11)) == "fail"
    wide = verify.check(problem, lambda x, w: kernel(x, w).astype(jnp.float32))
    assert wide.verdict == "fail" and 'set result = "float32"' in wide.reason


@pytest.mark.parametrize(
    ("dtype", "function", "scale", "shift", "of_narrow", "of_wrong"),
    [
        ("bfloat16", lambda t: 0.999**t, 100, 0, "pass", "fail"),
        ("bfloat16", lambda x: x - 1.001, 0.01, 1, "pass", "fail"),
        ("bfloat16", lambda x: x - 257, 10, 256, "pass", "fail"),
        ("float16", lambda p: jnp.log(p + 1e-8), 1, 0, "undecided", "fail"),
        ("float16", lambda x: x * 2e-8, 1000, 0, "undecided", "fail"),
        ("float16", lambda x: x / 65536, 1000, 0, "undecided", "suspect"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_a_number_that_16_bits_would_make_whole_or_infinite_keeps_its_value(
    dtype, function, scale, shift, of_narrow, of_wrong
):
    """In float16 JAX's own results are infinite or zero, which is no pass."""
    x, function = jnp.asarray(np.maximum(X, 0) * scale + shift, dtype), jax.jit(function)
    narrow, wide = function(x), function(x.astype(jnp.float32)).astype(dtype)
    problem = verify.Reference(function, (x,))
    assert [verdict(problem, y) for y in (wide, narrow, wide + 8)] == ["pass", of_narrow, of_wrong]


def test_a_whole_number_that_16_bits_hold_allows_no_error():
    x = jnp.asarray(1 + abs(X) / 50, jnp.bfloat16)
    problem = verify.Reference(lambda x: x - 1, (x,))
    assert (verdict(problem, x - 1), verdict(problem, x - 1 - 0.001)) == ("pass", "fail")


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_fused_attention_may_use_its_stored_output_and_logsumexp(dtype):
    """JAX's own attention multiplies the values by the weights, and its gradient the other way."""
    times = partial(jnp.einsum, preferred_element_type=jnp.float32)

    @jax.jit
    def fused(q, k, v, g, scale):
        s = times("bqhd,bkhd->bhqk", q, k) * 32**-0.5
        o = times("bhqk,bkhd->bqhd", jax.nn.softmax(s).astype(q.dtype), v).astype(q.dtype)
        p = jnp.exp(s - jax.nn.logsumexp(s, -1, keepdims=True))
        d_p = times("bqhd,bkhd->bhqk", g, v) - times("bqhd,bqhd->bhq", g, o)[..., None]
        d_s = (p * d_p * scale).astype(q.dtype)
        d_q, d_k = times("bhqk,bkhd->bqhd", d_s, k), times("bhqk,bqhd->bkhd", d_s, q)
        d_v = times("bhqk,bqhd->bkhd", p.astype(q.dtype), g)
        return [y.astype(q.dtype) for y in (o, d_q, d_k, d_v)]

    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 64, 1, 32))
    args = [jnp.asarray(x, dtype) for x in (4 * q, 4 * k, v + 3)]
    problem = verify.Reference(jax.jit(jax.nn.dot_product_attention), args, backward=True)
    assert verdict(problem, fused(*args, *problem.cotangents, 32**-0.5)) == "pass"
    assert verdict(problem, fused(*args, *problem.cotangents, 1 / 4)) in ("suspect", "fail")


def test_a_problem_in_float64_keeps_its_type_outside_the_context():
    with jax_with_64_bits():
        problem = verify.Reference(jnp.exp, (jnp.asarray(X, jnp.float64),))
    assert verdict(problem, jax.jit(jnp.exp, donate_argnums=0), probes=False) == "pass"
    assert verdict(problem, lambda x: jnp.exp(x.astype(jnp.float32)).astype(x.dtype)) == "fail"


def test_subnormal_numbers_may_be_flushed_as_xla_does():
    x = jnp.asarray([[1e-30, 1.0]])
    assert verdict(verify.Reference(lambda x: x * 1e-9, (x,)), x * 1e-9) == "pass"
    half = jnp.asarray([[1e-3, 1.0]], jnp.float16)
    assert (
        verdict(verify.Reference(lambda x: x / 64, (half,)), (half / 64).at[0, 0].set(0)) == "fail"
    )


@pytest.mark.long
@pytest.mark.parametrize("backward", [False, True])
def test_a_weakly_typed_argument_stays_so(backward):
    def scaled(x, scale):
        return x * scale

    args = jnp.asarray(X, jnp.bfloat16), 1 / jnp.sqrt(67.0)
    problem = verify.Reference(scaled, args, backward=backward)
    assert backward or verdict(problem, scaled(*args)) == "pass"
    assert verdict(problem, lambda x, s: (x * s).astype(x.dtype), probes=not backward) == "pass"
    assert verdict(problem, lambda x, s: (x * s * 1.1).astype(x.dtype)) == "fail"


class Weights:
    def __init__(self, w):
        self.w = w


def test_a_gradient_or_an_update_that_cannot_be_judged_is_refused():
    x = jnp.asarray(X)
    with pytest.raises(verify.InputError, match=r"backward: p\.w is in an object"):
        verify.Reference(lambda x, p: x * p.w, (x, Weights(x)), backward=True)
    with pytest.raises(verify.InputError, match=r"changes p\['w'\]"):
        verify.Reference(lambda x, p: p.update(w=p["w"] + x) or x, (x, {"w": x}))
    with pytest.raises(verify.InputError, match="changes lengths"):
        verify.Reference(lambda x, lengths: lengths.fill(0) or x, (x, np.arange(3)))


def test_arithmetic_on_a_float32_scalar_is_traced():
    beta = np.float32(0.999)
    problem = verify.Reference(lambda x, b: x / (1 - b**3), (jnp.asarray(X), beta))
    assert verdict(problem, np.float32(X / (1 - float(beta) ** 3))) == "pass"


@pytest.mark.long
@pytest.mark.parametrize(
    "function",
    [
        lambda x, p, q: x @ (W.T @ W),
        jax.jit(lambda x, q: x @ W.T.dot(W)),
        jax.vmap(lambda x: x * np.einsum("ij,ij->j", W, W)),
        lambda x, p, q: x * (p.w - p.w.mean()),
        lambda x, p, q: x * (q.astype(np.float32) * 0.1).sum(),
    ],
)
def test_arithmetic_that_numpy_does_in_a_jax_reference_is_refused(function):
    def reference(x, p, q):
        return function(*{1: (x,), 2: (x, q), 3: (x, p, q)}[count])

    count = len(inspect.signature(function).parameters)
    with pytest.raises(verify.InputError, match=r"NumPy computes this.* \(test_tracing.py, line"):
        verify.Reference(reference, (jnp.asarray(X), Weights(W), np.arange(8)))


@pytest.mark.long
def test_numpys_arrays_may_be_moved_about_and_handed_to_jax():
    square = jax.jit(lambda w: w.T @ w)

    def reference(x, lengths):
        moved = W * x + np.concatenate([W[2:], -W[:2]]) * x
        return moved @ square(W) + (jnp.asarray(W) * 0.1)[: np.cumsum(lengths)[-1]]

    args = jnp.asarray(X), np.array([1, 3])
    assert verdict(verify.Reference(reference, args), reference(*args)) == "pass"


@pytest.mark.gpu
def test_on_a_gpu_tf32_is_found_unless_it_is_declared():
    a, b = jnp.asarray(np.random.default_rng(0).standard_normal((2, 256, 256), np.float32))
    problem = verify.Reference(jnp.matmul, (a, b))
    assert verdict(problem, jnp.matmul(a, b, precision="highest")) == "pass"
    assert verdict(problem, jnp.matmul(a, b)) in ("suspect", "fail")
    declared = verify.Reference(jnp.matmul, (a, b), arithmetic={"matmul": "tf32"})
    assert verdict(declared, jnp.matmul(a, b)) == "pass"


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_on_a_gpu_a_softmax_passes_with_its_gradient_and_probes(dtype):
    def kernel(x):
        return jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype)

    x = jnp.asarray(np.random.default_rng(0).standard_normal((64, 512)), dtype)
    problem = verify.Reference(jax.jit(jax.nn.softmax), (x,), backward=True)
    assert verdict(problem, jax.jit(kernel)) == "pass"
    assert verdict(problem, lambda x: kernel(x * 1.25)) == "fail"

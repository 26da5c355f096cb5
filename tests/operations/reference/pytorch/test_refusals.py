"""What has no truth, or hides it, is refused with its name and the user's line."""

import contextlib
import random
import re

import numpy as np
import pytest

import verify
from verify import limits

torch = pytest.importorskip("torch")
F = torch.nn.functional
X = torch.linspace(0.5, 2, 16).view(4, 4)

REFUSED = {
    "aten._fft_r2c.*not covered": lambda x: torch.fft.rfft(x).real,
    "aten.lgamma.*not covered": lambda x: x.lgamma(),
    "aten.sin.*not covered on complex": lambda x: torch.complex(x, x).sin().real,
    "aten._sparse_softmax.*not covered on sparse": lambda x: torch.sparse.softmax(x.to_sparse(), 1),
    "aten.randn_like.*random draw": lambda x: x + torch.randn_like(x),
    "aten.bernoulli.*random draw": lambda x: F.dropout(x, 0.5),
    "aten.randperm.*random draw": lambda x: x[torch.randperm(4)],
    r"numpy\(\) takes float data": lambda x: torch.from_numpy(x.numpy() * 2),
    "NumPy takes float data": lambda x: torch.tensor(np.asarray(x.exp())),
    r"item\(\) takes float data": lambda x: x / x.max().item(),
    r"item\(\) takes float data out": lambda x: x * float(x[0, 0]),
    r"tolist\(\) takes float data": lambda x: x * x.tolist()[0][0],
    "a list of tensors takes float data": lambda x: torch.tensor([x.sum(), x.max()]),
    r"data_ptr\(\)": lambda x: x + x.data_ptr() % 2,
    "the bits of floats": lambda x: x.view(torch.int32) >> 23,
    "beyond the range of torch.int8": lambda x: (x * 100).to(torch.int8),
    "aten.sub.*beyond the range of torch.uint8": lambda x: (x > 1).byte() - 1,
    "aten.topk.*sorted=False": lambda x: x.topk(2, sorted=False).values,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause_and_the_users_line(cause):
    function = REFUSED[cause]
    with pytest.raises(verify.InputError, match=cause) as raised:
        verify.Reference(function, (X,))
    assert re.search(
        rf"\(test_refusals.py, line {function.__code__.co_firstlineno}: .*lambda x",
        str(raised.value),
    )


def test_the_users_code_cannot_swallow_a_refusal():
    def careful(x):
        with contextlib.suppress(Exception):
            return x / x.max().item()
        return x

    with pytest.raises(verify.InputError, match=r"return x / x\.max\(\)\.item\(\)"):
        verify.Reference(careful, (X,))


def test_an_opaque_operator_is_refused():
    with torch.library._scoped_library("opaque", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: 2 * x, "CPU")
        with pytest.raises(verify.InputError, match=r"opaque\.twice.*not covered"):
            verify.Reference(lambda x: torch.ops.opaque.twice(x), (X,))


@pytest.mark.parametrize("draw", [random.random, np.random.rand], ids=["Python", "NumPy"])
def test_a_draw_outside_pytorch_is_refused(draw):
    with pytest.raises(verify.InputError, match="draws random numbers with Python or NumPy"):
        verify.Reference(lambda x: x * draw(), (X,))


def test_what_takes_no_float_data_out_is_traced():
    def function(x, count):
        scale = torch.tensor(4.0).rsqrt().item()
        return F.dropout(x[: count.item()], 0.5, training=False) * scale

    problem = verify.Reference(function, (X, torch.tensor(3)))
    assert verify.check(problem, X[:3] / 2, budget=1).verdict == "pass"


@pytest.mark.parametrize(
    ("function", "backward", "cause"),
    [
        (lambda x: 1.5, False, "must return tensors"),
        (lambda x: x[:0], False, "no tensor that has any elements"),
        (lambda x: x.argmax(), True, "no output of the reference has a gradient"),
        (lambda x: x * 2, torch.ones(3), r"has the shape \(3,\), not \(4, 4\)"),
        (lambda x: torch.complex(x, x), False, "complex64 is not covered"),
    ],
)
def test_what_gives_nothing_to_judge_is_refused(function, backward, cause):
    with pytest.raises(verify.InputError, match=cause):
        verify.Reference(function, (X,), backward=backward)


def test_a_loop_is_stopped_as_soon_as_it_passes_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "GRAPH_NODES", 1000)
    steps = []

    def endless(x):
        while True:
            steps.append(x := x.sin())

    with pytest.raises(verify.InputError, match=r"over 1,000 steps, the limit.*x\.sin\(\)"):
        verify.Reference(endless, (X,))
    assert 990 < len(steps) < 1000


def test_a_long_loop_is_counted_before_it_is_recorded(monkeypatch):
    monkeypatch.setattr("verify.operations.reference.pytorch.tracing._PATIENCE", 50)
    monkeypatch.setattr(limits, "REFERENCE_OPERATORS", 1000)
    monkeypatch.setattr(limits, "GRAPH_NODES", 200)
    kept = torch.ones(())

    def loop(x, steps):
        for _ in range(steps):
            x = x.sin()
        return x * kept.add_(1)

    with pytest.raises(verify.InputError, match=r"over 1,000 operators, the limit.*x\.sin\(\)"):
        verify.Reference(loop, (X, 2000))
    problem = verify.Reference(loop, (X, 100))
    assert kept == 1 and verify.check(problem, loop(X, 100), budget=1).verdict == "pass"


def test_a_tensor_beyond_the_limit_is_refused_before_it_is_made():
    with pytest.raises(verify.InputError, match="elements in one tensor"):
        verify.Reference(lambda x: x[0, 0].expand(1 << 17, 1 << 16), (X,))

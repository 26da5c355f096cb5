"""Arguments that are objects, that share memory, or whose entries are replaced."""

import argparse
import functools
import logging
from collections import namedtuple

import numpy as np
import pytest

import verify

X = np.random.default_rng(0).standard_normal((4, 8), np.float32)
Pair = namedtuple("Pair", "a b")


class Plain:
    def __init__(self, a):
        self.a, self.steps, self.itself = a, 0, self

    @functools.cached_property
    def scale(self):
        return 2.0


class Slotted:
    __slots__ = ("a",)

    def __init__(self, a):
        self.a = a


@pytest.fixture(params=["numpy", "torch"])
def array(request):
    return np.array if request.param == "numpy" else pytest.importorskip("torch").tensor


def checked(problem, kernel):
    return verify.check(problem, kernel, audit=False, probes=False)


def updates(x, p):
    p.a += x


def replaces(x, p):
    p.a = p.a + x


def counts(x, p):
    p.steps += 1


def replaces_an_entry(x, p):
    p["a"] = p["a"] + x


CHANGES = [
    (updates, Plain, "p.a"),
    (updates, lambda a: type("Class", (), {"a": a}), "p.a"),
    (replaces, Plain, "p.a"),
    (replaces, Slotted, "p.a"),
    (replaces, lambda a: argparse.Namespace(a=a), "p.a"),
    (counts, Plain, "p.steps"),
    (replaces_an_entry, lambda a: {"a": a}, "p['a']"),
    (lambda x, p: p.update(b=x + 1), lambda a: {"a": a}, "p['b']"),
    (lambda x, p: p.append(x + 1), lambda a: [a], "p[1]"),
    (lambda x, p: p.pop(), lambda a: [a], "p[0]"),
]


@pytest.mark.parametrize(("change", "holder", "name"), CHANGES)
def test_a_change_that_cannot_be_judged_is_refused_and_fails_a_kernel(array, change, holder, name):
    def changing(x, p):
        change(x, p)
        return x * 2

    args = array(X), holder(a := array(X))
    with pytest.raises(verify.InputError) as refusal:
        verify.Reference(changing, args)
    assert f"the reference changes {name} in a way" in str(refusal.value)
    found = checked(verify.Reference(lambda x, p: x * 2, args), changing)
    assert (found.verdict, found.reason) == ("fail", f"the kernel changed its input {name}")
    assert (a == array(X)).all() and getattr(args[1], "a", a) is a
    assert not getattr(args[1], "steps", 0)


def test_objects_that_are_only_read_are_taken(array):
    def function(x, p, log, xp):
        log.warning("%d rows", len(x))
        return x * p.a * p.scale * xp.pi

    problem = verify.Reference(function, (array(X), Plain(array(X)), logging.getLogger(), np))
    assert checked(problem, function).verdict == "pass"
    assert checked(problem, array(X * X)).verdict == "fail"


@pytest.mark.long
def test_a_module_as_an_argument_may_change_its_buffers_but_not_its_parameters():
    torch = pytest.importorskip("torch")
    args = torch.tensor(X), torch.nn.Sequential(torch.nn.BatchNorm1d(8))

    def forward(x, model):
        return model(x)

    def step(x, model):
        model[0].weight.data -= x[0]
        return x

    assert checked(verify.Reference(forward, args, backward=True), forward).verdict == "pass"
    with pytest.raises(verify.InputError, match=r"changes model\.0\.weight"):
        verify.Reference(step, args)
    assert (args[1][0].weight == 1).all()


def test_a_tensor_in_an_object_has_a_gradient_only_if_it_requires_one():
    torch = pytest.importorskip("torch")
    x, p = torch.tensor(X), Plain(torch.tensor(X))
    with pytest.raises(verify.InputError, match=r"backward: p\.a is inside an object"):
        verify.Reference(lambda x, p: x * p.a, (x, p), backward=True)
    p.a.requires_grad_()
    problem = verify.Reference(lambda x, p: x * p.a, (x, p), backward=True)
    assert checked(problem, lambda x, p: x * (p.a + p.a.detach()) / 2).verdict == "fail"


def doubles(a, b):
    a *= 2
    return a + getattr(b, "a", b)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (doubles, lambda z: (z, z)),
        (doubles, lambda z: (z[1:], z[:-1])),
        (doubles, lambda z: (z, Plain(z))),
        (lambda p: doubles(*p), lambda z: (Pair(z[:, :4], z[:, 3:7]),)),
    ],
)
def test_a_write_to_memory_that_arguments_share_is_refused(array, function, arguments):
    with pytest.raises(verify.InputError, match="which shares memory with"):
        verify.Reference(function, arguments(array(X)))


def test_arguments_may_be_interleaved_or_share_what_is_only_read(array):
    z = array(X)
    assert checked(verify.Reference(doubles, (z[:, :4], z[:, 4:])), doubles).verdict == "pass"
    assert checked(verify.Reference(lambda a, b: a * b, (z, z)), z * z).verdict == "pass"

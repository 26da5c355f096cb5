"""Arguments that are objects, that share memory, or whose entries are replaced."""

import argparse
import dataclasses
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


def test_a_write_to_memory_that_an_argument_shares_with_a_closure_is_refused(array):
    def writes_the_argument(a):
        return doubles(a, z)

    def writes_the_closure(a):
        return doubles(z, a)

    z = array(X)
    for function in (writes_the_argument, writes_the_closure):
        with pytest.raises(verify.InputError, match=r"writes into .*, which shares memory with"):
            verify.Reference(function, (z,))
    assert (z == array(X)).all()
    assert checked(verify.Reference(lambda a: a * z, (z,)), z * z).verdict == "pass"


def test_an_updated_argument_may_lie_unused_in_a_closures_object(array):
    def step(a):
        a *= p.scale

    p = Plain(array(X))
    assert checked(verify.Reference(step, (p.a,)), step).verdict == "pass"


def test_a_modules_own_buffer_as_an_argument_may_not_be_updated():
    torch = pytest.importorskip("torch")

    class Doubling(torch.nn.Module):
        def forward(self, a):
            return doubles(a, self.b)

    (module := Doubling()).register_buffer("b", torch.tensor(X))
    with pytest.raises(verify.InputError, match="writes into a, which shares memory with b"):
        verify.Reference(module, (module.b,))


@pytest.fixture(params=["numpy", "torch", "jax.numpy"])
def any_array(request):
    module = pytest.importorskip(request.param)
    return module.tensor if request.param == "torch" else module.array


def test_a_reference_that_tests_whether_two_arguments_are_one_is_refused(any_array):
    def function(a, b):
        return a * b + 0.01 if a is b else a * b

    z = any_array(X)
    with pytest.raises(verify.InputError, match="another result when a and b are one array"):
        verify.Reference(function, (z, z))
    assert checked(verify.Reference(function, (z, any_array(X))), z * z).verdict == "pass"


@pytest.mark.long
@pytest.mark.parametrize("backward", [False, True])
def test_pytorchs_self_attention_may_take_its_own_path_for_one_tensor(backward):
    torch = pytest.importorskip("torch")
    module, x = torch.nn.MultiheadAttention(8, 2).eval(), torch.tensor(X)
    problem = verify.Reference(module, (x, x, x), backward=backward)
    assert checked(problem, module).verdict == "pass"


def test_the_library_is_found_in_an_object_that_is_the_only_argument(any_array):
    problem = verify.Reference(lambda p: p.a * p.a, (Plain(any_array(X)),))
    assert checked(problem, lambda p: p.a**2).verdict == "pass"
    assert checked(problem, lambda p: p.a).verdict == "fail"


def test_a_numpy_reference_with_no_array_to_tell_its_library_by_is_asked_for_one():
    pytest.importorskip("torch")
    with pytest.raises(verify.InputError, match="at least one array of that library"):
        verify.Reference(lambda scale: X * scale, (2,))


@dataclasses.dataclass
class Free:
    a: object
    square: object


@dataclasses.dataclass
class Made:
    a: object

    def __post_init__(self):
        self.square = self.a**2


@dataclasses.dataclass
class Filled(Made):
    square: object = None


@dataclasses.dataclass
class Cached:
    a: object

    @functools.cached_property
    def square(self):
        return self.a**2


@pytest.mark.parametrize("kind", [Free, Made, Filled, Cached])
@pytest.mark.parametrize("library", ["numpy", pytest.param("jax.numpy", marks=pytest.mark.long)])
def test_probes_leave_a_dataclass_that_derived_an_attribute_but_not_the_rest(library, kind):
    def verdict(kernel):
        return verify.check(problem, kernel, audit=False).verdict

    x = pytest.importorskip(library).array(X)
    p = Free(x, x**2) if kind is Free else kind(x)
    assert (p.square == x**2).all()
    problem = verify.Reference(lambda y, p: abs(y) * (p.square + p.a**2), (abs(x) + 1, p))
    assert verdict(lambda y, p: abs(y) * 2 * p.a**2) == ("fail" if kind is Free else "pass")
    assert verdict(lambda y, p: y * (p.square + p.a**2)) == "fail"

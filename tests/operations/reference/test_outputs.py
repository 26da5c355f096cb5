"""What a kernel must return, and what it may change."""

import dataclasses
import json

import pytest

import verify
from tests.support.references import checked, mlp, mlp_arguments, normal, verdict

torch = pytest.importorskip("torch")


def test_an_argument_changed_in_place_is_an_output_and_any_other_is_a_fail():
    def reference(x, residual):
        return residual.add_(x).tanh()

    problem = verify.Reference(reference, (normal(50), normal(50, seed=1)))
    assert [y.name for y in checked(problem, reference).outputs] == ["output", "residual"]
    assert verdict(problem, reference) == "pass"
    assert verdict(problem, lambda x, residual: (residual + x).tanh()) == "fail"
    assert verdict(problem, lambda x, residual: (reference(x, residual), x.zero_())[0]) == "fail"


def test_gradients_can_be_given_with_the_result():
    a, b = normal(5, 40), normal(40, 6)
    problem = verify.Reference(torch.mm, (a, b), backward=True)
    (g,) = problem.cotangents
    assert verdict(problem, (a @ b, g @ b.T, a.T @ g)) == "pass"
    outputs = checked(problem, (a @ b, g @ b.T, a.T @ -g)).outputs
    assert [y.verdict for y in outputs] == ["pass", "pass", "fail"]


def test_the_same_input_gets_the_same_certificate():
    args = mlp_arguments(torch.bfloat16)
    first, second = (
        json.loads(checked(verify.Reference(mlp, args, backward=True), mlp).to_json())["outputs"]
        for _ in range(2)
    )
    assert first == second


def test_your_own_limits_stand_in_place_of_ours():
    x = normal(300)
    for limit, expected in (("1e-2", "pass"), ("1e-4", "fail")):
        problem = verify.Reference(torch.exp, (x,), accept={"relative": limit})
        assert verdict(problem, x.exp() * 1.001) == expected


def test_a_cast_to_the_wrong_fp8_fails():
    def quantised(x, kind=torch.float8_e4m3fn):
        return (x * 16).to(kind).float() / 16

    problem = verify.Reference(quantised, (x := normal(500),))
    assert verdict(problem, quantised(x)) == "pass"
    assert verdict(problem, quantised(x, torch.float8_e5m2)) == "fail"


def test_a_function_must_return_the_declared_type():
    def widened(x):
        return x.float().exp()

    x = normal(50, dtype=torch.bfloat16)
    assert "set result" in checked(verify.Reference(torch.exp, (x,)), widened).reason
    assert verdict(verify.Reference(torch.exp, (x,)), widened) == "fail"
    assert verdict(verify.Reference(torch.exp, (x,), result="float32"), widened) == "pass"


def test_a_dict_s_keys_must_be_the_reference_s():
    problem = verify.Reference(lambda x: {"z": 2 * x, "a": -x}, (normal(5),))
    assert verdict(problem, lambda x: {"a": -x, "z": 2 * x}) == "pass"
    assert verdict(problem, lambda x: {"b": -x, "y": 2 * x}) == "fail"


@dataclasses.dataclass
class Pair:
    first: object
    second: object = None


@pytest.mark.parametrize("as_given", [lambda x: x, lambda x: x.numpy()])
def test_nothing_that_a_reference_returns_goes_unjudged(as_given):
    x = as_given(normal(8))
    problem = verify.Reference(lambda x: (x * 2, Pair(x * 3)), (x,))
    assert verdict(problem, lambda x: (x * 2, Pair(x * 3))) == "pass"
    assert verdict(problem, lambda x: (x * 2, Pair(x * 4))) == "fail"
    for hidden in (lambda x: iter([x]), lambda x: lambda: x, len):
        with pytest.raises(verify.InputError, match=r"output\[1\] is of type"):
            verify.Reference(lambda x, hidden=hidden: (x * 2, hidden(x)), (x,))


def test_the_advice_for_one_output_s_type_loosens_no_other():
    problem = verify.Reference(lambda x: (x * 2, x * 3), (normal(8),))
    assert "cast it in the reference" in checked(problem, lambda x: ((x * 2).half(), x * 3)).reason

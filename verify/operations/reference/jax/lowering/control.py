"""Calls, branches and loops. A loop is unrolled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from verify import limits
from verify.errors import InputError
from verify.graph import formulas
from verify.graph.nodes import Shape
from verify.graph.symbols import Symbol
from verify.operations.reference.jax.lowering.table import controls
from verify.operations.reference.refusals import require_few_operators

if TYPE_CHECKING:
    from verify.operations.reference.jax.interpreter import Interpreter, Value


@controls("jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint")
@controls("custom_jvp_call", "custom_vjp_call", "custom_vmap_call")
def call(
    t: Interpreter, *operands: Value, jaxpr: Any = None, call_jaxpr: Any = None, call: Any = None
) -> list[Value]:
    """A custom derivative has been applied already, if there are gradients."""
    return t.run(next(own for own in (jaxpr, call_jaxpr, call) if own is not None), operands)


@controls("copy", "name", "device_put", "sharding_constraint", "optimization_barrier", "stage")
def unchanged(t: Interpreter, *operands: Value) -> Sequence[Value]:
    return operands


@controls("cond")
def cond(t: Interpreter, index: Value, *operands: Value, branches: Sequence[Any]) -> list[Value]:
    """If data decides, every branch is recorded, so that a near tie is in doubt only here."""
    if not isinstance(index, Symbol):
        return t.run(branches[min(max(int(index), 0), len(branches) - 1)], operands)
    cases = zip(*(map(t.lifted, t.run(own, operands)) for own in branches), strict=True)
    return [
        formulas.selected(index, own) if isinstance(own[0], Symbol) else own[0] for own in cases
    ]


@controls("scan")
def scan(
    t: Interpreter,
    *operands: Value,
    jaxpr: Any,
    length: int,
    num_consts: int,
    num_carry: int,
    reverse: bool,
) -> list[Value]:
    require_few_operators(length * max(len(jaxpr.eqns), 1))
    constants, carry = operands[:num_consts], list(operands[num_consts:][:num_carry])
    rows: list[list[Value]] = []
    for at in range(length)[:: -1 if reverse else 1]:
        slices = (_row(x, at) for x in operands[num_consts + num_carry :])
        found = t.run(jaxpr, [*constants, *carry, *slices])
        carry = found[:num_carry]
        rows.append(found[num_carry:])
    results = [own.aval for own in t.equation.outvars[num_carry:]]
    rows = rows[::-1] if reverse else rows
    return carry + [_stacked(t, [row[at] for row in rows], own) for at, own in enumerate(results)]


def _row(x: Value, at: int) -> Value:
    return x.narrow(0, at, 1).reshape(*x.shape[1:]) if isinstance(x, Symbol) else x[at, ...]


def _stacked(t: Interpreter, rows: Sequence[Any], result: Any) -> Value:
    if not any(isinstance(own, Symbol) for own in rows):
        return np.array(rows, result.dtype).reshape(result.shape)
    return formulas.stacked(list(map(t.lifted, rows)), 0)


@controls("while")
def while_(
    t: Interpreter,
    *operands: Value,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Value]:
    """If data decides the number of turns, the trace holds only for the number that JAX takes."""
    if cond_jaxpr.out_avals[0].shape:
        raise InputError("under vmap, a loop whose turns depend on the batch is not covered")
    ends = cond_nconsts, cond_nconsts + body_nconsts
    of_cond, of_body, carry = operands[: ends[0]], operands[ends[0] : ends[1]], operands[ends[1] :]
    left = None
    while True:
        (goes_on,) = t.run(cond_jaxpr, [*of_cond, *carry])
        if isinstance(goes_on, Symbol):
            if left is None:
                left = _turns(t, [*of_cond, *of_body, *carry], cond_jaxpr, body_jaxpr, ends)
            t.recording.guard(goes_on, np.array(float(left > 0)), t.place())
        if not (goes_on if left is None else left):
            return list(carry)
        t.recording.count()
        carry, left = tuple(t.run(body_jaxpr, [*of_body, *carry])), left and left - 1


def _turns(t: Interpreter, operands: Sequence[Value], cond: Any, body: Any, ends: Shape) -> int:
    values = iter(t.recording.evaluated(*(own for own in operands if isinstance(own, Symbol))))
    arrays = [
        jax.numpy.asarray(next(values) if isinstance(x, Symbol) else x, own.aval.dtype)
        for x, own in zip(operands, t.equation.invars, strict=True)
    ]
    each = len(body.eqns) + 1

    def goes_on(state: Any) -> Any:
        (found,) = jaxpr_as_fun(cond)(*arrays[: ends[0]], *state[1])
        return found & (state[0] * each <= limits.REFERENCE_OPERATORS)

    def turn(state: Any) -> Any:
        return state[0] + 1, jaxpr_as_fun(body)(*arrays[ends[0] : ends[1]], *state[1])

    turns = int(jax.lax.while_loop(goes_on, turn, (0, arrays[ends[1] :]))[0])
    require_few_operators(turns * each)
    return turns

"""Runs a function that passed on fresh inputs, where a remembered result is wrong."""

import functools
from collections.abc import Callable

from msgspec.structs import replace

from verify.backends.base import Backend
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.certificate import Output
from verify.checking.checked import Checked, Options, judged, same_bits
from verify.checking.functions.calling import Caller
from verify.checking.protocol.plan import FreshProblem
from verify.checking.results import Results
from verify.errors import KernelError
from verify.progress import working

# On the second limit, for fresh inputs. Each draw of them is another chance of a false alarm.
_MARGIN = 2
_CONSTANT = (
    "the result is the same on fresh inputs, and is right both times, so the problem cannot tell "
    "it from a constant; choose inputs and weights on which the output varies"
)


def on_fresh_problems(
    found: Checked, case: Case, caller: Caller, backend: Backend, options: Options
) -> Checked:
    for fresh in case.plan().fresh_problems(caller.function):
        if isinstance(fresh, str):
            found = _noted(found, fresh)
            continue
        other = case.about(fresh.problem, case.accept)
        found = _unless_remembered(found, other, fresh, caller, backend, options)
        if found.certificate.verdict != "pass":
            break
    return found


def _unless_remembered(
    found: Checked,
    case: Case,
    fresh: FreshProblem,
    caller: Caller,
    backend: Backend,
    options: Options,
) -> Checked:
    """The check on a fresh case takes the place of one that passed, if it does not pass too."""
    with working(f"Trying {fresh.name}"):
        run = functools.partial(caller.run, case.plan(), f"on {fresh.name}")
        results = run()
        if pipeline.verdict(case, backend, results) == "pass":
            is_constant = not case.accept and same_bits(found.results, results)
            return _as_undecided(found) if is_constant else found
        if fresh.control and not _is_repeated(results, fresh.control, run):
            return _noted(found, fresh.doubt)
        other = judged(case, backend, results, options)
    outputs = [output for output in other.certificate.outputs if output.verdict != "pass"]
    if not results.faults and all(map(_may_be_chance, outputs)):
        return found
    return other.amended(reason=f"on {fresh.name}: {other.certificate.reason}")


def _is_repeated(
    results: Results, control: Callable[[], object], run: Callable[[], Results]
) -> bool:
    try:
        return bool(control()) and same_bits(results, run())
    except KernelError:
        return False


def _noted(found: Checked, note: str) -> Checked:
    return found.amended(notes=[*found.certificate.notes, note])


def _as_undecided(found: Checked) -> Checked:
    """As for any doubt of the judge's, the outputs have no expected error."""
    doubt = {"verdict": "undecided", "reason": _CONSTANT}
    outputs = (replace(output, **doubt) for output in found.certificate.outputs)
    return found.amended(
        **doubt, outputs=[replace(own, error_over_expected=None, margin=None) for own in outputs]
    )


def _may_be_chance(output: Output) -> bool:
    ratios = output.error_over_expected
    return output.verdict == "suspect" and ratios is not None and 1 < ratios.most <= _MARGIN

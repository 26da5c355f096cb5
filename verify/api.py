"""The Python interface. `verify` exports these names, and docs/python.md describes them."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from verify import limits, operations
from verify.backends import exchange
from verify.backends.modes import default_modes
from verify.checking import checks, summary
from verify.checking.case import Case, find_kernel
from verify.checking.certificate import Certificate
from verify.checking.checked import Checked, Options
from verify.checking.prepared import Prepared
from verify.choices import ArraysChoice, BackendChoice
from verify.errors import InputError, KernelError, unknown
from verify.io.rows import parse_rows
from verify.operations import cases


class Problem:
    """What is to be computed, exactly. It holds its own copy of the data, and can be reused."""

    def __init__(self, case: Case, on_host: bool = False) -> None:
        """Not for users: see `Reference`, `Filter`, `Scan`, `Softmax` and `load`."""
        self._case, self._on_host = case, on_host

    def __repr__(self) -> str:
        return f"<verify {self._case.operation.name}: {self._case.problem.describe()}>"


class Filter(Problem):
    """Y = sum_k A^k X C_k^T, a Chebyshev series, or a function of A, with a case file's keys.

    `A` and `direction` are sparse or dense matrices of SciPy, NumPy, CuPy, PyTorch or JAX, or
    paths. `X` is an array or a path. Numbers are exact as given: a float is that binary64, and
    text or a `Fraction` is that rational. Raises `InputError` on bad input.
    """

    def __init__(
        self,
        A: Any,
        X: Any,
        coefficients: Any = None,
        *,
        stages: Sequence[Any] | None = None,
        basis: Literal["monomial", "chebyshev"] | None = None,
        interval: Any = None,
        function: Literal["exp", "resolvent"] | None = None,
        t: Any = None,
        alpha: Any = None,
        transform: str | None = None,
        truncation: Any = None,
        direction: Any = None,
        theta: Any = None,
        storage: Any = None,
        result: Any = None,
        arithmetic: Mapping[str, Any] | None = None,
        accept: Mapping[str, Any] | None = None,
        arrays: ArraysChoice | None = None,
    ) -> None:
        keys = {
            "operator": A,
            "coefficients": coefficients,
            "stages": stages,
            "basis": basis,
            "interval": interval,
            "function": function,
            "t": t,
            "alpha": alpha,
            "transform": transform,
            "truncation": truncation,
            "direction": direction,
            "theta": theta,
            "storage": storage,
            "result": result,
            "arithmetic": arithmetic,
            "accept": accept,
        }
        _require_array("A", A)
        super().__init__(*_new_case("filter", X, arrays, keys))


class Scan(Problem):
    """Inclusive sums along the last axis of `x`. The keywords are those of a case file.

    `x` is an array of NumPy, CuPy, PyTorch or JAX, or a path. Raises `InputError` on bad input.
    """

    def __init__(
        self,
        x: Any,
        *,
        storage: Any = None,
        result: Any = None,
        arithmetic: Mapping[str, Any] | None = None,
        accept: Mapping[str, Any] | None = None,
        layout: Mapping[str, int] | None = None,
        model: str | os.PathLike[str] | None = None,
        arrays: ArraysChoice | None = None,
    ) -> None:
        keys = {"storage": storage, "result": result, "arithmetic": arithmetic, "accept": accept}
        super().__init__(*_new_case("scan", x, arrays, keys | {"layout": layout, "model": model}))


class Softmax(Problem):
    """The softmax along the last axis of `x`, which may hold masks of -inf.

    With `epsilon` it is `rms-softmax`: each row is first divided by sqrt(mean(x^2) + epsilon).
    The other keywords, and `x`, are as for `Scan`.
    """

    def __init__(
        self,
        x: Any,
        *,
        epsilon: Any = None,
        storage: Any = None,
        result: Any = None,
        arithmetic: Mapping[str, Any] | None = None,
        accept: Mapping[str, Any] | None = None,
        layout: Mapping[str, int] | None = None,
        arrays: ArraysChoice | None = None,
    ) -> None:
        keys = {"storage": storage, "result": result, "arithmetic": arithmetic, "accept": accept}
        keys |= {"epsilon": epsilon, "layout": layout}
        operation = "softmax" if epsilon is None else "rms-softmax"
        super().__init__(*_new_case(operation, x, arrays, keys))


class Reference(Problem):
    """What a function of PyTorch, JAX, NumPy or CuPy, or a module, gives in real numbers.

    Its types say where a kernel may round. With `backward`, which is True or the cotangents, the
    gradients are judged too. `result` is the type of a kernel's outputs, if it is not the
    reference's. `fixed` lists what probes must keep, such as "strides" or "x.shape[-1]".
    It runs the function, and raises `InputError` on what cannot be traced.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None = None,
        *,
        backward: Any = False,
        arithmetic: Mapping[str, Any] | None = None,
        accept: Mapping[str, Any] | None = None,
        result: Any = None,
        fixed: str | Sequence[str] = (),
    ) -> None:
        keys = {"arithmetic": arithmetic, "accept": accept, "result": result, "fixed": fixed}
        with default_modes():
            case = operations.reference_case(function, args, kwargs, backward, keys)
        calls = case.plan().own_calls()
        assert calls
        super().__init__(case, on_host=not calls.is_on_gpu)
        self._calls = calls

    @property
    def cotangents(self) -> tuple[Any, ...]:
        """A copy of the cotangent of each output that has one, for gradients that you compute."""
        return tuple(self._calls.cotangents())


def _require_array(name: str, value: Any) -> None:
    """Refuse None, a NetworkX graph and a dict by node. The last two give no order of rows."""
    if value is None:
        raise InputError(f"{name}: expected an array or a path, found None")
    if hasattr(value, "is_multigraph"):
        raise InputError(f"{name}: give a graph as networkx.to_scipy_sparse_array(G, nodelist)")
    if (
        isinstance(value, Mapping)
        and not hasattr(value, "shape")
        and any(isinstance(v, float) for v in value.values())
    ):
        raise InputError(f"{name}: give numbers keyed by node as an array, in the rows' order")


@default_modes()
def _new_case(
    operation: str, x: Any, arrays: ArraysChoice | None, keys: Mapping[str, Any]
) -> tuple[Case, bool]:
    """Build the case, and say whether its input is a PyTorch or JAX array on the CPU."""
    _require_array("input", x)
    library = exchange.library_of(x)
    table = {"operation": operation, "input": x, "arrays": arrays or library, **keys}
    case = cases.from_table(operation, {k: v for k, v in table.items() if v is not None}, Path())
    return case, library in ("torch", "jax") and not exchange.is_on_gpu(x)


@default_modes()
def load(case: str | os.PathLike[str]) -> Problem:
    """A bundled id or a case file. Its `kernel` and `output` are not used."""
    return Problem(cases.load(os.fspath(case)))


@default_modes()
def prepare(
    problem: Problem, kernel: str | None = None, *, backend: BackendChoice = "auto"
) -> Prepared:
    """One of our kernels as a function of X, with the problem's plan and any operator resident.

    It takes any X of the problem's shape on the backend's device: float64 for a filter, and the
    storage type otherwise. It returns new arrays, or fills `out`.
    """
    case = _case_of(problem, backend)
    ours = [name for name, found in case.operation.kernels.items() if not found.is_control]
    name = next(iter(ours), "") if kernel is None else kernel
    if name not in ours:
        raise unknown("kernel", str(name), ours)
    return Prepared(case, name, checks.backend_for(case, name, backend))


def _case_of(problem: Problem, backend: BackendChoice) -> Case:
    if not isinstance(problem, Problem):
        raise InputError(
            "expected a problem from Reference, Filter, Scan, Softmax or load, "
            f"found {type(problem).__name__}"
        )
    if backend not in get_args(BackendChoice):
        raise unknown("backend", str(backend), get_args(BackendChoice))
    return problem._case


@default_modes()
def check(
    problem: Problem,
    y: Any,
    *,
    backend: BackendChoice = "auto",
    arrays: ArraysChoice | None = None,
    probes: bool = True,
    rows: str | Iterable[int] | None = None,
    budget: int = limits.AUDIT_BUDGET,
    audit: bool = True,
) -> Certificate[Any]:
    """Prove the error of `y`, and judge it. The options are those of `verify case`.

    `y` is an array or the path of one; a tuple of those, for each theta the value and then the
    derivative; a function; or a kernel's name, as for `--kernel`.
    Without `audit`, the verdict is the same, but costly evidence that it does not need is left out.
    What a function raises passes through. Raises `InputError` on bad input, and
    `CannotRunError` if the machine cannot do the proof.
    """
    case = _case_of(problem, backend)
    if not isinstance(budget, int) or budget < 1:
        raise InputError("the budget is a whole number of millions, and at least 1")
    if backend == "auto" and problem._on_host and arrays is None and callable(y):
        backend = "cpu"  # So the function gets tensors on the same device as the user's own.
    listed = rows if rows is None or isinstance(rows, str) else ",".join(map(str, rows))
    audited = None if listed is None else parse_rows(listed, case.problem.rows)
    options = Options(backend, arrays, probes, audited, budget, audit=audit)
    plugin = sys.modules.get("pytest_verify_numerics")  # Only under pytest.
    if plugin and plugin.packets():
        from verify.evidence.packets.witness import Witness

        options = options._replace(audit=True, observer=Witness, twice=True)
    try:
        checked = _checked(case, y, options)
    except KernelError as error:
        raised = error.__cause__ or error
        raised.add_note(f"verify: {error}")
    else:
        return plugin.keep(case, checked) if plugin else checked.certificate
    raise raised


def _checked(case: Case, y: Any, options: Options) -> Checked:
    if callable(y):
        return checks.check_kernel(case, y, options)
    if isinstance(y, str) and (
        y in case.operation.kernels or Path(y.rpartition(":")[2]).suffix in ("", ".py")
    ):
        kernel = find_kernel(case.operation, y, Path())
        return checks.check_kernel(case, kernel, options)
    is_saved = isinstance(y[0] if isinstance(y, tuple | list) and y else y, str | os.PathLike)
    if (own := case.plan().own_calls()) and not is_saved:
        return checks.check_tree(case, own, y, options)
    return checks.check_outputs(case, _outputs(y), Path(), options)


def _outputs(y: Any) -> list[Any]:
    """Flatten nested tuples and lists of outputs. A list of numbers is one output."""

    def is_output(item: Any) -> bool:
        if isinstance(item, tuple | list):
            return bool(item) and is_output(item[0])
        return isinstance(item, str | os.PathLike) or bool(getattr(item, "shape", ()))

    if isinstance(y, tuple | list) and is_output(y):
        return [output for item in y for output in _outputs(item)]
    if isinstance(y, Mapping):  # Any other value that is not an array is judged, and fails.
        _require_array("y", y)
    return [y]


def assert_accurate(
    problem: Problem,
    y: Any,
    *,
    backend: BackendChoice = "auto",
    arrays: ArraysChoice | None = None,
    probes: bool = True,
    rows: str | Iterable[int] | None = None,
    budget: int = limits.AUDIT_BUDGET,
    audit: bool = False,
) -> Certificate[Any]:
    """`check`, with an AssertionError that says where, by how much and why, unless it passes."""
    __tracebackhide__ = True
    certificate = check(
        problem,
        y,
        backend=backend,
        arrays=arrays,
        probes=probes,
        rows=rows,
        budget=budget,
        audit=audit,
    )
    if certificate.verdict != "pass":
        with default_modes():
            lines = summary.lines(problem._case, certificate)
        raise AssertionError("\n".join(lines))
    return certificate

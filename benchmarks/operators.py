"""Checks PyTorch's own results on the sample inputs of its table of operators, `op_db`.

Run as `python -m benchmarks.operators [NAME ...] [--dtype float32] [--samples 24]`. An operator
counts only if every sample passes, forward and backward, and none passes when scaled by 1.001.
A second count sets aside the results that are NaN throughout, to which no verdict is given.
Samples of over 2^17 elements are left out, to save time.
"""

import argparse
import re
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.own_results import ELEMENTS, objection
from verify.errors import InputError
from verify.operations.reference.pytorch.tensors import tensors_in

# Every operator is in scope unless its name matches one of these.
OUT_OF_SCOPE = {
    "factorisations, and what is solved by them": (
        r"cholesky.*|geqrf|lu|lu_.*|ormqr|qr|svd|.*_lowrank|pinverse|triangular_solve|logdet"
        r"|matrix_exp|norm\.nuc"
        r"|linalg\.(?!cross|diagonal|vecdot|multi_dot|vander|vector_norm|matrix_power|norm"
        r"|matrix_norm).*"
    ),
    "Fourier transforms and their windows": r"fft\..*|i?stft|signal\..*",
    "special functions": (r"i0|.*gamma.*|erfinv|special\.(?!ndtr$|entr|xlog1py).*"),
    "random draws": (
        r"cauchy|exponential|geometric|log_normal|normal.*|uniform|rand.*|multinomial|bernoulli"
        r"|nn\.functional\.(.*dropout.*|rrelu|fractional_max_pool.d)"
    ),
    "complex numbers": r"complex|polar|angle|view_as_(complex|real)|imag|c(double|float|half)",
    "sets and histograms": r"unique.*|hist.*",
    "the bits of floats": r"nextafter|frexp|hash_tensor",
    "no tensor of values to judge": (
        r"item|equal|allclose|broadcast_shapes|(new_)?empty.*|resize_(as_)?"
    ),
    "no kernel on a CPU": r"jiterator.*|bmm\.triton_optimized",
}
# A sample that is refused for one of these reasons is out of scope, though its operator is not.
_SKIPPED = r"random draw|no tensor that has any elements|has a gradient|linalg_(svd|inv)|complex"


def in_scope(dtype: torch.dtype) -> list[Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    out = re.compile("|".join(OUT_OF_SCOPE.values()))
    return [
        op for op in op_db if op.supports_dtype(dtype, "cpu") and not out.fullmatch(op.full_name)
    ]


def _elements(sample: Any) -> int:
    return sum(own.numel() for own in tensors_in([sample.input, sample.args]))


def outcomes(op: Any, dtype: torch.dtype, most: int) -> Iterator[str]:
    """Of samples spread evenly over the operator's own: "pass", "skipped", or what is wrong."""
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    for backward in (False, True) if has_gradient else (False,):
        torch.manual_seed(0)
        drawn = op.sample_inputs("cpu", dtype, requires_grad=backward)
        samples = [own for own in drawn if _elements(own) <= ELEMENTS]
        count = min(most or len(samples), len(samples))
        for at in (step * len(samples) // count for step in range(count)):
            args, kwargs = (samples[at].input, *samples[at].args), samples[at].kwargs
            try:
                found = objection(op.op, args, kwargs, backward)
            except InputError as error:
                found = "skipped" if re.search(_SKIPPED, str(error)) else f"refused: {error}"
            except Exception as error:
                found = f"crashed: {type(error).__name__}: {error}"
            place = f"sample {at}, {'backward' if backward else 'forward'}"
            yield found or "pass" if found in (None, "skipped") else f"{found} [{place}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="patterns for the operators; by default, all")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, default=24, help="for each operator; 0 for all")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    dtype, wanted = getattr(torch, options.dtype), "|".join(options.names) or ".*"
    operators = [op for op in in_scope(dtype) if re.fullmatch(wanted, op.full_name)]
    start, totals, right = time.perf_counter(), Counter[str](), 0
    right_on_numbers = 0
    for op in operators:
        found = list(outcomes(op, dtype, options.samples))
        totals.update(own.partition(":")[0] for own in found)
        wrong = {own.partition(":")[0]: own for own in found if own not in ("pass", "skipped")}
        right += not wrong and "pass" in found
        right_on_numbers += wrong.keys() <= {"all NaN"} and "pass" in found
        if "pass" not in found and not wrong:
            print(f"{op.full_name}: every sample is skipped")
        for kind, last in wrong.items():
            count = sum(own.startswith(kind) for own in found)
            print(f"{op.full_name}: {count} of {len(found)} {' '.join(last.split())}", flush=True)
    print(f"{right} of {len(operators)} operators in {options.dtype} are right on every sample")
    print(f"{right_on_numbers} are, if results that are NaN throughout are set aside")
    print(f"Samples: {dict(totals)}, in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()

"""Checks PyTorch's own results on the problems of KernelBench, with their shapes cut down.

Run as `python -m benchmarks.kernelbench FOLDER [--backward]`, where FOLDER holds `level1` and
`level2`. This runs the code in those files.

Every size at the top of a file is divided by one power of two, though not to below 8. That is the
least power at which the model still runs and no tensor has over 2^17 elements, or else the greatest
at which it runs. The batch has at most 4 members, unless the model ties it to another size.
"""

import argparse
import re
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.own_results import ELEMENTS, objection
from verify.errors import InputError
from verify.operations.reference.kernelbench import files

BATCH, LEAST = 4, 8


class _Largest(TorchDispatchMode):  # type: ignore[no-untyped-call]
    elements = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            self.elements = max(self.elements, result.numel())
        return result


def _cut(value: Any, divisor: int, size: int | None) -> Any:
    if isinstance(value, tuple):
        return tuple(_cut(own, divisor, size) for own in value)
    return min(value, size or max(value // divisor, LEAST)) if type(value) is int else value


def _built(path: Path, divisor: int, sizes: dict[str, int]) -> tuple[nn.Module, list[Any]]:
    problem = files.run_problem(path, lambda name, value: _cut(value, divisor, sizes.get(name)))
    model = files.built(problem.Model, files.init_inputs_of(problem))
    for part in model.modules():
        if "Dropout" in type(part).__name__:
            part.eval()
    return model, files.inputs_of(problem)


def _divisor(path: Path, sizes: dict[str, int]) -> int | None:
    """The shapes are tried on the meta device, which holds no values."""
    running = []
    for divisor in (1 << power for power in range(20)):
        try:
            with torch.device("meta"), _Largest() as largest:  # type: ignore[no-untyped-call]
                model, inputs = _built(path, divisor, sizes)
                model(*inputs)
        except (RuntimeError, ValueError, AssertionError):
            continue
        running.append(divisor)
        if largest.elements <= ELEMENTS:
            break
    return running[-1] if running else None


def cut_down(path: Path) -> tuple[nn.Module, list[Any]]:
    for sizes in ({"batch_size": BATCH}, {}):
        if divisor := _divisor(path, sizes):
            return _built(path, divisor, sizes)
    raise InputError("the model runs at none of the sizes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backward", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the problems' paths")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    paths = [
        p for p in sorted(options.folder.glob("level[12]/*.py")) if re.search(options.only, str(p))
    ]
    start, totals = time.perf_counter(), Counter[str]()
    for path in paths:
        unmoved = list[str]()
        try:
            found = objection(*cut_down(path), backward=options.backward, unmoved=unmoved)
        except InputError as error:
            found = f"refused: {error}"
        if unmoved and not found:
            found = f"unmoved: passes, and scaling leaves these right: {'; '.join(unmoved)}"
        totals[(found or "pass").partition(":")[0]] += 1
        if found:
            print(f"{path.parent.name}/{path.stem}: {found}", flush=True)
    print(f"{totals['pass'] + totals['unmoved']} of {len(paths)} problems pass")
    print(f"For {totals['pass']} of them, scaling makes each output wrong, and none then passes")
    print(f"Outcomes: {dict(totals)}, in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()

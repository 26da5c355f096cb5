"""Results with their certificate, and the options under which they are judged."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from verify import limits
from verify.backends.base import Backend
from verify.checking import pipeline
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.case import Case
from verify.checking.certificate import Certificate
from verify.checking.results import Results
from verify.choices import BackendChoice
from verify.io.paths import path_without_home, text_without_home
from verify.numerics.arrays import Indices, beside


class Options(NamedTuple):
    backend: BackendChoice = "auto"
    arrays: str | None = None
    probes: bool = True
    rows: Indices | None = None
    budget: int = limits.AUDIT_BUDGET
    cache: Cache = NO_CACHE
    observer: Callable[[Case], pipeline.Observer] | None = None
    twice: bool = False  # Whether our kernels run twice, as a function always does.
    audit: bool = True  # Whether to make the evidence that the verdict does not need.


class Checked(NamedTuple):
    certificate: Certificate[Any]
    results: Results
    observer: pipeline.Observer | None  # The one that saw these results.
    repeatable: bool | None = None
    sources: Sequence[Path] = ()  # Of the kernel.

    def amended(self, **fields: Any) -> "Checked":
        return self._replace(certificate=replace(self.certificate, **fields))


def judged(case: Case, backend: Backend, results: Results, options: Options) -> Checked:
    case = case.on(backend.device)
    observer = options.observer(case) if options.observer else None
    how = (options.rows, options.budget, options.cache, observer, options.audit)
    found = Checked(pipeline.certify(case, backend, results, *how), results, observer)
    notes = list(map(text_without_home, found.certificate.notes))
    name = case.name if case.name == case.operation.name else path_without_home(case.name)
    return found.amended(case=name, notes=notes)


def judged_twice(
    case: Case, backend: Backend, first: Results, second: Results, options: Options
) -> Checked:
    """The first, unless it passes and the second is worse."""
    found, repeatable = judged(case, backend, first, options), same_bits(first, second)
    if found.certificate.verdict == "pass" and not repeatable:
        other = judged(case, backend, second, options)
        if other.certificate.verdict != "pass":
            found = other.amended(reason=f"on its second run: {other.certificate.reason}")
        elif _worst_norm(other) > _worst_norm(found):
            found = other
    return found._replace(repeatable=repeatable if found.results.outputs else None)


def _worst_norm(found: Checked) -> float:
    return max(output.relative[0] for output in found.certificate.outputs)


def same_bits(these: Results, those: Results) -> bool:
    return these.faults == those.faults and all(
        a.shape == b.shape and (a.view(np.int64) == beside(b, a).view(np.int64)).all()
        for (a, _), (b, _) in zip(these.outputs, those.outputs, strict=True)
    )

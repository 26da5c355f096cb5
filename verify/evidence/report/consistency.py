"""Where a certificate contradicts itself. This needs no witness, and proves nothing true."""

import sys
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import msgspec

from verify import operations
from verify.checking.certificate import Certificate, Output, worst_verdict
from verify.replay.shapes import is_placed

_ROUNDED = 1.001  # A figure is rounded outward, so it may end just past its limit.


def contradictions(certificate: Certificate[Any]) -> Iterator[str]:
    verdict, outputs, function = certificate.verdict, certificate.outputs, certificate.function
    probed = [function.probes.failure.verdict] if function and function.probes.failure else []
    # A changed input or a wrong shape fails a certificate whatever its outputs say.
    if verdict != "fail":
        if not outputs:
            yield f"its verdict is {verdict}, but it has no output"
        elif (due := worst_verdict([*(own.verdict for own in outputs), *probed])) != verdict:
            yield f"its verdict is {verdict}, but that of its outputs and probes is {due}"
    expected = operations.find(certificate.operation).labels(certificate)
    listed = [output.label for output in outputs]
    if outputs and listed != expected:
        absent = next((label for label in expected if label not in listed), None)
        yield f"the output {absent} is missing" if absent else "its outputs are not its case's"
    if (certificate.criterion == "accept") != bool(certificate.accept):
        yield "criterion and accept disagree"
    for output in outputs:
        for fault in _of_output(output, certificate):
            yield f"{output.label}: {fault}"


def _of_output(output: Output, certificate: Certificate[Any]) -> Iterator[str]:
    (height, width), settings = output.matrix, certificate.settings
    is_the_cases = (str(height), str(width)) == (
        settings.get("rows", str(height)),
        settings.get("columns", str(width)),
    )
    if output.elements != height * width or min(output.shape, default=1) < 1 or not is_the_cases:
        yield "its elements are not its rows times its columns"
    if len(output.axes) not in (0, len(output.shape)):
        yield "its axes are not those of its shape"
    if not min(output.violations, output.undecided, output.correctly_rounded) >= 0:
        yield "a count is negative"
    if output.correctly_rounded > 1:
        yield "more than all its elements are correctly rounded"
    named = [output.worst, *(output.diagnosis.worst if output.diagnosis else ())]
    if not all(is_placed(msgspec.structs.asdict(own), output.shape) for own in named):
        yield "its worst element lies outside it"
    for name in ("error_over_allowance", "frobenius", "relative", "max_abs", "max_ulp"):
        low, high = getattr(output, name)
        if low < 0 or (high is not None and low > high):
            yield f"{name} is no enclosure"
    # Against an estimated truth, an error past the user's own limits is only suspect.
    is_by_estimate = certificate.truth == "estimated" and bool(certificate.accept)
    is_past = output.verdict == "fail" or (is_by_estimate and output.verdict == "suspect")
    if not is_past and (output.violations or (output.diagnosis and output.verdict != "suspect")):
        yield f"its verdict is {output.verdict}, but it records a failure"
    ratios = output.error_over_expected
    is_unexpected = bool(ratios and ratios.most > 1)  # A failure may have these figures too.
    if not is_past and (output.verdict == "suspect") != is_unexpected:
        yield f"its verdict is {output.verdict}, which error_over_expected contradicts"
    if output.verdict == "pass":
        if not (ratios or certificate.accept or certificate.format == 1):
            yield "it passes with one limit only"
        yield from _of_pass(output, certificate.accept, certificate.format > 1)
    if profile := output.profile:
        if sum(map(int, profile.ulps.split())) + profile.unbounded != output.elements:
            yield "its histogram does not count each element once"
        if len(profile.leading) not in (0, len(output.shape) - 1):
            yield "its bands are not those of its axes"
        for bands in filter(None, (profile.rows, profile.columns, *profile.leading)):
            if sum(map(int, bands.violations.split())) != output.violations:
                yield "the violations in its bands do not add up"


def _of_pass(output: Output, accept: dict[str, str] | None, has_two_limits: bool) -> Iterator[str]:
    """With the second limit, a pass needs no finite allowance."""
    if output.undecided:
        yield "it passes, but has undecided elements"
    if output.worst.value is None:
        yield "it passes, but an element is not finite"
    ratio = output.error_over_allowance[1]
    may_be_unbounded = has_two_limits and output.max_abs_allowance is None
    if not accept and (not may_be_unbounded if ratio is None else ratio > _ROUNDED):
        yield "it passes, but its error is not bounded within the allowance"
    limits: dict[str, Fraction | float | None] = {
        "error_over_allowance": 1,
        "frobenius": output.frobenius_allowance,
        "max_abs": output.max_abs_allowance,
    }
    if accept:
        limits = {name: Fraction(limit) for name, limit in accept.items()}
    for name, limit in limits.items():
        low, high = getattr(output, name)
        reach = max(low, ((high or 0) - sys.float_info.min) / _ROUNDED) if accept else low
        if limit is not None and reach > limit:
            yield f"it passes, but its {name} is past the limit"

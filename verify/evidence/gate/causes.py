"""The ways in which a run can fall short of its baseline. See docs/gate.md."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from verify import operations
from verify.bench.report import Report
from verify.checking.certificate import Certificate
from verify.errors import InputError, unknown
from verify.evidence.definitions import changed, definition
from verify.evidence.gate.accuracy import Freedom, clear_loss, is_amplified_chance, loss
from verify.evidence.gate.speed import slowdown

CAUSES = {
    "outside": "outside the allowance",
    "suspect": "well above the expected error",
    "undecided": "not proved inside the allowance",
    "accuracy": "less accurate than the baseline",
    "bits": "bits changed or not repeatable",
    "degree": "a higher planned degree",
    "inputs": "inputs changed",
    "kernel": "another kernel in place of the baseline's",
    "probes": "probes that no longer pass",
    "slower": "slower than the baseline",
    "missing": "missing or skipped",
    "new": "a new case, with no baseline",
}
_GREEN_BY_DEFAULT = ("bits", "new")


class Regression(NamedTuple):
    cause: str
    detail: str
    status: int = 1  # The exit status if this is red. With 0 it is only a remark, and never red.
    always_red: bool = False


NEW = Regression("new", "the packet has no certificate to compare it with")


def red_causes(allow: Sequence[str], fail_on: Sequence[str]) -> set[str]:
    """The causes that turn the gate red. Each option may list several, between commas."""
    allowed, failing = (
        {name.strip() for item in items for name in item.split(",")} for items in (allow, fail_on)
    )
    if strange := sorted((allowed | failing) - CAUSES.keys()):
        raise unknown("cause", strange[0], CAUSES)
    if both := sorted(allowed & failing):
        raise InputError(f"{both[0]!r} is given to both --allow and --fail-on")
    return (CAUSES.keys() - {*_GREEN_BY_DEFAULT, *allowed}) | failing


class Run(NamedTuple):
    """What is compared of one case and kernel: the baseline's, or today's."""

    certificate: Certificate[Any]
    shares: list[list[float]]  # Each output's `error_shares`.
    repeatable: bool | None
    timing: Report | None


def unless_passed(certificate: Certificate[Any]) -> Iterator[Regression]:
    if certificate.verdict == "fail":
        yield Regression("outside", certificate.reason)
    elif certificate.verdict != "pass":
        yield Regression(certificate.verdict, certificate.reason, 3)


def compare(
    baseline: Run, today: Run, freedom: Callable[[int], Freedom], is_overridden: bool = False
) -> Iterator[Regression]:
    """`is_overridden` says that the user asked for another kernel than the baseline's.

    `freedom` gives an output's degrees of freedom. It is slow, so it is called only for an
    output that seems less accurate.
    """
    old, new = baseline.certificate, today.certificate
    yield from unless_passed(new)
    if not is_overridden and not _is_same_kernel(old.kernel, new.kernel):
        ran, certified = (c.kernel or "a saved output" for c in (new, old))
        yield Regression("kernel", f"it now has {ran} judged, in place of {certified}")
    if lost := _lost_probes(old, new, is_overridden):
        yield Regression("probes", lost)
    if changes := changed(*(definition(c.inputs, c.settings, c.accept) for c in (old, new))):
        yield Regression("inputs", "; ".join(changes))
    degrees = [certificate.plan.get("degree", 0) for certificate in (old, new)]
    if degrees[1] > degrees[0]:
        yield Regression("degree", f"{degrees[1]}, and was {degrees[0]}")

    labels = [[(o.label, o.matrix) for o in c.outputs] for c in (old, new)]
    same_truth = not changed(old.inputs, new.inputs) and labels[0] == labels[1]
    moved = [
        n for n, was in enumerate(old.outputs) if same_truth and was.sha256 != new.outputs[n].sha256
    ]
    for n in moved:
        if found := _loss(baseline, today, n, functools.cache(functools.partial(freedom, n))):
            label = f"{new.outputs[n].label}: " if len(new.outputs) > 1 else ""
            yield Regression("accuracy", label + found)
    if moved:
        why = _other_changes(old, new)
        yield Regression("bits", f"{len(moved)} of {len(new.outputs)} outputs changed{why}")
    if today.repeatable is False:
        yield Regression("bits", "two runs gave different bits")
    if baseline.timing and today.timing and same_truth:
        devices = baseline.timing.device, today.timing.device
        timed = (baseline.timing, str(old.kernel), today.timing, str(new.kernel))
        if devices[0] != devices[1]:
            why = f"not compared: the baseline was timed on {devices[0]}, and this is {devices[1]}"
            yield Regression("slower", why, 0)
        elif found := slowdown(*timed):
            yield Regression("slower", found)


def _loss(baseline: Run, today: Run, n: int, freedom: Callable[[], Freedom]) -> str | None:
    """Of the output with that number. A failure is red already."""
    old, new = baseline.certificate, today.certificate
    was, now, operation = old.outputs[n], new.outputs[n], operations.find(new.operation)
    if now.verdict == "fail":
        return None
    if operation.allows_any_algorithm:  # An integer differs only where rounding may turn it.
        return None if now.dtype == "integer" else clear_loss(was, now, freedom)
    rows = now.matrix[0] if operation.rows_share_errors else None
    # Two of our kernels differ by design, so nothing is put down to chance. But those that work
    # along rows differ only in the order of their sums.
    swapped = old.kernel != new.kernel and all(c.kernel and not c.function for c in (old, new))
    by_design = swapped and not rows
    found = loss(was, now, baseline.shares[n], today.shares[n], by_design, rows)
    if found and not (by_design or rows):
        return None if is_amplified_chance(was, now, baseline.shares[n], freedom().norm) else found
    return found


def _is_same_kernel(was: str | None, now: str | None) -> bool:
    """A file in one user's home folder is named from `~` by that user, and in full by others."""
    if was is None or now is None:
        return was == now
    a, b = (os.path.normpath(name) for name in (was, now))
    return a == b or any(
        short.startswith(f"~{os.sep}") and not full.startswith("~") and full.endswith(short[1:])
        for short, full in ((a, b), (b, a))
    )


def _lost_probes(old: Certificate[Any], new: Certificate[Any], is_overridden: bool) -> str:
    """Describe the probes that passed in the baseline, and do not pass now.

    A failure stops the probes, and is red already. Another kernel may be given other probes.
    """
    if old.function is None or new.function is None or new.verdict == "fail":
        return ""
    probes = new.function.probes
    lost = [name for name in old.function.probes.passed if name not in probes.passed]
    why = f" ({probes.skipped})" if probes.skipped else ""
    fates = {
        f"now {verdict}": [n for n in lost if n in own] for verdict, own in probes.doubts().items()
    }
    if not is_overridden:
        fates[f"no longer run{why}"] = [
            n for n in lost if n not in probes.suspect + probes.undecided
        ]
    return "; ".join(f"{fate}: {', '.join(map(repr, own))}" for fate, own in fates.items() if own)


def _other_changes(old: Certificate[Any], new: Certificate[Any]) -> str:
    """Up to three other changes that may explain why the bits changed."""

    def facts(certificate: Certificate[Any]) -> dict[str, str]:
        origin = certificate.provenance
        return {
            "the kernel": certificate.kernel or "a saved output",
            "its source": origin.kernel_sha256 or "absent",
            "the device": origin.device,
            **origin.versions,
        }

    return "".join(f"; {change}" for change in changed(facts(old), facts(new))[:3])

"""The ways in which a run can fall short of its baseline. See docs/gate.md."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from verify.bench.report import Report
from verify.certificate import Certificate, changed, definition
from verify.errors import InputError, unknown
from verify.gate.accuracy import loss
from verify.gate.speed import slowdown

CAUSES = {
    "outside": "outside the allowance",
    "undecided": "not proved inside the allowance",
    "accuracy": "less accurate than the baseline",
    "bits": "bits changed or not repeatable",
    "degree": "a higher planned degree",
    "inputs": "inputs changed",
    "slower": "slower than the baseline",
    "missing": "missing or skipped",
}
_GREEN_BY_DEFAULT = ("bits",)


class Shortfall(NamedTuple):
    cause: str
    detail: str
    status: int = 1  # Of the command, if it is red. With 0 it never is.
    always_red: bool = False


def red_causes(allow: Sequence[str], fail_on: Sequence[str]) -> set[str]:
    """Each item may list several, between commas."""
    allowed, failing = (
        {name.strip() for item in items for name in item.split(",")} for items in (allow, fail_on)
    )
    if strange := sorted((allowed | failing) - CAUSES.keys()):
        raise unknown("cause", strange[0], CAUSES)
    if both := sorted(allowed & failing):
        raise InputError(f"{both[0]!r} is given to both --allow and --fail-on")
    return (CAUSES.keys() - {*_GREEN_BY_DEFAULT, *allowed}) | failing


class Run(NamedTuple):
    certificate: Certificate[Any]
    shares: list[list[float]]  # Each output's `error_shares`.
    repeatable: bool | None
    timing: Report | None


def compare(baseline: Run, today: Run) -> Iterator[Shortfall]:
    old, new = baseline.certificate, today.certificate
    if new.verdict == "fail":
        yield Shortfall("outside", new.reason)
    elif new.verdict == "undecided":
        yield Shortfall("undecided", new.reason, 3)
    if changes := changed(*(definition(c.inputs, c.settings, c.accept) for c in (old, new))):
        yield Shortfall("inputs", "; ".join(changes))
    degrees = [certificate.plan.get("degree", 0) for certificate in (old, new)]
    if degrees[1] > degrees[0]:
        yield Shortfall("degree", f"{degrees[1]}, and was {degrees[0]}")

    labels = [[(o.name, o.theta, o.elements) for o in c.outputs] for c in (old, new)]
    same_truth = old.inputs == new.inputs and labels[0] == labels[1]
    moved = [
        n for n, was in enumerate(old.outputs) if same_truth and was.sha256 != new.outputs[n].sha256
    ]
    # Both are ours, and they differ by design: then nothing is put down to chance.
    swapped = old.kernel != new.kernel and all(c.kernel and not c.function for c in (old, new))
    for n in moved:
        was, now = old.outputs[n], new.outputs[n]
        found = loss(was, now, baseline.shares[n], today.shares[n], by_design=swapped)
        if found and now.verdict != "fail":
            label = f"{now.name} at theta {now.theta}: " * (len(new.outputs) > 1)
            yield Shortfall("accuracy", label + found)
    if moved:
        yield Shortfall(
            "bits", f"{len(moved)} of {len(new.outputs)} outputs changed{_why(old, new)}"
        )
    if today.repeatable is False:
        yield Shortfall("bits", "two runs gave different bits")
    if baseline.timing and today.timing and same_truth:
        devices = baseline.timing.device, today.timing.device
        timed = (baseline.timing, str(old.kernel), today.timing, str(new.kernel))
        if devices[0] != devices[1]:
            why = f"not compared: the baseline was timed on {devices[0]}, and this is {devices[1]}"
            yield Shortfall("slower", why, 0)
        elif found := slowdown(*timed):
            yield Shortfall("slower", found)


def _why(old: Certificate[Any], new: Certificate[Any]) -> str:
    """What else is different."""

    def facts(certificate: Certificate[Any]) -> dict[str, str]:
        origin = certificate.provenance
        return {
            "the kernel": certificate.kernel or "a saved output",
            "its source": origin.kernel_sha256 or "absent",
            "the device": origin.device,
            **origin.versions,
        }

    return "".join(f"; {change}" for change in changed(facts(old), facts(new))[:3])

"""The ways in which a run can fall short of its baseline. See docs/gate.md."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from verify.certificate import Certificate, Output, changed, definition
from verify.errors import InputError, unknown
from verify.text import lower, upper

CAUSES = {
    "outside": "outside the allowance",
    "undecided": "not proved inside the allowance",
    "accuracy": "less accurate than the baseline",
    "bits": "bits changed or not repeatable",
    "degree": "a higher planned degree",
    "inputs": "inputs changed",
    "missing": "missing or skipped",
}
_GREEN_BY_DEFAULT = ("bits",)

# Another order of the same sums gives other errors of the same kind. A loss within this many
# standard deviations of that is no loss, and neither is a largest error within this factor.
_DEVIATIONS = 4
_FACTOR = 4


class Shortfall(NamedTuple):
    cause: str
    detail: str
    status: int = 1  # Of the command, if it is red.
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


def compare(
    old: Certificate[Any], spreads: Sequence[float], new: Certificate[Any], repeatable: bool | None
) -> Iterator[Shortfall]:
    """`spreads` has the effective number of elements in each of the baseline's errors."""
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
    each = zip(old.outputs, new.outputs, spreads, strict=True) if same_truth else ()
    moved = [(was, now, spread) for was, now, spread in each if was.sha256 != now.sha256]
    # Both are ours, and they differ by design: then nothing is put down to chance.
    swapped = old.kernel != new.kernel and all(c.kernel and not c.function for c in (old, new))
    for was, now, spread in moved:
        if now.verdict != "fail" and (
            loss := _loss(was, now, spread, 0 if swapped else _DEVIATIONS)
        ):
            label = f"{now.name} at theta {now.theta}: " * (len(new.outputs) > 1)
            yield Shortfall("accuracy", label + loss)
    if moved:
        yield Shortfall(
            "bits", f"{len(moved)} of {len(new.outputs)} outputs changed{_why(old, new)}"
        )
    if repeatable is False:
        yield Shortfall("bits", "two runs gave different bits")


def _loss(was: Output, now: Output, spread: float, deviations: float) -> str | None:
    """The figures are proved. Only what counts as chance is an estimate.

    A sum of n squares of independent errors has a relative deviation of at most 1 / sqrt(spread),
    and a difference of two such sums has sqrt(2) times that.
    """
    margins = {
        "frobenius": ("the error over |X|", math.sqrt(1 + deviations * math.sqrt(2 / spread))),
        "max_abs": ("the largest error", _FACTOR),
    }
    for field, (name, margin) in margins.items():
        before, after = getattr(was, field)[1], getattr(now, field)[0]
        if before is not None and after > before * margin:
            rise = f" ({after / before:.3f} times)" if before and after < 1e6 * before else ""
            return f"{name} is at least {lower(after)}, and was at most {upper(before)}{rise}"
    shares = was.correctly_rounded, now.correctly_rounded
    mean = sum(shares) / 2
    chance = _DEVIATIONS * math.sqrt(2 * mean * (1 - mean) / now.elements)
    is_better = now.frobenius[1] is not None and now.frobenius[1] < was.frobenius[0]
    if shares[0] - shares[1] > chance and was.dtype == now.dtype and not is_better:
        return f"{shares[1]:.2%} of the elements are correctly rounded, and {shares[0]:.2%} were"
    return None


def _why(old: Certificate[Any], new: Certificate[Any]) -> str:
    """What else is different."""

    def facts(certificate: Certificate[Any]) -> dict[str, str]:
        origin = certificate.provenance
        return {
            "the kernel": str(certificate.kernel),
            "its source": str(origin.kernel_sha256),
            "the device": origin.device,
            **origin.versions,
        }

    return "".join(f"; {change}" for change in changed(facts(old), facts(new))[:3])

"""The sums over all elements that a witness states, and the norms that follow from them."""

from collections.abc import Iterable
from fractions import Fraction

from verify.replay.elements import Element, Measure, Recomputed, WitnessedOutput, gathered, narrowed
from verify.replay.intervals import (
    INF,
    ROUNDED,
    SUMMED,
    ZERO,
    Interval,
    bound,
    bounds,
    exact_sum,
    interval_max,
    interval_sum,
    is_enclosure,
    is_upper,
    point,
)


def recheck_sums(subject: WitnessedOutput, elements: list[Element]) -> None:
    shown, whole = subject.shown, subject.is_whole
    sums: dict[str, Measure] = {
        "error_squares": lambda _, view: view.error.squared(),
        "truth_squares": lambda _, view: view.size.squared(),
    }
    if all(element.allowance < INF for element in elements):
        sums["allowance_squares"] = lambda element, view: point(element.allowance).squared()
    for name, measure in sums.items():
        sharp, loose = gathered(elements, interval_sum, measure)
        claim, loose = bounds(shown[name]), loose.root().padded(SUMMED, _underflow_slack(subject))
        if name == "allowance_squares":  # Only its upper end is a bound that anything rests on.
            sharp = Interval(sharp.low, INF)
        holds = claim.meets(sharp) and loose.low**2 <= claim.low and claim.high <= loose.high**2
        subject.agrees(holds if whole else sharp.low <= claim.high, f"the sum of {name}")
    blind = interval_sum(
        c.sharp.size.squared() for c in elements if c.sharp.size.high <= c.allowance
    )
    subject.agrees(blind.low <= bounds(shown["blind_squares"]).high, "the sum of blind_squares")
    largest = interval_max(element.sharp.size for element in elements)
    subject.agrees(largest.low <= bounds(shown["largest_truth"]).high, "largest_truth")

    squares, most = bounds(shown["error_squares"]), bounds(subject.claims["max_abs"])
    spread = Interval(most.low**2, subject.claims["elements"] * most.high**2)
    subject.agrees(squares.meets(spread), "the sum of error_squares")
    shares = shown["error_shares"] or [1]
    subject.agrees(min(shares) >= 0 and abs(sum(shares) - 1) < 1e-7, "the sum of error_shares")

    if subject.input is None:
        return
    own = input_squares(subject, map(int, subject.input), subject.columns).root()
    has_all_columns = subject.has_own_columns or len(subject.columns) == subject.width
    whole = has_all_columns and len(subject.input) == subject.height
    stated, loose = subject.input_norm, own.padded(SUMMED, _underflow_slack(subject))
    tight = loose.low <= stated.low <= own.high and stated.high <= loose.high
    holds = own.low <= stated.high and (tight or not whole)
    subject.agrees(holds, "the input's norm")


def _underflow_slack(subject: WitnessedOutput) -> Fraction:
    """What underflow in the prover can add to a norm over all elements."""
    return Fraction(16 * subject.height * max(subject.width, subject.input_width), 2**1074)


def input_squares(
    subject: WitnessedOutput, rows: Iterable[int], columns: Iterable[int]
) -> Interval:
    if subject.has_own_columns:
        return point(exact_sum(Fraction(x) ** 2 for r in rows for x in subject.input[str(r)]))
    wanted = set(columns)
    pairs = (
        pair for r in rows for pair in zip(subject.columns, subject.input[str(r)], strict=True)
    )
    numbers = (Fraction(x) for column, x in pairs if column in wanted and x != "-inf")
    return point(exact_sum(x * x for x in numbers))


def recheck_in_norm(subject: WitnessedOutput, found: Recomputed) -> None:
    shown, claims = subject.shown, subject.claims
    error, truth = (bounds(shown[f"{name}_squares"]).root() for name in ("error", "truth"))
    limit = bound(shown["norm_allowance"])
    squares = bounds(shown["allowance_squares"])
    passable = min(limit, squares.root().high if squares.high < INF else INF)
    for name, size in (("frobenius", subject.input_norm), ("relative", truth)):
        due = error.over(size)
        low, high = claims[name]
        sound = bound(low) <= due.low and min(due.high, INF) <= bound(high)
        subject.agrees(sound and is_enclosure(claims[name], due), name)
        most = point(min(point(passable).over(size).high, INF) * (1 - ROUNDED))
        claim = claims[f"{name}_allowance"]
        subject.agrees(is_upper(claim, most, slack=4 * ROUNDED), f"{name}_allowance")

    # A narrower result's term rests on the enclosure as it was before any row was refined.
    if found.norm_allowance and (
        subject.kind.contains(subject.storage) or not claims["refined_rows"]
    ):
        size = truth.padded(ZERO, _underflow_slack(subject))
        due = narrowed(subject, found.norm_allowance, size, claims["elements"])
        subject.agrees(due.meets(point(limit)), "the allowance in norm")

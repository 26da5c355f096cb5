"""One certificate's verdicts, from its witness."""

from verify.replay.distributions import recheck_distributions
from verify.replay.elements import Element, Recomputed, WitnessedOutput, read_elements
from verify.replay.figures import is_bounded, recheck_figures
from verify.replay.intervals import Interval, bound, bounds, point
from verify.replay.log import Json, Log
from verify.replay.operations import RECHECKS
from verify.replay.shapes import require_aligned, require_witness

SEVERITY = ("fail", "suspect", "undecided", "pass")
NEVER_RECHECKED = (
    "that the named kernel and device made these outputs",
    "trial runs, other estimates, hints and text",
    "a function's probes and its second run",
)


def recheck_certificate(certificate: Json, witness: Json, log: Log) -> None:
    outputs, function = certificate["outputs"], certificate["function"]
    is_reference = certificate["operation"] == "reference"
    require_witness(certificate, witness)
    if recheck := RECHECKS.get(certificate["operation"]):
        if not is_reference:
            require_aligned(certificate, witness)
        found = recheck(certificate, witness, log)
    else:
        found = [Recomputed({}, {}, {}, None) for _ in outputs]
    log.require(len(outputs) == len(witness["outputs"]), "the witness is of other outputs")
    log.require(len(outputs) == len(found) or witness["faults"], "an output is missing")
    criterion = "accept" if certificate["accept"] else "derived"
    log.require(certificate["criterion"] == criterion, "criterion and accept disagree")
    log.require(certificate["accept"] == witness["accept"], "accept is not the witness's")

    verdicts = ["fail"] if witness["faults"] else []
    if failure := function and function["probes"]["failure"]:
        log.require(failure["verdict"] in SEVERITY[:2], "a probe that it names did not fail")
        verdicts.append(failure["verdict"])
    is_estimated = is_reference and certificate["truth"] == "estimated"
    for index in range(len(outputs)):
        subject = WitnessedOutput(certificate, witness, index, log)
        elements = read_elements(subject, found[index])
        log.rows += len(found[index].truth.keys() & set(subject.rows))
        log.rows += len({row for row, _ in found[index].elements or ()})
        if recheck and not (is_reference or found[index].truth.keys() >= set(subject.rows)):
            log.leave("the truth and allowance of rows whose cones the witness does not hold")
        recheck_figures(subject, elements, found[index])
        of_rows = recheck_distributions(subject, elements, found[index])
        verdicts.append(min(_ruling(subject, elements, found[index]), of_rows, key=SEVERITY.index))
        if is_estimated and verdicts[-1] == "fail" and is_bounded(subject, elements):
            verdicts[-1] = "suspect"  # An estimate proves no error, whatever the user's limits.
        stated = subject.claims["verdict"]
        if stated == "pass" and not subject.accept and subject.has_two_limits:
            subject.require(subject.claims["error_over_expected"], "it passes with one limit only")
        subject.require(stated == verdicts[-1], f"the verdict is {verdicts[-1]}, not {stated}")
    verdict = min(verdicts, key=SEVERITY.index)
    log.require(log.verdict == verdict, f"the verdict is {verdict}, not {log.verdict}")
    if is_estimated:
        log.leave("the radii of an estimated truth, except at the recomputed elements")
    else:
        log.require(certificate["truth"] == "proved", "its truth is proved, but it says otherwise")
    if not recheck:
        log.verdict = min(verdict, "undecided", key=SEVERITY.index)
        log.leave(f"the truth and the allowance: the replay has no {certificate['operation']!r}")

    kernel = certificate["kernel"] or ""  # A test hands over its function, which has no address.
    is_function = ":" in kernel or (certificate["test"] and kernel and function)
    log.require(bool(function) == bool(is_function), "function and kernel disagree")
    for what in NEVER_RECHECKED if function else NEVER_RECHECKED[:2]:
        log.leave(what)
    log.leave("the precision that Arb and mpmath reached, and how many rows Arb narrowed")


def _ruling(subject: WitnessedOutput, elements: list[Element], found: Recomputed) -> str:
    """The rule of docs/verdicts.md. Norms are compared by their squares."""
    shown, claims = subject.shown, subject.claims
    error, truth = bounds(shown["error_squares"]), bounds(shown["truth_squares"])
    allowed = bound(shown["norm_allowance"]) ** 2
    sizes = {"frobenius": subject.input_norm.squared(), "relative": truth}
    limits = [
        Interval(*(subject.accept[name] ** 2 * end for end in size))
        for name, size in sizes.items()
        if name in subject.accept
    ]
    if not subject.accept:
        limits.append(point(allowed))
    if claims["violations"] or any(error.low > limit.high for limit in limits):
        return "fail"
    largest, eta = bounds(shown["largest_truth"]).high, min(subject.kind.eta, subject.storage.eta)
    shows_something = (
        (subject.accept and (2 * error.high < truth.low or not found.must_beat_zeros))
        or 2 * largest <= eta
        or 2 * min(bounds(shown["blind_squares"]).high, allowed) < truth.low
    )
    if subject.has_two_limits and not subject.accept:
        is_zero = 2**16 * largest <= bound(claims["max_abs_allowance"]) and not truth.low
        is_coarse = claims["dtype"] == "integer" or largest <= 16 * eta
        shows_something = is_zero or 16 * error.high < truth.low or (is_coarse and shows_something)
    proved = is_bounded(subject, elements) and all(error.high <= limit.low for limit in limits)
    if ratios := claims["error_over_expected"]:  # Estimates, which can only withhold a pass.
        subject.agrees(not subject.accept, "error_over_expected")
        if max(bounds(ratios[name]).high for name in ("rms", "peak")) > 1:
            return "suspect"
    elif subject.has_two_limits and not subject.accept:  # The expected error shows too little.
        return "undecided"
    return "pass" if proved and shows_something and not claims["undecided"] else "undecided"

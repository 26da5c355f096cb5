"""A certificate on one screen. Bounds are rounded outward."""

from fractions import Fraction
from typing import Any

from verify.checking.case import Case
from verify.checking.certificate import (
    Audit,
    Certificate,
    Diagnosis,
    Element,
    FunctionRecord,
    Output,
    error_over_limit,
    place_of,
    worst_first,
)
from verify.text import columns, counted, percent, printable, upper

_MOST_OUTPUTS = 6


def lines(case: Case, certificate: Certificate[Any]) -> list[str]:
    where = f"{certificate.backend} ({certificate.provenance.device})"
    files = ", ".join(certificate.output_files) or "the given output"
    ran = f"{certificate.kernel} on" if certificate.kernel else f"no kernel: judged {files} on"
    basis = ", against an estimated truth" if certificate.truth == "estimated" else ""
    found = [
        f"{certificate.verdict.upper()}{basis}: {certificate.reason}",
        "",
        _fact("case", f"{certificate.case}: {case.problem.describe()}"),
        *(_fact("note", note) for note in certificate.notes),
        _fact("ran", f"{ran} {where}"),
        *([_fact("", certificate.dispatch)] if certificate.dispatch else []),
        _fact("plan", case.plan().on(certificate.provenance.device).headline()),
    ]
    if certificate.function:
        found += _function(certificate.function)
    if outputs := certificate.outputs:
        ranked = worst_first(outputs, lambda output: error_over_limit(output, certificate.accept))
        shown = [output for output in outputs if any(output is o for o in ranked[:_MOST_OUTPUTS])]
        found += ["", *_table(shown, certificate.accept)]
        if hidden := len(outputs) - len(shown):
            found.append(f"and {counted(hidden, 'output')} no worse, in the certificate")
        found += ["", *_details(ranked[0], certificate)]
    return list(map(printable, found))


def _fact(name: str, text: str) -> str:
    return f"{name:<10}{text}"


def _function(record: FunctionRecord) -> list[str]:
    probes, facts = record.probes, [f"{record.arrays} arrays"]
    if record.repeatable is not None:
        facts.append(
            "two runs gave the same bits" if record.repeatable else "TWO RUNS GAVE DIFFERENT BITS"
        )
    if probes.skipped:
        facts.append(f"no probes ({probes.skipped})")
    else:
        facts.append(f"{counted(len(probes.passed), 'probe')} passed")
        facts += [f"{len(names)} {verdict}" for verdict, names in probes.doubts().items()]
    found = [_fact("function", "; ".join(facts))]
    found += [_fact("probes", reason) for reason in probes.untried]
    if failure := probes.failure:
        how = "failed" if failure.verdict == "fail" else "is suspect"
        found.append(_fact("probe", f"'{failure.name}' {how}; shrunk to {failure.problem}"))
        found += [_fact("cause", f"likely {cause}") for cause in failure.causes]
        if failure.command:
            found.append(_fact("replay", failure.command))
        else:
            found.append(_fact("saved", failure.case or f"nothing: {failure.unsaved}"))
    return found


def _table(outputs: list[Output], accept: dict[str, str] | None) -> list[str]:
    rows = [
        [
            "output",
            "theta",
            "type",
            "verdict",
            "error/limit" if accept else "error/allowance",
            "error/|X|",
            "relative",
            "max ulp",
            "nearest",
        ]
    ]
    rows += [
        [
            output.name,
            output.theta or "",
            output.dtype,
            output.verdict,
            upper(error_over_limit(output, accept)),
            *(upper(pair[1]) for pair in (output.frobenius, output.relative, output.max_ulp)),
            percent(output.correctly_rounded),
        ]
        for output in outputs
    ]
    has_theta = len(outputs) > 1 and any(output.theta for output in outputs)
    return columns([row if has_theta else [row[0], *row[2:]] for row in rows])


def _details(output: Output, certificate: Certificate[Any]) -> list[str]:
    label = [output.label] if len(certificate.outputs) > 1 else []
    # Under [accept], no allowance need exist.
    has_allowance = not certificate.accept or output.worst.allowance is not None
    if output.diagnosis:
        return [*_failure(output, output.diagnosis, label, has_allowance), *_figures(output)]
    value, truth, _, allowance = _cells(output.worst)
    allowed = f", allowance {allowance}" if has_allowance else ""
    found = [
        _fact("worst", ", ".join([*label, place_of(output.worst.index, output.axes)])),
        _fact("", f"output {value}, truth {truth}{allowed}"),
    ]
    if certificate.accept:
        found.append(
            _fact(
                "accept",
                ", ".join(f"{k} {upper(Fraction(v))}" for k, v in certificate.accept.items()),
            )
        )
    elif margin := output.margin:
        alone, whole = upper(margin.max_abs), upper(margin.relative)
        sizes = f"{alone} in an element, or {whole} of the norm,"
        found.append(_fact("margin", f"up to {sizes} could pass (estimates)"))
    found += _figures(output)
    if output.audit is None:
        cause = "because of the overflow" if output.sha256 else "since audit=False"
        return [*found, _fact("audit", f"not run, {cause}")]
    found += _audit(output.audit)
    if output.baseline_difference is not None:
        difference = f"{output.baseline_difference:.2e} |X| (an estimate)"
        found.append(
            _fact("baseline", f"the output differs from a plain FP64 result by {difference}")
        )
    return found


def _figures(output: Output) -> list[str]:
    found = []
    if ratios := output.error_over_expected:
        shares = f"{upper(ratios.rms[1])} in RMS, and {upper(ratios.peak[1])} at its peak"
        found.append(_fact("expected", f"the error over its limit is {shares} (estimates)"))
    if output.row_l1:
        fits = output.common_factor and output.common_factor.fits
        total = f"a row's errors add up to at most {upper(output.row_l1[1])}"
        found.append(_fact("rows", f"{total}; one factor fits each row" if fits else total))
    if (bias := output.bias) is None:
        return found
    sizes = f"{bias.upward:+.3g} ulp upward, {bias.outward:+.3g} away from zero"
    return [*found, _fact("bias", f"{sizes} (estimates)")]


def _cells(element: Element) -> list[str]:
    numbers = ("not finite" if v is None else repr(v) for v in (element.value, element.truth))
    ulps = "" if element.ulps is None else f"{element.ulps:.3g}"
    return [*numbers, ulps, upper(element.allowance)]


def _failure(
    output: Output, diagnosis: Diagnosis, label: list[str], has_allowance: bool
) -> list[str]:
    rows = [[*output.coordinates(output.worst), "output", "truth", "ulps off", "allowance"]]
    rows += [[*output.coordinates(own).values(), *_cells(own)] for own in diagnosis.worst]
    table = label + columns([row if has_allowance else row[:-1] for row in rows])
    found = [_fact("" if n else "worst", line) for n, line in enumerate(table)]
    if diagnosis.clusters:
        found.append(_fact("failures", "; ".join(diagnosis.clusters)))
    return found + [_fact("cause", f"likely {cause}") for cause in diagnosis.causes]


def _audit(audit: Audit) -> list[str]:
    error, floor = audit.frobenius[1], audit.floor.frobenius
    is_cut = audit.cone and not audit.cone.complete
    cone = f"cones cut at depth {audit.cone.depth}" if audit.cone and is_cut else "whole cones"
    how = f"in Arb, {audit.mpmath_rows:,} in mpmath" if audit.bits else "in exact arithmetic"
    if run := audit.whole_graph:
        how = f"from a run in {run.bits} bits, {run.rows:,} rechecked in Arb and mpmath"
    rows = f"{counted(len(audit.rows), 'row')} {how}"
    rows += f", at {counted(len(audit.columns), 'column')}" if audit.columns else ""
    reach = f"{cone}, {audit.proved_bits} bits" if audit.cone else f"{audit.proved_bits} bits"
    found = f"they agree with the enclosure ({reach})"
    if not audit.proved_bits:
        found = f"{cone} confirm no bit of the enclosure; a larger --budget goes deeper"
    return [
        _fact("audit", f"{rows}: {found}"),
        _fact(
            "floor",
            f"on those rows error/|X| is {upper(error)}; correct rounding gives {upper(floor)}",
        ),
    ]

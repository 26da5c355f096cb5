"""Rechecks a filter's certificate against its witness."""

import hashlib
import itertools
import struct
from fractions import Fraction

from verify.replay.elements import Recomputed
from verify.replay.figures import floats_hash
from verify.replay.filter.allowance import recompute_rows
from verify.replay.filter.cone import cone_levels
from verify.replay.filter.demands import demand_coefficients, demand_cones
from verify.replay.filter.exact import Coefficients, read_coefficients
from verify.replay.filter.series import is_foreign_function, recompute_series
from verify.replay.filter.series_functions import recheck_function
from verify.replay.filter.series_plan import recheck_series_plan
from verify.replay.filter.steps import recheck_steps
from verify.replay.filter.tails import norm_allowance, recheck_norms, recheck_plan
from verify.replay.formats import FORMATS
from verify.replay.intervals import INF, ROUNDED, ZERO, Interval, bound, bounds, rational
from verify.replay.log import Json, Log
from verify.replay.shapes import require_floats, require_rows


def recheck_filter(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    plan, settings, evidence = certificate["plan"], certificate["settings"], witness["evidence"]
    names = ("value", "derivative") if "direction" in certificate["inputs"] else ("value",)
    thetas, outputs = settings["theta"].split(), certificate["outputs"]
    _declarations(certificate, evidence, log)
    _require_matrices(evidence, int(settings["rows"]))
    labels = [(name, theta) for theta in thetas for name in names]
    log.require([(o["name"], o["theta"]) for o in outputs] in ([], labels), "the outputs' names")

    size, region, parts = bounds(witness["input_norm"]), None, len(names)
    if settings.keys() & {"function", "basis"}:
        region, tails = recheck_series_plan(certificate, evidence, parts, log)
    else:
        tails = recheck_plan(plan, evidence, parts, log)
    is_external = is_foreign_function(certificate)
    totals = [part["total"] for part in (plan, plan["derivative"]) if part] * len(thetas)
    limits = [norm_allowance(total, size) for total in totals]
    if is_external:  # Format 1 gave it no allowance.
        least = INF if certificate["format"] == 1 else rational(plan["budget"]) * size.low
        limits = [Interval(least, INF)] * len(totals)
        log.leave("what the allowance grants a solver beyond the truncation")
    found = [
        Recomputed({}, {}, {}, limit, must_beat_zeros=is_external, is_enclosed_in_norm=bool(region))
        for limit in limits
    ]
    if evidence["polynomials"] is None:
        demand_coefficients(certificate, evidence, log)
        log.leave("coefficients that the witness does not hold")
        return found
    polynomials = _polynomials(certificate, evidence, log)
    demand_cones(settings, witness, polynomials, region, log)
    recheck_norms(polynomials[0], evidence["norms"], log)
    _hashes(certificate, witness, log)
    if region is None:
        _underflow_facts(certificate, witness, log)
    elif "function" in settings:
        recheck_function(settings, evidence, polynomials[0], region, log)
    else:
        log.require(not any(map(bound, evidence["remainder"])), "a polynomial has no remainder")

    dropped = [bound(tail) * size.high for tail in tails]
    for call in range(len(thetas)):
        own = found[call * parts : (call + 1) * parts]
        if outputs and "steps" in (shown := witness["outputs"][call * parts]):
            rest = bound(evidence["remainder"][0]) * bound(region.kappa) if region else ZERO
            theta, beyond = rational(thetas[call]), rest * size.high
            recheck_steps(witness, shown, theta, polynomials[0], region, beyond, log)
        if region:
            recompute_series(certificate, witness, call, polynomials[0], region, own)
            continue
        nodes = recompute_rows(certificate, witness, call, polynomials, dropped)
        for (row, part), node in nodes.items():
            own[part].truth[row], own[part].allowance[row], own[part].peak[row] = node
    if evidence.get("repeats"):
        log.leave("what allowances grant for repeated entries, whose terms the witness lacks")
        for recomputed in found:
            _allow_for_repeats(recomputed)
    for output, recomputed in zip(outputs, found, strict=False):
        audit = output["audit"]
        if audit and not audit.get("whole_graph") and recomputed.truth.keys() >= set(audit["rows"]):
            _audited_cone(audit, evidence, polynomials[0].degree, "function" in settings, log)
    return found


def _allow_for_repeats(found: Recomputed) -> None:
    """With repeated entries, the formula on their sums bounds each allowance only from below."""
    found.peak.clear()
    for intervals in found.allowance.values():
        intervals[:] = (Interval(interval.low, INF) for interval in intervals)


def _declarations(certificate: Json, evidence: Json, log: Log) -> None:
    plan, settings = certificate["plan"], certificate["settings"]
    has_derivative = "direction" in certificate["inputs"]
    log.require(
        all(plan[key] == settings[key] for key in ("storage", "accumulate", "order"))
        and plan["flush"] is (settings["flush"] == "true")
        and plan["budget"] == settings["truncation"]
        and has_derivative == (plan["derivative"] is not None)
        and has_derivative == (evidence["direction"] is not None),
        "the plan is for other settings than the case's",
    )


def _require_matrices(evidence: Json, height: int) -> None:
    for matrix in filter(None, (evidence["operator"], evidence["direction"])):
        require_rows(matrix, height)
        for columns, values in matrix.values():
            require_floats(values, len(columns))
            if columns != sorted({j for j in columns if type(j) is int and 0 <= j < height}):
                raise ValueError("a row's columns are out of order or of range")


def _polynomials(certificate: Json, evidence: Json, log: Log) -> list[Coefficients]:
    """Read the whole polynomial and then any stages, and check their hashes."""
    inputs, found = certificate["inputs"], []
    names = ["coefficients", *(name for name in inputs if name.startswith("stage "))]
    for name, lines in zip(names, evidence["polynomials"], strict=True):
        polynomial, digest = read_coefficients(lines)
        holds = "function" in certificate["settings"] or digest == inputs[name]
        log.require(holds, f"inputs.{name} is not the hash of the witness's")
        found.append(polynomial)
    columns = certificate["settings"]["columns"]
    given = int(certificate["settings"].get("input_columns", columns))
    if found[0].channels_from(given) != int(columns):
        raise ValueError("the coefficients do not fit the outputs")
    return found


def _holds_the_input(settings: Json, witness: Json) -> bool:
    has_all_columns = "input_columns" in settings or "columns" not in witness
    return has_all_columns and len(witness["input"]) == int(settings["rows"])


def _hashes(certificate: Json, witness: Json, log: Log) -> None:
    """Check the hash of each input that the witness holds whole."""
    evidence, height, found = witness["evidence"], int(certificate["settings"]["rows"]), {}
    if _holds_the_input(certificate["settings"], witness):
        x = [number for row in range(height) for number in witness["input"][str(row)]]
        found["input"] = floats_hash(x)
    for name in ("operator", "direction"):
        if evidence[name] is not None and len(evidence[name]) == height:
            columns, values = zip(*(evidence[name][str(r)] for r in range(height)), strict=True)
            indices = [*itertools.accumulate(map(len, columns), initial=0)]
            indices += itertools.chain(*columns)
            data = [*itertools.chain(*values)]
            packed = struct.pack(f"<{len(indices)}i{len(data)}d", *indices, *data)
            found[name] = hashlib.sha256(packed).hexdigest()
    if {"input", "operator", "direction"} & certificate["inputs"].keys() - found.keys():
        log.leave("the hashes of inputs that the witness holds only in part")
    if "graph" in certificate["inputs"]:
        log.leave("that the operator is its graph's transform")
    for name, digest in found.items():
        holds = certificate["inputs"][name] == digest
        log.require(holds, f"inputs.{name} is not the hash of the witness's")


def _underflow_facts(certificate: Json, witness: Json, log: Log) -> None:
    """Check `input_is_stored` and `gain`, if the witness holds all of the input they need."""
    settings, evidence = certificate["settings"], witness["evidence"]
    height, storage, e = int(settings["rows"]), FORMATS[settings["storage"]], evidence["direction"]
    if _holds_the_input(settings, witness):
        x = itertools.chain(*witness["input"].values())
        stored = storage == FORMATS["float64"] or not any(storage.miss(Fraction(y)) for y in x)
        log.require(stored == evidence["input_is_stored"], "the input's type is not as witnessed")
    if e is None:
        log.require(bound(evidence["gain"]) == 1, "the underflow's gain is too large")
    elif len(e) == height:
        sizes = [abs(rational(theta)) for theta in settings["theta"].split()]
        sizes += [abs(Fraction(value)) for _, values in e.values() for value in values]
        gain = max(Fraction(1), *sizes) * (1 + ROUNDED)
        log.require(bound(evidence["gain"]) <= gain, "the underflow's gain is too large")


def _audited_cone(audit: Json, evidence: Json, degree: int, is_function: bool, log: Log) -> None:
    """The audit takes a function's series further than the truth does, and so its cones."""
    claim = audit["cone"]
    depth = known = claim["depth"]
    log.require(
        len(claim["levels"]) == depth + 1
        and claim["complete"] is (depth >= degree)
        and (is_function or depth <= degree),
        "audit.cone is not as deep as it says",
    )
    levels = cone_levels(evidence, audit["rows"], min(depth, degree))
    if depth > degree and levels[-1]:
        log.leave("the audit's cones, beyond the degree of the truth")
        known = degree
    rows = [row for level in levels for row in level]
    digest = hashlib.sha256(struct.pack(f"<{len(rows)}q", *rows)).hexdigest()
    log.require(
        claim["levels"][: len(levels)] == list(map(len, levels))
        and not any(claim["levels"][len(levels) : known + 1])
        and (known < depth or claim["sha256"] == digest),
        "audit.cone is not the cone of the audited rows",
    )

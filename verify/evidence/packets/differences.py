"""Where two JSON tables of one proof differ by more than another machine would explain."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from verify.checking.protocol.operation import Operation
from verify.evidence.definitions import OF_A_GRAPH

# Sums are made in another order on a GPU, and by another BLAS.
_AGREEMENT = Decimal(2) ** -26
_OF_THE_RUN = (
    "format",
    "case",
    "test",
    "backend",
    "dispatch",
    "provenance",
    "notes",
    "output_files",
    "diagnosis",
)
_ESTIMATES = (
    "baseline_difference",
    "bias",
    "error_over_expected",
    "error_shares",
    "margin",
    "profile",
)
# Data, outputs and the enclosure's leading words have the same bits everywhere.
_EXACT = ("input", "inputs", "accept", "settings", "values", "high")


def differences(operation: Operation, stated: Any, found: Any, place: str) -> Iterator[str]:
    skipped, exact = (
        {*_OF_THE_RUN, *_ESTIMATES, *operation.estimated_fields},
        {*_EXACT, *operation.exact_fields},
    )
    skipped |= {*OF_A_GRAPH}  # They have been compared, with the rest of the definition.
    if stated.get("format") == 1:  # It knew every output as a matrix.
        skipped |= {"shape", "index"}

    def facts(table: dict[str, Any]) -> set[str]:
        """A field that an earlier version did not write is the same as a null."""
        return {key for key, value in table.items() if value is not None} - skipped

    def walk(old: Any, new: Any, place: str, is_exact: bool) -> Iterator[str]:
        if stated.get("format") == 1 and _is_sharper_audit(old, new):
            yield from walk(old["rows"], new["rows"], f"{place}.rows", True)
            yield from (f"{place}.{n}" for n in ("frobenius", "max_abs") if _apart(old[n], new[n]))
        elif isinstance(old, dict) and isinstance(new, dict) and facts(old) == facts(new):
            for key in sorted(facts(old)):
                is_held = is_exact or key in exact or key.endswith("sha256")
                yield from walk(old[key], new[key], f"{place}.{key}", is_held)
        elif isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
            for index, (was, now) in enumerate(zip(old, new, strict=True)):
                yield from walk(was, now, f"{place}[{index}]", is_exact)
        elif old != new and (is_exact or not _near(old, new)):
            yield place

    return walk(stated, found, place, False)


def _is_sharper_audit(old: Any, new: Any) -> bool:
    """Today's may take more terms, or the whole graph, and then has narrower figures."""
    are_audits = all(isinstance(own, dict) and "proved_bits" in own for own in (old, new))
    return are_audits and new["proved_bits"] > old["proved_bits"]


def _apart(stated: Any, found: Any) -> bool:
    """Of two enclosures of one number. None is an unbounded end."""
    return any(b[1] is not None and a[0] > b[1] for a, b in ((stated, found), (found, stated)))


def _near(stated: object, found: object) -> bool:
    if not (isinstance(stated, float | str) and isinstance(found, float | str)):
        return False
    try:
        a, b = Decimal(stated), Decimal(found)
        return abs(a - b) <= _AGREEMENT * min(abs(a), abs(b)) + Decimal(math.ulp(0.0))
    except ArithmeticError:
        return False


def has_another_proof(certificate: dict[str, Any]) -> bool:
    """Scans and softmax had their own allowances and audits, which only the replay still knows."""
    is_along_rows = certificate["operation"] in ("scan", "softmax", "rms-softmax")
    return bool(certificate["format"] == 1 and is_along_rows)


def without_its_proof(table: Any) -> Any:
    """Of a certificate, what any proof must agree on."""
    if isinstance(table, list):
        return list(map(without_its_proof, table))
    if not isinstance(table, dict):
        return table
    kept = (
        k for k in table if k not in ("assumptions", "theorems", "audit") and "allowance" not in k
    )
    return {key: without_its_proof(table[key]) for key in kept}

"""The whole rows that a witness holds, and the depths that a case's settings give."""

import base64
import math
import struct
from decimal import Context, Decimal
from fractions import Fraction

from verify.replay.figures import floats_hash
from verify.replay.formats import FORMATS
from verify.replay.intervals import SUMMED, Interval, bound, point
from verify.replay.log import Json, Log
from verify.replay.shapes import packed_room, require_rows

_CODES = {"float64": "d", "float32": "f", "float16": "e"}


def _unpacked(text: str, kind: str, width: int) -> list[float]:
    data = base64.b64decode(text, validate=True)
    if kind == "bfloat16":
        data, kind = b"".join(b"\0\0" + data[n : n + 2] for n in range(0, len(data), 2)), "float32"
    if len(data) != width * struct.calcsize(_CODES[kind]):
        raise ValueError("a packed row has the wrong length")
    return list(struct.unpack(f"<{width}{_CODES[kind]}", data))


def whole_rows(certificate: Json, witness: Json, log: Log) -> dict[int, list[float]]:
    """Unpack the rows. Check them against the witnessed columns, and the hash if all are here."""
    settings, evidence = certificate["settings"], witness["evidence"]
    height, width = int(settings["rows"]), int(settings["columns"])
    require_rows(evidence["rows"], height)
    rows = {
        int(r): _unpacked(text, evidence["type"], width) for r, text in evidence["rows"].items()
    }
    expected = {row for wanted in witness["wanted"] for row in wanted[: packed_room(width)]}
    log.require(rows.keys() == expected, "the whole rows are not the most wanted ones")
    columns = witness.get("columns") or range(width)
    shown = {r: list(map(float, witness["input"][str(r)])) for r in rows}
    agree = all(shown[r] == [row[j] for j in columns] for r, row in rows.items())
    log.require(agree, "the witness holds the input in two ways that differ")
    if len(rows) == height:
        digest = floats_hash([x for row in range(height) for x in rows[row]])
        holds = certificate["inputs"]["input"] == digest
        log.require(holds, "inputs.input is not the hash of the witness's")
    else:
        log.leave("the hashes of inputs that the witness holds only in part")
    outputs = certificate["outputs"]
    labels = [(output["name"], output["theta"]) for output in outputs]
    log.require(labels in ([], [("value", None)]), "the outputs' names")
    has_cone = any(output["audit"] and output["audit"]["cone"] for output in outputs)
    log.require(certificate["format"] > 1 or not has_cone, "its rows have no cone")
    if has_cone:
        log.leave("the enclosure's balls at which the audit cut its cones")
    return rows


def sum_depths(certificate: Json, log: Log) -> tuple[int, int | None]:
    """The depth within which an error passes, and any larger one past which it fails."""
    settings, plan = certificate["settings"], certificate["plan"]
    serial, declared = int(settings["columns"]) - 1, settings["depth"]
    if declared == "undeclared":
        passing = min(2 * (math.isqrt(serial) + 1), serial)
    else:
        passing = serial if declared == "any" else min(int(declared), serial)
    outer = serial if declared == "undeclared" and passing < serial else None
    stated = plan["depth"], plan["outer_depth"]
    log.require(stated == (passing, outer), "the plan's depths are not the case's")
    return passing, outer


def gamma_bounds(unit: Fraction, count: int) -> Interval:
    """Around (1 + unit)^count - 1, computed to 80 digits, which is far more than is needed."""
    context = Context(80)
    base = context.add(1, context.divide(unit.numerator, Decimal(unit.denominator)))
    return point(bound(context.subtract(context.power(base, count), 1))).padded(SUMMED**4)


def stored_step(error: Interval, size: Interval, settings: Json) -> Interval:
    """Half an ulp of the storage type, for a sum with this error and a truth of this size.

    What flushing may lose counts only in the high end.
    """
    storage, sums = FORMATS[settings["storage"]], FORMATS[settings["accumulate"]]
    if storage.contains(sums):
        return point(Fraction(0))
    half = Fraction(1, 2)
    if sums.precision == 53 and storage.precision < 24:  # It may be rounded to float32 first.
        half *= 1 + FORMATS["float32"].unit / storage.unit
    least = storage.underflow(True) / 2 if settings["flush"] == "true" else Fraction(0)
    reaches = size.low + error.low, (size.high + error.high) * (1 + SUMMED)
    low, high = (half * storage.ulp(reach) for reach in reaches)
    return Interval(low, max(high, least))

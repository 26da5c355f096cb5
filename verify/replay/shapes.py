"""What a witness must look like, and the caps on its size. The prover takes them from here."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from verify.replay.log import Json

WITNESSED_ELEMENTS = 8192  # Over all the outputs of a case.
WHOLE_ELEMENTS = 2048  # A case with no more is witnessed whole.
# Whole rows that prove sampled columns. The most wanted row alone may reach the second.
PACKED_NUMBERS, PACKED_IN_ONE_ROW = 1 << 15, 1 << 17
UNSAMPLED_COLUMNS = 64  # Of rows with more columns, an audit and a witness take a sample.
CONE_NUMBERS = 200_000  # Of the matrices and the input.
# In the steps of one row whose cone does not fit: the balls, their exponents, and the degree.
STEP_BALLS, STEP_EXPONENT, STEP_DEGREE = 20_000, 1 << 15, 1024
CONE_PRODUCTS = 6_000_000  # In recomputing the truth: some seconds of Python.
COEFFICIENT_BYTES = 2_000_000
FEW_COEFFICIENTS = 1024  # So many numbers are held whatever their length.
SERIES_DIGITS = 4000  # That a series' truth may need beyond the usual ones.
GRAPH_WORK = 1 << 22  # In recomputing a reference, in the units of `reference.walk`: some seconds.
# What a stored number and a stored node count for, so there are at most 65,536 and 16,384.
GRAPH_LEAF_WORK, GRAPH_NODE_WORK = 64, 256


def packed_room(width: int) -> int:
    """How many whole rows a witness holds."""
    return max(PACKED_NUMBERS // width, int(width <= PACKED_IN_ONE_ROW))


def has_few_coefficients(degree: int, stages: int, width: int) -> bool:
    """Each is a square matrix of that width, with a denominator."""
    return (degree + stages) * (1 + width**2) <= FEW_COEFFICIENTS


def series_slowness(digits: float) -> float:
    """What a product costs in a series with so many more digits, against one of Horner's rule."""
    return 2 * (1 + digits / 1000) if digits <= SERIES_DIGITS else math.inf


class ConeCost(NamedTuple):
    """What rows of an influence cone, with their stored entries, count against the caps."""

    thetas: int
    parts: int
    channels: int
    width: int  # Of a coefficient.
    degrees: list[int]  # Of the stages.
    slowness: float

    @classmethod
    def of(
        cls,
        thetas: int,
        parts: int,
        shape: tuple[int, int],
        stages: list[tuple[int, int, int]],
        slowness: float,
    ) -> "ConeCost":
        """`shape` is an output's. Each stage has a degree, and its coefficients' two sides."""
        degrees, heights, widths = zip(*stages, strict=True)
        is_sampled = max(heights + widths) == 1 and math.prod(shape) > WHOLE_ELEMENTS
        channels = min(shape[1], UNSAMPLED_COLUMNS) if is_sampled else max(shape[1], *heights)
        return cls(thetas, parts, channels, max(widths), list(degrees), slowness)

    @property
    def depth(self) -> int:
        return sum(self.degrees)

    def numbers(self, rows: int, entries: int) -> int:
        return 2 * self.parts * entries + max(self.channels, self.width) * rows

    def products(self, distance: int, rows: int, entries: int) -> int:
        """For one channel."""
        return (self.depth + 1 - distance) * ((2 * self.parts - 1) * entries + self.width * rows)

    def fits(self, products: int, numbers: int) -> bool:
        """The thetas share the cap on products evenly, and `numbers` counts all cones so far."""
        budget = CONE_PRODUCTS / self.thetas / self.channels / min(len(self.degrees), 2)
        return products * self.slowness <= budget and numbers <= CONE_NUMBERS


def require_rows(table: Json, height: int) -> None:
    """Its keys are distinct rows, so that as many as `height` are all of them."""
    if not all(key == str(int(key)) and 0 <= int(key) < height for key in table):
        raise ValueError("the witness holds a row that the case does not have")


def require_floats(numbers: Json, count: int) -> None:
    if list(map(type, numbers)) != [float] * count:
        raise ValueError("a row of the witness has the wrong length, or holds no numbers")


def matrix_of(shape: Json) -> tuple[int, int]:
    """The rows and columns of an output, whose last axis is the columns."""
    if not all(type(length) is int and length > 0 for length in shape):
        raise ValueError("an output's shape is not of positive integers")
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def is_placed(element: Json, shape: Json) -> bool:
    """Whether its index lies in the shape, and names its row and column."""
    flat = 0
    for at, length in zip(element["index"], shape, strict=True):
        if not 0 <= at < length:
            return False
        flat = flat * length + at
    return divmod(flat, matrix_of(shape)[1]) == (element["row"], element["column"])


def input_columns(settings: Json, witness: Json) -> Sequence[int]:
    """Those that the witness holds. They are the outputs', unless the input has its own."""
    if "input_columns" in settings:
        return range(int(settings["input_columns"]))
    return witness.get("columns") or range(int(settings["columns"]))


def require_aligned(certificate: Json, witness: Json) -> None:
    """The input and the outputs share their rows, as in the built-in operations."""
    height, width = (int(certificate["settings"][key]) for key in ("rows", "columns"))
    outputs, wanted = witness["outputs"], witness["wanted"]
    if any(matrix_of(output["shape"]) != (height, width) for output in certificate["outputs"]):
        raise ValueError("an output's shape is not the case's")
    if any(output["audit"] and not output["audit"]["bits"] for output in certificate["outputs"]):
        raise ValueError("an audit does not name Arb's precisions")
    require_rows(witness["input"], height)
    count = len(input_columns(certificate["settings"], witness))
    for row in witness["input"].values():
        require_floats([0.0 if x == "-inf" else x for x in row], count)
    if not all(str(row) in witness["input"] for rows in wanted for row in rows):
        raise ValueError("the witness leaves out the input of a witnessed row")
    for index, shown in enumerate(outputs):
        if "columns" in shown or shown["rows"] != sorted(
            wanted[index * len(wanted) // len(outputs)]
        ):
            raise ValueError("the witnessed rows are not the wanted ones")


def require_witness(certificate: Json, witness: Json) -> None:
    """It holds all that the caps allow."""
    outputs = certificate["outputs"]
    if certificate["verdict"] == "pass" and not all(output["audit"] for output in outputs):
        raise ValueError("it passes, but names no audited rows to witness")
    matrices = [matrix_of(output["shape"]) for output in outputs]
    is_whole = sum(map(math.prod, matrices)) <= WHOLE_ELEMENTS
    for (height, width), shown in zip(matrices, witness["outputs"], strict=False):
        if (columns := shown.get("columns", witness.get("columns"))) is not None:
            if columns != sorted({j for j in columns if type(j) is int and 0 <= j < width}):
                raise ValueError("the witnessed columns are repeated or out of range")
            if width <= UNSAMPLED_COLUMNS or is_whole:
                raise ValueError("the witness leaves out columns that the caps allow")
            width = len(columns)
        if width > UNSAMPLED_COLUMNS and not is_whole:  # No sample is larger.
            raise ValueError("the witness holds too many columns, in place of rows")
        rows, most = shown["rows"], WITNESSED_ELEMENTS // (width * len(outputs))
        if rows != sorted({row for row in rows if type(row) is int and 0 <= row < height}):
            raise ValueError("the witnessed rows are repeated or out of range")
        is_short = shown["capped"] or not shown["extremes"]
        if (is_short or is_whole) and len(rows) < min(height, most):
            raise ValueError("the witness leaves out rows that the caps allow")

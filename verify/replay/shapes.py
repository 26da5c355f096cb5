"""What a witness must look like, before anything is computed from it."""

from verify.replay.log import Json

WITNESSED_ELEMENTS = 8192  # Over all the outputs of a case.
WHOLE_ELEMENTS = 2048  # A case with no more is witnessed whole.
# Whole rows that prove sampled columns. The most wanted row alone may reach the second.
PACKED_NUMBERS, PACKED_IN_ONE_ROW = 1 << 15, 1 << 17
_NARROW = 64  # Rows of so many columns are never sampled.


def require_rows(table: Json, height: int) -> None:
    """Its keys are distinct rows, so that as many as `height` are all of them."""
    if not all(key == str(int(key)) and 0 <= int(key) < height for key in table):
        raise ValueError("the witness holds a row that the case does not have")


def require_floats(numbers: Json, count: int) -> None:
    if list(map(type, numbers)) != [float] * count:
        raise ValueError("a row of the witness has the wrong length, or holds no numbers")


def require_witness(certificate: Json, witness: Json) -> None:
    height, width = (int(certificate["settings"][key]) for key in ("rows", "columns"))
    require_rows(witness["input"], height)
    if is_sampled := "columns" in witness:
        columns = witness["columns"]
        if columns != sorted({j for j in columns if type(j) is int and 0 <= j < width}):
            raise ValueError("the witnessed columns are repeated or out of range")
        if width <= _NARROW or height * width * len(witness["outputs"]) <= WHOLE_ELEMENTS:
            raise ValueError("the witness leaves out columns that it has room for")
        width = len(columns)
    for row in witness["input"].values():
        require_floats([0.0 if x == "-inf" else x for x in row], width)
    outputs, wanted = witness["outputs"], witness["wanted"]
    for index, shown in enumerate(outputs):
        rows, room = shown["rows"], WITNESSED_ELEMENTS // (width * len(outputs))
        if rows != sorted(wanted[index * len(wanted) // len(outputs)]):
            raise ValueError("the witnessed rows are not the wanted ones")
        if rows != sorted({row for row in rows if type(row) is int and 0 <= row < height}):
            raise ValueError("the witnessed rows are repeated or out of range")
        is_short = shown["capped"] or not shown["extremes"]
        is_whole = height * width * len(outputs) <= WHOLE_ELEMENTS and not is_sampled
        if (is_short or is_whole) and len(rows) < min(height, room):
            raise ValueError("the witness leaves out rows that it has room for")

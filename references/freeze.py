"""Writes each ring case's input hashes and some rows of its truth, in exact rationals.

Run as `python references/freeze.py`. It uses the package only to build the inputs. A true
element t is stored as floor(t * 2^384), in hexadecimal, by output, row and channel.
"""

import fnmatch
import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np

from verify.operations import cases, catalogue

BITS = 384


def entries(matrix, row):
    if matrix is None:
        return []
    span = slice(*matrix.indptr[row : row + 2])
    return list(zip(matrix.indices[span].tolist(), map(Fraction, matrix.data[span]), strict=True))


def true_row(problem, theta, row):
    """Row `row` of B^k and of its derivative are carried as sparse vectors."""
    power, slope = {row: Fraction(1)}, {}
    value, derivative = np.zeros((2, problem.channels), dtype=object)
    for top, bottom in zip(
        problem.polynomial.numerators, problem.polynomial.denominators, strict=True
    ):
        for total, vector in ((value, power), (derivative, slope)):
            for at, weight in vector.items():
                x = np.array(list(map(Fraction, problem.input[at])))
                total += (top @ x) * (weight / bottom)
        next_power, next_slope = {}, {}
        for source, target, matrix, factor in (
            (power, next_power, problem.operator, 1),
            (power, next_power, problem.direction, theta),
            (slope, next_slope, problem.operator, 1),
            (slope, next_slope, problem.direction, theta),
            (power, next_slope, problem.direction, 1),
        ):
            for at, weight in source.items():
                for column, entry in entries(matrix, at):
                    target[column] = target.get(column, 0) + weight * factor * entry
        power, slope = next_power, next_slope
    return [value, derivative][: problem.parts]


def frozen(problem):
    rows, outputs = [0, 15, problem.rows - 1], []
    for theta in problem.thetas:
        for part in zip(*(true_row(problem, theta.value, row) for row in rows), strict=True):
            outputs.append([[hex(math.floor(t * 2**BITS)) for t in row] for row in part])
    return {"inputs": problem.hashes(), "rows": rows, "bits": BITS, "outputs": outputs}


if __name__ == "__main__":
    for name in fnmatch.filter(catalogue.bundled(), "ring-*"):
        record = frozen(cases.load(name).problem)
        Path(__file__).with_name(f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    # Of the others, only the inputs are frozen. A traced graph may change with PyTorch's version.
    others = sorted(catalogue.bundled().keys() - fnmatch.filter(catalogue.bundled(), "ring-*"))
    others = [name for name in others if not catalogue.runs_reference(name)]
    hashes = {name: cases.load(name).problem.hashes() for name in others}
    Path(__file__).with_name("inputs.json").write_text(json.dumps(hashes, indent=1) + "\n")

"""The plain SciPy evaluation at full degree: a cross-check, and not the truth."""

import numpy as np

from verify.backends.products import Product, threaded
from verify.numerics.arrays import Floats
from verify.operations.filter.problem import Filter, Theta
from verify.progress import track


def baseline(problem: Filter, theta: Theta, product: Product = threaded) -> list[Floats]:
    """The value, and with a direction the derivative."""
    e, polynomial, x = problem.direction, problem.polynomial, problem.input
    with np.errstate(all="ignore"):
        b = product(problem.operator if e is None else problem.operator + float(theta.value) * e)
        along = None if e is None else product(e)
        y, slope = np.zeros_like(x), np.zeros_like(x)
        for c in track(polynomial.words.high[::-1], "Running the FP64 baseline"):
            if along:
                slope = b(slope)
                slope += along(y)
            y = b(y)
            y += x * c[0, 0] if polynomial.width == 1 else x @ c.T
    return [y, slope][: problem.parts]

"""Changed copies of a certificate or a witness, which a replay must notice."""

import copy
import functools
import operator

from tests.support.packets import rechecked

# The replay lists these as not rechecked. The planner's smaller parts are lost in their total.
UNRECOMPUTED = {"baseline_difference", "proved_bits", "window_difference", "mpmath_rows"}
UNRECOMPUTED |= {"underflow", "kappa", "format", "refined_rows", "bias", "profile", "disc"}
UNRECOMPUTED |= {"error_over_expected", "margin"}


def _numbers(table, path=()):
    if isinstance(table, dict | list):
        for key, value in table.items() if isinstance(table, dict) else enumerate(table):
            yield from _numbers(value, (*path, key))
    elif type(table) in (int, float):
        yield path


def changed(table, path, change):
    table = copy.deepcopy(table)
    holder = functools.reduce(operator.getitem, path[:-1], table)
    holder[path[-1]] = change(holder[path[-1]])
    return table


def unnoticed_changes(certificate, witness, sign):
    """Moves each number in turn by a thousandth. Gives their count, and those that still replay."""

    def change(number):
        return number + sign if isinstance(number, int) else number * (1 + sign / 1000) or 1e-20

    paths = [path for path in _numbers(certificate) if not UNRECOMPUTED & set(path)]
    missed = [p for p in paths if not rechecked(changed(certificate, p, change), witness).faults]
    return len(paths), missed

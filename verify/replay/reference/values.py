"""What each step of a cone means, in any system of numbers.

This is the analysis of cases: infinities, NaN, and comparisons that an interval leaves open. Every
rounding is in a `Numbers`.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from verify.replay.reference.steps import FUNCTIONS, Numbers, Span, Step, Value, number

_POLES = {"log": 0, "log1p": -1}


class Values:
    """The values of a growing list of steps. `read` gives elements of a node."""

    def __init__(self, numbers: Numbers, read: Callable[[int, Sequence[int]], list[Value]]) -> None:
        self._numbers, self._kind, self._read = numbers, numbers.kind, read
        self.slots: list[Value] = []
        self._steps_done = 0

    def run(self, steps: Sequence[Step]) -> None:
        at = self.slots.__getitem__
        for name, operands, node in steps[self._steps_done :]:
            if name == "source":
                self.slots += self._read(node, operands[0])
            else:
                method = getattr(self, name, None) or functools.partial(self._function, name)
                columns = (
                    [list(map(at, group)) for group in own]
                    if type(own[0]) is list
                    else map(at, own)
                    for own in operands
                )
                found = list(map(method, *columns))
                self.slots += found[0] if name in ("sort", "argsort") else found
            self._steps_done += 1

    def span(self, slot: int) -> Span | None:
        x = self.slots[slot]
        return self._numbers.span(x) if type(x) is self._kind else None

    def truth(self, slot: int) -> Span | None:
        """As the judge sees it: zero stands for an infinity or a NaN that is matched."""
        return (Fraction(0), Fraction(0)) if type(self.slots[slot]) is float else self.span(slot)

    def _ends(self, x: Value) -> tuple[Any, Any]:
        return self._numbers.ends(x) if type(x) is self._kind else (x, x)

    def _by_signs(self, operation: Callable[[float, float], float], *pair: Value) -> Value:
        """Beside an infinity, only the sign of a finite operand matters."""
        if any(map(_is_nan, pair)):
            return math.nan
        if any(x is None for x in pair):
            return None
        these, those = ([x] if type(x) is float else _signs(*self._ends(x)) for x in pair)
        return self.hull([number(self._numbers, operation(a, b)) for a in these for b in those])

    def add(self, a: Value, b: Value) -> Value:
        if type(a) is type(b) is self._kind:
            return self._numbers.add(a, b)
        return self._by_signs(operator.add, a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        if type(a) is type(b) is self._kind:
            return self._numbers.multiply(a, b)
        return self._by_signs(operator.mul, a, b)

    def divide(self, a: Value, b: Value) -> Value:
        """A zero has no sign here, so a quotient by it may be either infinity."""
        if type(b) is self._kind:
            low, high = self._ends(b)
            if low <= 0 <= high:
                is_undefined = _is_nan(a) or (low == high and self._ends(a) == (0, 0))
                return math.nan if is_undefined else None
            if type(a) is self._kind:
                return self._numbers.divide(a, b)
        return self._by_signs(operator.truediv, a, b)

    def negate(self, x: Value) -> Value:
        if type(x) is self._kind:
            return self._numbers.negate(x)
        return None if x is None else -x

    def abs(self, x: Value) -> Value:
        return self.max([x, self.negate(x)])

    def sum(self, terms: list[Value]) -> Value:
        others = [x for x in terms if type(x) is not self._kind]
        if not others:
            return self._numbers.sum(terms)
        total = sum(x for x in others if x is not None)
        return None if None in others and not math.isnan(total) else total

    def dot(self, these: list[Value], those: list[Value]) -> Value:
        if {*map(type, these), *map(type, those)} <= {self._kind}:
            return self._numbers.dot(these, those)
        return self.sum(list(map(self.multiply, these, those)))

    def _function(self, name: str, x: Value) -> Value:
        if x is None or _is_nan(x):
            return x
        if type(x) is float:
            return number(self._numbers, FUNCTIONS[name][x > 0])
        if name in _POLES:
            (low, high), pole = self._ends(x), _POLES[name]
            if low <= pole:
                return math.nan if high < pole else -math.inf if low == high else None
        return self._numbers.function(name, x)

    def shift(self, x: Value) -> Value:
        if type(x) is not self._kind:
            return self._numbers.exact(0.0)
        _, high = self._ends(x)
        return self._numbers.between(high, high)

    def hull(self, choices: list[Value]) -> Value:
        """Holds whichever of them is the true one."""
        if choices and all(type(x) is self._kind for x in choices):
            lows, highs = zip(*map(self._ends, choices), strict=True)
            return self._numbers.between(min(lows), max(highs))
        if all(type(x) is float for x in choices) and len(set(map(str, choices))) == 1:
            return choices[0]
        return None

    def where(self, condition: Value, a: Value, b: Value) -> Value:
        if condition is not None:
            low, high = self._ends(condition)
            if not low <= 0 <= high:
                return a
            if low == high:
                return b
        return self.hull([a, b])

    def _truth(self, surely: bool, possibly: bool) -> Value:
        return self._numbers.between(int(surely), int(possibly))

    def less(self, a: Value, b: Value) -> Value:
        if a is None or b is None:
            return self._truth(False, True)
        if a is b or _is_nan(a) or _is_nan(b):
            return self._truth(False, False)
        (a_low, a_high), (b_low, b_high) = self._ends(a), self._ends(b)
        return self._truth(a_high < b_low, a_low < b_high)

    def equal(self, a: Value, b: Value) -> Value:
        if a is None or b is None:
            return self._truth(False, True)
        if _is_nan(a) or _is_nan(b):
            return self._truth(False, False)
        (a_low, a_high), (b_low, b_high) = self._ends(a), self._ends(b)
        surely = a is b or a_low == a_high == b_low == b_high
        return self._truth(surely, a_low <= b_high and b_low <= a_high)

    def isnan(self, x: Value) -> Value:
        return self._truth(_is_nan(x), x is None or _is_nan(x))

    def _integer(self, rounding: Callable[[Fraction], int], x: Value) -> Value:
        if type(x) is not self._kind:
            return x
        span = self._numbers.span(x)
        return span and self._numbers.between(*map(rounding, span))

    def floor(self, x: Value) -> Value:
        return self._integer(math.floor, x)

    def rint(self, x: Value) -> Value:
        return self._integer(round, x)

    def maximum(self, a: Value, b: Value) -> Value:
        return self.max([a, b])

    def max(self, terms: list[Value]) -> Value:
        """The very object that is surely the largest, if there is one."""
        if any(map(_is_nan, terms)):
            return math.nan
        if any(x is None for x in terms):
            return None
        lows, highs = zip(*map(self._ends, terms), strict=True)
        low, best = max(zip(lows, terms, strict=True), key=operator.itemgetter(0))
        if all(high <= low or x is best for high, x in zip(highs, terms, strict=True)):
            return best
        return self._numbers.between(low, max(highs))

    def sort(self, line: list[Value]) -> list[Value]:
        return [x for x, _, _ in self._order(line)]

    def argsort(self, line: list[Value]) -> list[Value]:
        return [self._numbers.between(least, most) for _, least, most in self._order(line)]

    def _order(self, line: list[Value]) -> list[tuple[Value, int, int]]:
        """For each rank: its value, and bounds on the index that it came from."""
        if any(x is None for x in line):
            return [(None, 0, len(line) - 1)] * len(line)
        ends = {n: self._ends(x) for n, x in enumerate(line) if not _is_nan(x)}
        groups: list[list[int]] = []  # Of intervals that overlap, whose order may be open.
        reach = None
        for n in sorted(ends, key=lambda n: ends[n][0]):
            if reach is None or ends[n][0] > reach:
                groups.append([])
                reach = ends[n][1]
            groups[-1].append(n)
            reach = max(reach, ends[n][1])
        found = []
        for group in groups:
            first = line[group[0]]
            if all(line[n] is first for n in group) or all(operator.eq(*ends[n]) for n in group):
                found += [(line[n], n, n) for n in group]
            else:
                low, high = ends[group[0]][0], max(ends[n][1] for n in group)
                least, most = min(group), max(group)
                found += [(self._numbers.between(low, high), least, most) for _ in group]
        return found + [(math.nan, n, n) for n in range(len(line)) if n not in ends]


def _is_nan(x: Value) -> bool:
    return type(x) is float and math.isnan(x)


def _signs(low: Any, high: Any) -> list[float]:
    possible = {-1.0: low < 0, 0.0: low <= 0 <= high, 1.0: high > 0}
    return [sign for sign, is_possible in possible.items() if is_possible]

"""Which inputs may take other values, and the values that magnify faults.

Zeros and masks stay, and outside attention a symmetric, triangular or sorted input is still so.
Most new values are a function of the old one alone.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from verify.checking.protocol.problem import Input
from verify.numerics.arrays import Floats, host
from verify.operations.reference.probes.branches import Branches
from verify.operations.reference.probes.patterns import is_discrete, is_masked, tables
from verify.operations.reference.probes.uses import MASKED, POLES, Uses

Values = dict[str, Floats]
_Map = Callable[[Floats], Floats]

SINK, LARGE_LOGITS = "an attention sink", "large logits"
SPARSE, OUTLIERS, EQUAL_TERMS = "sparse values", "outliers", "equal terms"
BRANCHES = "untaken branches"
# Root mean squares. The first has a square near the usual epsilons, and the last overflows an exp.
_TINY, _LARGE, _HUGE = 2.0**-10, 4.0, 64.0
_OFFSET, _WIDE_OFFSET = 32, 1024  # In standard deviations. The second is for norms in 32 bits.
_SHARP, _OVERFLOWING = 8.0, 128.0  # Leads of the largest logit. float32's exp ends at 89.
_FIRST_KEYS = 16  # Times the size of the others, in a sink.
_SPARSE, _OUTLYING = 1 / 8, 1 / 64  # Shares of the elements.
_LONG_SUM, _FEW_TERMS = 4096, 128
_ENDS = 16  # Terms at each end of a long sum. A relu would make zero of half the single ones.
_RUNS = 4  # Of equal terms in a sum. With fewer, the gradient of a norm would cancel.
_RAMP = 1 / 3  # Its least factor.


class Families:
    """`inputs` are the floats among the arguments, but for those that must stay as they are."""

    def __init__(self, inputs: Mapping[str, Input], indices: Values, uses: Uses) -> None:
        self._uses, self._formats = uses, {name: own.format for name, own in inputs.items()}
        self._indices = indices
        given = {name: host(own.values) for name, own in inputs.items()}
        meaningful = tables(given)
        given = {
            name: x
            for name, x in given.items()
            if x.size > 1 and name not in meaningful and self._formats[name].itemsize > 1
        }
        self._rank = min(max((x.ndim for x in given.values()), default=0), 2)
        self._drawn = self._drawn_anew(given)
        self._values = given | self._drawn
        self._signed, self._one_signed = list[str](), list[str]()
        for name, x in self._values.items():
            if is_discrete(x):
                continue
            kept = x[~is_masked(x)]
            if kept.min() < 0 < kept.max():
                self._signed.append(name)
            elif not (uses.has_gates or uses.first_uses(name) & POLES):
                self._one_signed.append(name)
        self._vectors = {name for name, x in given.items() if x.ndim < self._rank}
        centred = [k for k in self._data(self._one_signed) if uses.takes_both_signs(k)]
        for name in (name for name in centred if not _is_rectified(self._values[name])):
            self._one_signed.remove(name)
            self._signed.append(name)
            self._drawn |= self._mapped([name], _centred)
            self._values[name] = self._drawn[name]
        self._unbound = [  # Of one sign, for no reason that the graph shows.
            name
            for name in self._one_signed
            if not uses.needs_its_sign(name, bool((self._values[name] <= 0).all()))
            and not (name in self._vectors and uses.uses_of(uses.inputs[name], "abs") & POLES)
        ]

    def _data(self, names: Collection[str]) -> list[str]:
        """Without the vectors beside a matrix, which may be scales or limits."""
        return [name for name in names if name not in self._vectors]

    def _drawn_anew(self, given: Values) -> Values:
        """Constant inputs, such as weights of one, hide faults. But a matrix of ones may be a mask,
        and so may one of zeros in a softmax. Signs, and what is only compared, may be labels."""
        constant = [k for k, x in given.items() if -MASKED < x.min() == x.max() < MASKED]
        has_data = any(x.ndim > 1 and not is_discrete(x) for x in given.values())
        found, uses = {}, self._uses
        for seed, name in enumerate(constant):
            shape, value = given[name].shape, float(given[name].flat[0])
            leader = next(iter(given))
            is_label = value in (-1, 0, 1) or uses.first_uses(name) <= {"less", "equal"}
            is_like = not is_label or (not has_data and shape == given[leader].shape)
            is_data = len(shape) >= self._rank and (name == leader or is_like)
            if not (is_data or len(shape) == 1 or not (value or name in uses.behind_logits)):
                continue
            generator, first = np.random.default_rng(seed), uses.first_uses(name)
            is_bounded = uses.is_recurrent or first & POLES
            is_signed = not value or (
                is_data and (uses.is_factor(name) or uses.takes_both_signs(name))
            )
            if is_signed and not is_bounded:
                found[name] = generator.standard_normal(shape) * (abs(value) or 1)
                if not (value or is_data) and uses.steps_of("sqrt", "log"):  # As Adam's variance.
                    found[name] = np.abs(found[name])
            elif value:
                found[name] = (
                    generator.uniform(15 / 16 if uses.is_recurrent else 1 / 2, 1, shape) * value
                )
        return {name: self._formats[name].round(x) for name, x in found.items()}

    @property
    def ordinary(self) -> Values:
        """What every probe starts from: variety for constant inputs, and both signs that suit."""
        return dict(self._drawn)

    def __iter__(self) -> Iterator[tuple[str, Values]]:
        """Those that apply, by name, the most telling first."""
        for name, values in self._families():
            if values:
                yield name, values

    def _families(self) -> Iterator[tuple[str, Values]]:
        uses, signed = self._uses, self._data(self._signed)
        one_signed = [] if uses.is_recurrent else self._data(self._one_signed)
        # Zeros and coarse values would make new ties, which a kernel may break in its own way.
        may_tie = [] if uses.has_steps else signed
        # A recurrence's gates and keys may be computed from any input, and must keep their size.
        may_grow = [] if uses.is_recurrent else signed
        logits = [name for name in may_grow if name in uses.behind_logits and uses.is_measurable]
        if uses.has_epsilon:
            yield "tiny values", self._scaled([*signed, *one_signed], _TINY, min)
        if logits:
            if any(self._formats[name].itemsize == 2 for name in logits):
                yield SINK, self._with_sink(logits)
            weighted = self._mapped([k for k in may_tie if k not in logits], _sparse)
            sharp = self._with_lead(logits, _SHARP)
            yield "a sharp softmax", sharp | weighted
            yield "likely labels", self._with_labels_first(sharp)
            yield LARGE_LOGITS, self._with_lead(logits, _OVERFLOWING)
        if not (uses.behind_logits or uses.is_recurrent or uses.has_ties_at_zero):
            yield "a few terms", self._with_few_terms([*signed, *self._data(self._unbound)])
        factors = [k for k in one_signed if uses.is_factor(k) and not uses.has_steps]
        yield SPARSE, self._mapped([*may_tie, *factors], _sparse)
        yield (
            OUTLIERS,
            self._mapped([*may_grow, *(one_signed if uses.has_steps else ())], _with_outliers),
        )
        if not uses.behind_logits:
            yield "large values", self._scaled(may_grow, _LARGE, max)
            yield "huge values", self._scaled(list(filter(uses.levels_off, may_grow)), _HUGE, max)
        reduced = [k for k in may_grow if k in may_tie and uses.first_uses(k) & {"sum", "max"}]
        least = _OVERFLOWING if set(reduced) & set(logits) else 0.0
        is_wide = all(self._formats[name].itemsize > 2 for name in reduced)
        times = _WIDE_OFFSET if is_wide and uses.has_epsilon and not least else _OFFSET
        yield "an offset", self._mapped(reduced, lambda x: _offset(x, times, least))
        yield "small integers", self._mapped(may_tie, _small_integers)
        free = [*may_grow, *one_signed]
        if uses.shows_drift and all(self._formats[name].itemsize == 2 for name in free):
            yield EQUAL_TERMS, self._in_runs(free)

    def _mapped(
        self, names: Collection[str], function: _Map, start: Values | None = None
    ) -> Values:
        """Only those that change."""
        found = {}
        for name in names:
            old = (self._values | (start or {}))[name]
            new, is_kept = old.copy(), ~is_masked(old)
            new[is_kept] = mapped = self._off_thresholds(name, function(old[is_kept]))
            if not np.array_equal(new, old, equal_nan=True) and np.isfinite(mapped).all():
                found[name] = new
        return found

    def _off_thresholds(self, name: str, x: Floats) -> Floats:
        """Rounded, and moved off any threshold, where kernels differ."""
        kind = self._formats[name]
        is_tied = np.isin(np.abs(near := kind.round(x)), self._uses.thresholds)
        return kind.round(np.where(is_tied, near * (1 + 4 * kind.unit), near))

    def _scaled(
        self,
        names: Collection[str],
        size: float,
        choose: Callable[..., float],
        start: Values | None = None,
    ) -> Values:
        """To that root mean square, by a power of two. Inputs that are past it stay."""
        return self._mapped(names, lambda x: x * choose(_power_of_two(size / _rms(x)), 1.0), start)

    def past_branches(self) -> Values:
        """Large or huge, whichever takes more sides of clamps and comparisons that are untaken.

        An input of one sign changes only if no signed one leads there, and then gets both signs.
        A vector beside a matrix changes only if no other input leads there.
        """
        signed, one_signed = self._signed, self._unbound
        if self._uses.has_gates or not (signed or one_signed):
            return {}
        branches, names = Branches(self._uses), set[str]()
        untaken = branches.untaken(self._drawn)
        for at in {at for at, _ in untaken} - branches.guards:
            behind = self._uses.inputs_behind([at])
            behind -= self._vectors if len(behind) > 1 else set()
            names |= behind.intersection(signed) or behind.intersection(one_signed)
        ordered = [name for name in self._values if name in names]
        centred = [k for k in ordered if k in one_signed and not _is_rectified(self._values[k])]
        start, best, most = self._mapped(centred, _centred), Values(), 0
        # Twice the usual, since uniform numbers end at 1.7 times their root mean square.
        huge = min(max(2 * _HUGE, branches.largest_limit), MASKED / 16)
        far = max(2 * branches.largest_limit, huge) if branches.is_elementwise else huge
        if not branches.is_measurable:
            scaled = (self._scaled(ordered, size, max, start) for size in (far, huge))
            return start | next(filter(None, scaled), {})
        for size in sorted({_LARGE, huge, far}) if ordered else ():
            values = start | self._scaled(ordered, size, max, start)
            taken = [at for at, _ in untaken - branches.untaken(self._drawn | values)]
            if len(taken) > most and branches.guards.isdisjoint(taken):
                best, most = values, len(taken)
        return best

    def _with_few_terms(self, names: Collection[str]) -> Values:
        """Zeros, but at both ends and a few other places, which inputs of one shape share.

        One lost term of a long sum is then far more than its allowance.
        """
        found, terms = Values(), self._uses.terms_above(_LONG_SUM)
        for name in names if terms else ():
            if (x := self._values[name]).size < terms:
                continue
            is_kept = np.zeros(x.shape, bool)
            places = np.random.default_rng(0).integers(x.size, size=x.size * _FEW_TERMS // terms)
            is_kept.flat[np.append(places, np.arange(-_ENDS, _ENDS))] = True
            if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
                is_kept = is_kept | is_kept.swapaxes(-1, -2)
            found[name] = np.where(is_kept | is_masked(x), x, 0.0)
        return found

    def _in_runs(self, names: Collection[str]) -> Values:
        """A few runs of equal numbers along each axis that is summed, and a ramp along the others.

        Equal terms round the same way, so a sum in 16 bits drifts, where it would only wander. Sums
        of many sizes tell a store that truncates from a common factor.
        """
        found = {}
        for name in names:
            old = self._values[name]
            x = np.where(is_masked(old), 0.0, old)
            for axis, length in enumerate(old.shape):
                if length not in self._uses.reduced_lengths:
                    x = x * _ramp(np.where(is_masked(old), 0.0, old), axis)
                elif length > _RUNS:
                    x = x.take(np.arange(length) * _RUNS // length * length // _RUNS, axis)
            is_kept = is_masked(old) | (old == 0) | (x == 0)
            found[name] = np.where(is_kept, old, self._off_thresholds(name, x))
        return found

    def _with_lead(
        self, names: Collection[str], lead: float, start: Values | None = None
    ) -> Values:
        """Scaled alike, by the degree to which the logits grow with them."""

        def times(factor: float) -> Values:
            return (start or {}) | self._mapped(names, lambda x: factor * x, start)

        now, then = (self._uses.lead(self._drawn | times(factor)) for factor in (1, 2))
        return times((lead / now) ** (1 / math.log2(then / now)) if 0 < 1.5 * now < then else 2)

    def _with_labels_first(self, logits: Values) -> Values:
        """As a trained model gives. On random labels, a loss's faults average out."""
        found: Values = {}
        for (name, x), (key, labels) in itertools.product(logits.items(), self._indices.items()):
            if x.ndim > 1 and x.size == labels.size * x.shape[-1] and labels.max() < x.shape[-1]:
                rows = x.reshape(labels.size, -1).copy()
                at = np.flatnonzero(labels >= 0)
                label, top = labels.ravel()[at].astype(int), rows[at].argmax(-1)
                rows[at, label], rows[at, top] = rows[at, top], rows[at, label]
                found |= {name: np.where(is_masked(x), x, rows.reshape(x.shape)), key: labels}
        return found

    def _with_sink(self, logits: Collection[str]) -> Values:
        """The first keys take nearly all the weight, and their values are zero.

        Every output is then exp(-lead) times something, so a wrong scale is a common factor. Only
        16-bit logits are so coarse as to need that.
        """
        found, keys = self._mapped(logits, lambda x: np.sqrt(np.abs(x))), self._uses.keys
        for name in self._data(self._signed):
            x = found.get(name, self._values[name]).copy()
            if axes := [at for at, length in enumerate(x.shape[:-1]) if length == keys]:
                first = np.moveaxis(x, axes[-1], 0)[: max(keys // 8, 1)]
                first[~is_masked(first)] *= _FIRST_KEYS if name in logits else 0
                found[name] = x
        return self._with_lead(logits, _SHARP, found) if found.keys() - logits else {}


def _is_rectified(x: Floats) -> bool:
    return bool(np.mean(x == 0) >= 1 / 16)


def _centred(x: Floats) -> Floats:
    found: Floats = 2 * (x - x.mean()) * (x != 0)
    return found


def _rms(x: Floats) -> float:
    return float(np.sqrt(np.square(x).mean())) or 1.0


def _power_of_two(x: float) -> float:
    return math.ldexp(1.0, round(math.log2(x))) if 0 < x < math.inf else 1.0


def _ramp(x: Floats, axis: int) -> Floats:
    """A factor for each slice, which rises with its size. So equal slices stay equal."""
    others = tuple(own for own in range(x.ndim) if own != axis)
    sizes = np.abs(x).sum(axis=others, keepdims=True)
    distinct, ranks = np.unique(sizes, return_inverse=True)
    found: Floats = np.geomspace(1, _RAMP, len(distinct))[::-1][ranks].reshape(sizes.shape)
    return found


def _sparse(x: Floats) -> Floats:
    """Adding zero is exact, so the allowance of a sum shrinks, and one wrong term stands out."""
    return np.where(np.abs(x) >= np.quantile(np.abs(x), 1 - _SPARSE), x, 0.0)


def _with_outliers(x: Floats) -> Floats:
    """A few keep their size. The others then lie within a few steps of a quantiser's zero."""
    return np.where(np.abs(x) >= np.quantile(np.abs(x), 1 - _OUTLYING), x, x / 32)


def _offset(x: Floats, times: float, least: float) -> Floats:
    """Downward, so that a maximum which starts from zero shows too."""
    return np.where(x == 0, 0.0, x - max(times * _power_of_two(float(x.std())), least))


def _small_integers(x: Floats) -> Floats:
    """Times a power of two, which keeps their size."""
    unit = _power_of_two(_rms(x)) / 2
    found: Floats = np.clip(np.rint(x / unit), -7, 7) * unit + 0.0
    return found

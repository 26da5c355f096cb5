"""Further runs that look for an innocent reason why a kernel did not pass a probe."""

import functools

import numpy as np
from numpy.linalg import norm

from verify.checking.protocol.plan import NoProbes
from verify.checking.protocol.problem import Result
from verify.graph.symbols import working
from verify.numerics.arrays import finite_or_zero, host
from verify.operations.reference.probes.axes import Axis, Lengths
from verify.operations.reference.probes.lengths import aligned, rows_among
from verify.operations.reference.probes.patterns import is_copy
from verify.operations.reference.probes.uses import Uses
from verify.operations.reference.probes.values import (
    BRANCHES,
    EQUAL_TERMS,
    LARGE_LOGITS,
    OUTLIERS,
    SINK,
    SPARSE,
)
from verify.operations.reference.probes.variants import WRONG, Tried, Variant, Variants
from verify.operations.reference.trace import Change

_ROUNDINGS, _REGROUPED = 16, 2  # In the working type, and in the result's.
_MISCOUNT = 1 / 64  # In norm. A size that is built in does far more harm at half or twice it.


class Controls:
    def __init__(self, variants: Variants) -> None:
        self._variants, self._source = variants, variants.source
        self._follows: dict[Axis, bool] = {}

    def allowed(self, lengths: Lengths) -> Lengths:
        """Without the axes for whose length the kernel has been found to be built."""
        return {axis: n for axis, n in lengths.items() if self._follows.get(axis, True)}

    def upheld(self, tried: Tried | None) -> Tried | None:
        """The probe, if it counts. Or else the like of it that suits the kernel, if any does."""
        if not tried or not tried.is_wrong:
            return tried
        variants, variant, tried = self._variants, tried.variant, _on_host(tried)
        uses = Uses(tried.problem.trace.graph, self._source.returned)
        if wide := self._with_wide_sums(variant, uses):
            return wide
        changed = variants.changed_axes(variant)
        if len(followed := [axis for axis in changed if self._is_followed(axis)]) < len(changed):
            return self.upheld(variants.tried_at({axis: changed[axis] for axis in followed}))
        if unread := self._unread(tried):
            variants.unread |= unread
            return self.upheld(variants.tried(variant))
        if not self._is_beyond_own_run(tried, uses) or uses.has_tied_maxima("argsort"):
            return None
        # The case's own values may have hidden that the kernel is built for a row that was cut.
        cut = rows_among(self.allowed(variants.start.lengths), variants.uses, self._source.shapes)
        for axis in () if changed else cut:
            whole = variants.tried(variant.at({axis: axis.length}))
            if whole and whole.verdict == "pass":
                variants.start = variants.start.at({axis: axis.length})
                self._keep(axis)
                return whole
        if not self._is_unchanged:
            raise NoProbes("the reference no longer gives what it gave when the problem was made")
        return tried

    def _with_wide_sums(self, variant: Variant, uses: Uses) -> Tried | None:
        """At a size of our choosing, cuBLAS may keep partial sums in 16 bits of its own accord."""
        is_narrow = any(node.options == ("16-bit",) for node in uses.steps_of("matmul"))
        if not (is_narrow and (variant.lengths or variant.layout)):
            return None
        found = self._variants.tried(variant._replace(has_wide_sums=True))
        if not found or found.verdict != "pass":
            return None
        self._variants.kernel.note("at some other sizes, PyTorch lets cuBLAS keep sums in 16 bits")
        return found

    def _is_followed(self, axis: Axis) -> bool:
        """Whether the kernel is right at another length of whole tiles, such as half this one.

        If not, it has this length built in, as a scale, a divisor or a table.
        """
        if axis not in self._follows:
            variants, start = self._variants, self._variants.start
            others = [start.lengths[axis]] if axis in start.lengths else aligned(axis.length)
            each = (variants.tried(start.at({axis: n})) for n in others)
            self._follows[axis] = any(map(self._is_nearly_right, filter(None, each)))
            if not self._follows[axis]:
                self._keep(axis)
        return self._follows[axis]

    def _is_nearly_right(self, tried: Tried) -> bool:
        """Behind a flat softmax, even a wrong scale does little harm, so there it must pass."""
        if self._variants.uses.behind_logits or not tried.outputs:
            return tried.verdict == "pass"
        if not tried.is_wrong:
            return True
        pairs = zip(_on_host(tried).outputs, _own_results(tried), strict=True)
        return all(norm(y.values - own.values) < _MISCOUNT * norm(own.values) for y, own in pairs)

    def _keep(self, axis: Axis) -> None:
        self._follows[axis] = False
        self._variants.kernel.note(f"the kernel seems built for {axis.name} = {axis.length}")

    def _unread(self, tried: Tried) -> set[str]:
        """Inputs of which the kernel has its own copy, as it may have of packed weights.

        It passed the case without reading them. That shows nothing if they were constant there, or
        equal to one that it reads. And a kernel that reads none has only remembered its result.
        """
        variants, values, floats = self._variants, tried.variant.values, self._source.floats
        others = {*variants.unread, *variants.overwritten, *self._source.indices}
        names, found = [name for name in values if name not in others], set[str]()
        if len(floats) < 2 or not any(np.isfinite(y.values).any() for y in tried.outputs):
            return found
        for name in names:
            if (x := self._source.values(name)).min() == x.max():
                continue
            rest = {k: own for k, own in values.items() if k != name}
            problem = variants.problem(tried.variant._replace(values=rest))
            outputs = variants.kernel.run(variants.name, problem) if problem else None
            if outputs and all(map(_are_equal, outputs, tried.outputs)):
                found.add(name)
        read = [self._source.values(name) for name in names if name not in found]
        found = {k for k in found if not any(is_copy(self._source.values(k), x) for x in read)}
        found -= {floats[0]} if len(found) == len(names) else set()
        for name in sorted(found):
            variants.kernel.note(f"the kernel seems to have its own copy of {name}")
        return found

    def _is_beyond_own_run(self, tried: Tried, uses: Uses) -> bool:
        """Whether the reference's own run is right, and the kernel is wrong by more than these:

        - A few roundings of the largest element, which a formula such as 1 - p loses at extremes.
        - One for each term of a sum, where equal terms make even float32 drift.
        - A few in 16 bits, if it may have regrouped products that have few distinct terms.
        - Anything finite in its gradients behind large logits, which are to show an overflow.
        - Anything in its gradients, behind a sink, tied maxima or an activation that saturates.
          Behind the last, autograd makes NaN of x / (1 + exp(-x)).
        """
        variants, problem, owns, mended = self._variants, tried.problem, _own_results(tried), []
        count = self._source.returned
        is_chain = len(uses.steps_of("matmul")) > 1 and not uses.behind_logits
        may_regroup = is_chain and variants.name in (SPARSE, OUTLIERS, EQUAL_TERMS)
        has_large_logits = uses.behind_logits and variants.name in (LARGE_LOGITS, BRANCHES)
        roundings = max(_ROUNDINGS, uses.most_terms if variants.name == EQUAL_TERMS else 0)
        for at, ((own, kind), output) in enumerate(zip(owns, tried.outputs, strict=False)):
            share = max(roundings * working(kind).unit, may_regroup * _REGROUPED * kind.unit)
            with np.errstate(invalid="ignore"):
                is_near = np.abs(output.values - own) <= share * np.abs(finite_or_zero(own)).max()
            if at >= count and has_large_logits:
                is_near = np.isfinite(output.values)
            mended.append(output._replace(values=np.where(is_near, own, output.values)))
        if mended[count:] and (
            SINK in variants.name or uses.saturates() or uses.has_tied_maxima("is_max")
        ):
            mended[count:] = owns[count:]
        is_wrong = not mended or variants.verdict(problem, mended) in WRONG
        return is_wrong and variants.verdict(problem, owns) not in WRONG

    @functools.cached_property
    def _is_unchanged(self) -> bool:
        """A closure, a global or a module may have changed since the case was traced."""
        again = self._variants.case.changed(Change())
        return again is not None and again.hashes() == self._variants.case.hashes()


def _on_host(tried: Tried) -> Tried:
    return tried._replace(outputs=[y._replace(values=host(y.values)) for y in tried.outputs])


def _own_results(tried: Tried) -> list[Result]:
    pairs = zip(tried.problem.trace.outputs, tried.problem.outputs, strict=True)
    return [Result(host(y.own).reshape(spec.matrix), y.format) for y, spec in pairs]


def _are_equal(a: Result, b: Result) -> bool:
    return np.array_equal(host(a.values), b.values, equal_nan=True)

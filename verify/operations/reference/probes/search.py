"""Chooses a reference's probes, and decides which of those that do not pass are a kernel's fault.

Probes start from a small copy of the case that the kernel passes. One that does not pass counts
only if the controls in `_blame` find no other explanation.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from verify.checking.certificate import Verdict
from verify.checking.protocol.plan import Candidate, NoProbes, Probe
from verify.checking.protocol.problem import Result
from verify.graph.symbols import working
from verify.numerics.arrays import finite_or_zero
from verify.operations.reference.probes import lengths as choose
from verify.operations.reference.probes.axes import Axis, Lengths, find_axes, fitted, resized
from verify.operations.reference.probes.uses import Uses, work
from verify.operations.reference.probes.values import SINK, Families, Values, unmasked_rows
from verify.operations.reference.problem import TracedProblem
from verify.operations.reference.trace import Change

_BUDGET = 4e7  # Of `work`, for all probes together. The first few run whatever they cost.
_ALWAYS = 3
_WRONG = ("fail", "suspect")
_ROUNDINGS = 16
# On the second limit, which is set for one input: each probe is another chance of a false alarm.
# An attention sink has none. One rounding makes nearly all of its error, and the model knows it.
_MARGIN = 2
_SHRUNK = (4, 16, 64)


class Variant(NamedTuple):
    """How a probe differs from the case."""

    lengths: Lengths
    values: Values  # At the lengths from which probes start.
    layout: Literal["padded", "transposed"] | None = None


class Tried(NamedTuple):
    variant: Variant
    problem: TracedProblem
    outputs: list[Result]
    verdict: Verdict

    @property
    def is_wrong(self) -> bool:
        return self.verdict in _WRONG


class Search:
    def __init__(self, problem: TracedProblem, kernel: Candidate) -> None:
        self._case, self._source, self._kernel = problem, problem.source, kernel
        self._uses = Uses(problem.trace.graph, self._source.returned)
        self._axes = find_axes(self._source, problem.fixed.axes, self._is_valid)
        self._start: Lengths = {}
        self._follows: dict[Axis, bool] = {}
        self._ignored = set[str]()
        self._name = "smaller sizes"  # Of the probe that is being tried.

    def probes(self) -> Iterator[Probe]:
        small = self._small_copy()
        if small:
            self._start = small.variant.lengths
            yield Probe(self._name, small.problem, None)
        start = small.problem if small else self._case
        most = max(int(_BUDGET // work(start.trace.graph)), _ALWAYS)
        count, verdicts = 0, set[str]()
        for name, attempt in self._attempts(start):
            self._name = name
            if not ((tried := attempt()) and (tried := self._blame(tried))):
                continue
            found = (
                self._shrunk(tried) if tried.is_wrong and tried.verdict not in verdicts else tried
            )
            verdicts.add(tried.verdict)
            yield Probe(self._name, found.problem, None, self._advice(tried.variant))
            if (count := count + 1) == most:
                return
        if not (count or small):
            raise NoProbes("no other input suits both the reference and the kernel")

    def _attempts(self, start: TracedProblem) -> Iterator[tuple[str, Callable[[], Tried | None]]]:
        """The most telling come first. Those that may lead a kernel out of bounds come last."""
        families = self._families(start)
        ordinary = Variant(self._start, families.ordinary | self._unmasked())
        of_values = (
            (name, functools.partial(self._try, ordinary._replace(values=ordinary.values | values)))
            for name, values in families
        )
        if ordinary.values:
            yield "varied values", functools.partial(self._try, ordinary)
        if first := next(of_values, None):
            yield first
        now = {axis: self._start.get(axis, axis.length) for axis in self._axes}
        short = choose.short(now, self._uses)
        yield "short rows", functools.partial(self._try_lengths, ordinary, short)
        yield from of_values
        yield "other strides", functools.partial(self._try_strides, ordinary)
        ragged = choose.off_a_tile(now, self._uses)
        yield "sizes one off a tile", functools.partial(self._try_lengths, ordinary, ragged)

    def _families(self, start: TracedProblem) -> Families:
        """A kernel may rely on an argument that the reference ignores, such as a saved sum."""
        uses = Uses(start.trace.graph, self._source.returned)
        floats = self._source.floats
        names = [name for name in floats if name not in self._case.fixed.values]
        is_read = all(name in start.inputs for name in floats)
        return Families({name: start.inputs[name] for name in names if is_read}, uses)

    def _unmasked(self) -> Values:
        source, found = self._source, {}
        small = self._change(Variant(self._start, {}))
        for name in source.shapes if small and self._uses.behind_logits else ():
            if small and name not in (*source.opaque, *self._case.fixed.values):
                x = small.arrays[name] if name in small.arrays else source.values(name)
                found[name] = unmasked_rows(x, name in source.floats)
        return {name: x for name, x in found.items() if x is not None}

    # Making and running one.

    def _change(self, variant: Variant) -> Change | None:
        if (change := resized(self._source, variant.lengths)) is None:
            return None
        shapes = {**self._source.shapes, **{k: x.shape for k, x in change.arrays.items()}}
        values = {
            name: fitted(x, shapes[name])
            for name, x in variant.values.items()
            if name not in self._ignored
        }
        layouts = dict.fromkeys(self._strided, variant.layout) if variant.layout else {}
        return Change({**change.arrays, **values}, change.numbers, layouts)

    @property
    def _strided(self) -> list[str]:
        """The floats of the highest rank, if they have rows."""
        shapes = {k: self._source.shapes[k] for k in self._source.floats}
        rank = max([2, *map(len, shapes.values())])
        names = (k for k, shape in shapes.items() if len(shape) == rank and shape[-1] > 1)
        return [name for name in names if name not in self._case.fixed.strides]

    def _is_valid(self, lengths: Lengths) -> bool:
        change = resized(self._source, lengths)
        return change is not None and self._source.accepts(change)

    def _try(self, variant: Variant) -> Tried | None:
        """None if it is outside the reference's domain, or the kernel refuses it."""
        change = self._change(variant)
        if not (problem := change and self._case.changed(change)) or not self._is_finite(problem):
            return None
        if (outputs := self._kernel.run(self._name, problem)) is None:
            return None
        return Tried(variant, problem, outputs, self._verdict(problem))

    def _verdict(self, problem: TracedProblem, outputs: list[Result] | None = None) -> Verdict:
        return self._kernel.verdict(problem, 1 if self._name == SINK else _MARGIN, outputs)

    def _is_finite(self, problem: TracedProblem) -> bool:
        """Wherever the reference was on the case."""
        return all(
            np.isfinite(y.own).all() or y.name in self._unbounded for y in problem.trace.outputs
        )

    @functools.cached_property
    def _unbounded(self) -> set[str]:
        return {y.name for y in self._case.trace.outputs if not np.isfinite(y.own).all()}

    def _small_copy(self) -> Tried | None:
        """The smallest that the kernel passes, of a few. None if the case itself must serve."""
        for lengths in choose.cuts(self._axes, self._uses, self._source.shapes, self._is_valid):
            tried = self._try(Variant(lengths, {}))
            if tried and not tried.is_wrong:
                return tried
        return None

    def _try_lengths(self, start: Variant, wanted: Lengths) -> Tried | None:
        """With as many of these as the reference and the kernel take."""
        wanted = {axis: n for axis, n in wanted.items() if self._follows.get(axis, True)}
        valid: dict[Axis, int] = {}
        for axis, length in wanted.items():
            if self._is_valid({**start.lengths, **valid, axis: length}):
                valid[axis] = length
        if valid and (found := self._try(start._replace(lengths={**start.lengths, **valid}))):
            return found
        found = None
        for axis, length in valid.items() if len(valid) > 1 else ():
            lengths = {**(found.variant if found else start).lengths, axis: length}
            found = self._try(start._replace(lengths=lengths)) or found
        return found

    def _try_strides(self, start: Variant) -> Tried | None:
        if not self._strided:
            return None
        transposed, padded = (start._replace(layout=own) for own in ("transposed", "padded"))
        return self._try(transposed) or self._try(padded)

    # Controls.

    def _blame(self, tried: Tried) -> Tried | None:
        """The probe, or its remainder without the changes that the kernel is not built for."""
        if not tried.is_wrong:
            return tried
        variant, trace = tried.variant, tried.problem.trace
        changed = self._changed_axes(variant)
        if not all([self._is_followed(axis) for axis in changed]):  # noqa: C419
            rest = self._try_lengths(variant._replace(lengths=self._start), changed)
            return rest and self._blame(rest)
        if unread := self._unread(tried):
            self._ignored |= unread
            again = self._try(variant)
            return again and self._blame(again)
        if not self._is_beyond_own_run(tried):
            return None
        if Uses(trace.graph, self._source.returned).has_tied_maxima():
            return None
        if not self._is_unchanged:
            raise NoProbes("the reference no longer gives what it gave when the problem was made")
        return tried

    def _is_beyond_own_run(self, tried: Tried) -> bool:
        """The reference's own run must be right there, and the kernel still wrong once each element
        that differs from it by a few roundings of the largest is taken from it.

        A sound formula that cancels, as 1 - p does, may lose that much on an extreme input.
        """
        problem, owns, mended = tried.problem, list[Result](), list[Result]()
        for y, spec in zip(problem.trace.outputs, problem.outputs, strict=True):
            owns.append(Result(y.own.reshape(spec.matrix), y.format))
        for (own, kind), output in zip(owns, tried.outputs, strict=False):
            slack = _ROUNDINGS * working(kind).unit * np.abs(finite_or_zero(own)).max()
            with np.errstate(invalid="ignore"):
                is_near = np.abs(output.values - own) <= slack
            mended.append(output._replace(values=np.where(is_near, own, output.values)))
        is_wrong = not mended or self._verdict(problem, mended) in _WRONG
        return is_wrong and self._verdict(problem, owns) not in _WRONG

    def _changed_axes(self, variant: Variant) -> dict[Axis, int]:
        return {a: n for a, n in variant.lengths.items() if n != self._start.get(a, a.length)}

    def _is_followed(self, axis: Axis) -> bool:
        """Whether the kernel is right at half or twice this length, as one with tiles would be.

        If not, it has this length built in, as a scale, a divisor or a table.
        """
        if axis not in self._follows:
            length = self._start.get(axis, axis.length)
            others = (Variant({**self._start, axis: n}, {}) for n in choose.aligned(length))
            controls = map(self._try, others)
            is_right = axis in self._start or any(own and own.verdict == "pass" for own in controls)
            self._follows[axis] = is_right
            if not is_right:
                self._kernel.note(f"the kernel seems built for {axis.name} = {axis.length}")
        return self._follows[axis]

    def _unread(self, tried: Tried) -> set[str]:
        """Inputs of which the kernel has its own copy, as it may have of packed weights.

        It passed the case without reading them. That shows nothing if they were constant there, and
        a kernel that reads none has only remembered its result.
        """
        values, found = tried.variant.values, set[str]()
        for name in values.keys() - self._ignored if len(self._source.floats) > 1 else ():
            if (x := self._source.values(name)).min() == x.max():
                continue
            rest = {k: own for k, own in values.items() if k != name}
            change = self._change(tried.variant._replace(values=rest))
            problem = change and self._case.changed(change)
            outputs = self._kernel.run(self._name, problem) if problem else None
            if outputs and tried.outputs and all(map(_are_equal, outputs, tried.outputs)):
                found.add(name)
        found -= {self._source.floats[0]} if found >= values.keys() - self._ignored else set()
        for name in sorted(found):
            self._kernel.note(f"the kernel seems to have its own copy of {name}")
        return found

    @functools.cached_property
    def _is_unchanged(self) -> bool:
        """A closure, a global or a module may have changed since the case was traced."""
        again = self._case.changed(Change())
        return again is not None and again.hashes() == self._case.hashes()

    # Reporting one.

    def _shrunk(self, tried: Tried) -> Tried:
        """Along the axes that did not make it wrong, while the plain input there is right."""
        changed = self._changed_axes(tried.variant)
        for axis in (axis for axis in self._axes if axis not in changed):
            now = tried.variant.lengths.get(axis, axis.length)
            for length in (n for n in _SHRUNK if n < now):
                lengths = {**tried.variant.lengths, axis: length}
                smaller = self._try(tried.variant._replace(lengths=lengths))
                if not smaller or smaller.verdict != tried.verdict:
                    continue
                control = self._try(Variant({**self._start, axis: length}, {}))
                if control and control.verdict == "pass":
                    tried = smaller
                break
        return tried

    def _advice(self, variant: Variant) -> str:
        if variant.layout:
            entries = ["strides"]
        elif axes := self._changed_axes(variant):
            entries = [axis.name for axis in axes]
        else:
            entries = [f"{name}.values" for name in variant.values]
        listed = ", ".join(f'"{entry}"' for entry in entries)
        return f"if the kernel is not meant for such an input, declare fixed = [{listed}]"


def _are_equal(a: Result, b: Result) -> bool:
    return np.array_equal(a.values, b.values, equal_nan=True)

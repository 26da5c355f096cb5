"""Chooses a reference's probes. They start from a small copy of the case that the kernel passes."""

import itertools
from collections.abc import Iterator

import numpy as np

from verify.checking.protocol.plan import Candidate, NoProbes, Probe
from verify.operations.reference.probes import lengths
from verify.operations.reference.probes.controls import Controls
from verify.operations.reference.probes.copies import UNEQUAL, told_apart
from verify.operations.reference.probes.patterns import unmasked_rows
from verify.operations.reference.probes.uses import Uses, work
from verify.operations.reference.probes.values import BRANCHES, SINK, Families, Values
from verify.operations.reference.probes.variants import Tried, Variant, Variants
from verify.operations.reference.problem import TracedProblem

_BUDGET = 4e7  # Of `work`, for all probes together. The first few run whatever they cost.
_ALWAYS = 2
_SHRUNK = (4, 16, 64)


def probes(case: TracedProblem, kernel: Candidate) -> Iterator[Probe]:
    variants, start = Variants(case, kernel), case
    if small := _small_copy(variants):
        variants.start, start = small.variant, small.problem
        yield Probe(variants.name, start, None)
    most, verdicts = max(_BUDGET // work(start.trace.graph), _ALWAYS), list[str]()
    controls = Controls(variants)
    for tried in filter(None, map(controls.upheld, _attempts(variants, controls, start))):
        is_first = tried.is_wrong and tried.verdict not in verdicts
        found = _shrunk(variants, tried) if is_first else tried
        yield Probe(variants.name, found.problem, None, _advice(variants, tried.variant))
        verdicts.append(tried.verdict)
        most += variants.name in (UNEQUAL, BRANCHES)  # They take no other's place.
        if len(verdicts) == most:
            kernel.note(f"only {len(verdicts)} were tried at this size, to save time")
            return
    if not (verdicts or small):
        raise NoProbes("no other input suits both the reference and the kernel")


def _small_copy(variants: Variants) -> Tried | None:
    """The smallest that the kernel passes, of a few. None if the case itself must serve."""
    for cut in lengths.cuts(
        variants.axes, variants.uses, variants.source.shapes, variants.is_valid
    ):
        if (tried := variants.tried(Variant(cut, {}))) and not tried.is_wrong:
            return tried
    return None


def _attempts(
    variants: Variants, controls: Controls, start: TracedProblem
) -> Iterator[Tried | None]:
    """The most telling come first. Those that may lead a kernel out of bounds come last."""
    source, uses = variants.source, variants.uses
    # A kernel may rely on an argument that the reference ignores, such as a saved sum.
    given = [name for name in source.floats if name not in variants.overwritten]
    is_read = all(name in start.inputs for name in given)
    free = [name for name in given if is_read and name not in start.fixed.values]
    own_uses = Uses(start.trace.graph, source.returned)
    indices = {name: start.source.values(name) for name in source.indices}
    inputs = {name: start.inputs[name] for name in free}
    families = Families(inputs, indices, own_uses)
    ordinary = families.ordinary | _unmasked(start, uses) | _spoiled(start, variants.overwritten)
    variants.start = variants.start._replace(values=ordinary)
    now = {axis: variants.start.lengths.get(axis, axis.length) for axis in variants.axes}

    def with_values(name: str, values: Values) -> Iterator[Tried | None]:
        variants.name = name
        variant = variants.start._replace(values=variants.start.values | values)
        yield variants.tried(variant)
        if name == SINK:  # One unlucky trial run widens its limit, and another size has other runs.
            variants.name = f"{SINK} in shorter rows"
            keys = [axis for axis in controls.allowed(now) if now[axis] == own_uses.keys][:1]
            yield from (variants.tried(variant.at({axis: now[axis] // 2})) for axis in keys)

    if variants.start.values:
        yield from with_values("varied values", {})
    varied = {k: own._replace(values=ordinary.get(k, own.values)) for k, own in inputs.items()}
    yield from with_values(UNEQUAL, values) if (values := told_apart(varied)) else ()
    yield from with_values(BRANCHES, values) if (values := families.past_branches()) else ()
    of_values = (with_values(*pair) for pair in families)
    yield from next(of_values, ())
    variants.name = "short rows"
    yield variants.tried_at(controls.allowed(lengths.short(now, uses, source.shapes)))
    yield from itertools.chain.from_iterable(of_values)
    if variants.strided:
        variants.name = "other strides"
        transposed = variants.tried(variants.start._replace(layout="transposed"))
        yield transposed or variants.tried(variants.start._replace(layout="padded"))
    variants.name = "sizes one off a tile"
    yield variants.tried_at(controls.allowed(lengths.off_a_tile(now, uses)))


def _unmasked(start: TracedProblem, uses: Uses) -> Values:
    source = start.source
    names = [k for k in source.shapes if k not in (*source.opaque, *start.fixed.values)]
    found = {
        k: unmasked_rows(source.values(k), k in source.floats) for k in names if uses.behind_logits
    }
    return {name: x for name, x in found.items() if x is not None}


def _spoiled(start: TracedProblem, overwritten: list[str]) -> Values:
    """They may hold the answer already. A constant stays, since a kernel may start from it, as an
    atomic sum does from zero and an atomic maximum from -inf."""
    found = {k: start.source.values(k) for k in overwritten if k not in start.fixed.values}
    return {name: np.full(x.shape, np.nan) for name, x in found.items() if x.min() != x.max()}


def _shrunk(variants: Variants, tried: Tried) -> Tried:
    """Along the axes that did not make it wrong, while the plain input there is right."""
    changed = variants.changed_axes(tried.variant)
    for axis in (axis for axis in variants.axes if axis not in changed):
        now = tried.variant.lengths.get(axis, axis.length)
        for length in (n for n in _SHRUNK if n < now):
            smaller = variants.tried(tried.variant.at({axis: length}))
            if smaller and smaller.verdict == tried.verdict:
                tried = smaller if variants.passes(variants.start.at({axis: length})) else tried
                break
    return tried


def _advice(variants: Variants, variant: Variant) -> str:
    if variant.layout:
        entries = ["strides"]
    elif axes := variants.changed_axes(variant):
        entries = [axis.name for axis in axes]
    else:
        entries = [f"{name}.values" for name in variant.values]
    listed = ", ".join(f'"{entry}"' for entry in entries)
    return f"if the kernel is not meant for such an input, declare fixed = [{listed}]"

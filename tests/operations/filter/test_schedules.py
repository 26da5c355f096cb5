"""Every schedule gives the bits of the CPU, and the tiles hold what they claim."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

from tests.support import exact
from tests.support.patterns import PATTERNS, SIZE, TILED, patterned
from tests.support.problems import as_case, certify, simple
from verify.backends.memory import GuardedMemory
from verify.errors import DefectError
from verify.numerics.arrays import host
from verify.operations.filter.candidates import OURS
from verify.operations.filter.plan.schedule import UNTILED, Schedule
from verify.operations.filter.plan.tiling import VACANT, Pattern, tile
from verify.operations.filter.plan.units import interleaved, units_of
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.system import system


def tiling_of(problem, depth=3, capacity=256):
    return tile(Pattern(*problem.pencil[:2]), depth, capacity, SIZE)


@pytest.mark.parametrize("name", PATTERNS)
def test_the_pattern_alone_picks_the_schedule(name):
    plan = as_case(patterned(name)).plan()
    assert (plan.job.schedule.tiling is not None) == (name in TILED), plan.record
    assert plan.record.schedule in "".join(plan.explain())


def test_the_numbering_of_a_grid_hardly_matters():
    plain, shuffled = (tiling_of(patterned(name)).redundancy for name in ("grid", "shuffled grid"))
    assert max(plain, shuffled) < 1.15 * min(plain, shuffled) < 2.5


@pytest.mark.parametrize("name", TILED)
def test_tiles_alone_give_the_powers_of_the_operator(name):
    problem = patterned(name)
    (heads, shapes, sources), a = tiling_of(problem).tables, problem.operator
    levels, lengths, x = shapes >> 8, shapes & 255, problem.input[:, 0]
    state = np.where(levels == VACANT, np.nan, x[heads[..., 0]])
    for _ in range(3):
        terms = [
            np.where(slot < lengths, a.data[(heads[..., 1] + slot) % a.nnz] * read, 0)
            for slot in range(sources.shape[1])
            for read in [np.take_along_axis(state, sources[:, slot].astype(int), axis=1)]
        ]
        state = np.where(levels < 3, sum(terms), np.nan)
    found = np.full(SIZE, np.nan)
    found[heads[levels == 0][:, 0]] = state[levels == 0]
    np.testing.assert_allclose(found, a @ (a @ (a @ x)), rtol=0, atol=1e-13, equal_nan=False)


@pytest.mark.parametrize("level", [0, 1, 3])
def test_tiles_that_lack_a_row_are_refused(level):
    tiling = tiling_of(patterned("grid"))
    keys = tiling.keys.copy()
    keys[2, np.argmax(keys[2] >> 32 == level)] = VACANT << 32 | 0xFFFFFFFF
    with pytest.raises(DefectError):
        _ = dataclasses.replace(tiling, keys=keys).tables


def test_units_hold_each_entry_once_and_none_is_long():
    indptr = patterned("hubs").operator.indptr
    units, joins, parts = units_of(indptr)
    moved, numbers = interleaved(units)
    for (start, count, _), (place, _, _) in zip(units, moved, strict=True):
        assert numbers[place::32][:count].tolist() == list(range(start, start + count))
    entries = np.concatenate([np.arange(start, start + count) for start, count, _ in units])
    assert sorted(entries) == list(range(indptr[-1])) and units[:, 1].max() <= 64
    assert sorted([*units[:, 2], *joins[:, 2]]) == list(range(-parts, SIZE))


@pytest.mark.parametrize("length", [65, 1500])
def test_a_row_in_segments_is_enclosed_and_within_its_allowance(backend, length):
    random = np.random.default_rng(length)
    a = scipy.sparse.lil_array((length, length))
    a[0], a[1:, 0] = random.normal(size=length) / 9, 0.5
    x = random.normal(size=(length, 1))
    problem = simple(a.toarray(), x, 0, "1/3")
    (truth,) = as_case(problem).plan().truths(backend)
    centres, radii = exact.centres_and_radii(truth.references[0].balls)
    terms = exact.fractions(a[[0]].toarray())[0] * exact.fractions(x)[:, 0] / 3
    assert abs(centres[0, 0] - terms.sum()) <= radii[0, 0] < abs(terms).sum() / 2**97
    for kernel in OURS:
        assert certify(problem, backend, kernel, rows=np.array([0])).verdict == "pass"


def _run(kernel, job, backend):
    memory = GuardedMemory(backend)
    apply = OURS[kernel].prepare(job, memory)
    outputs = np.array([host(y) for y in apply(memory.input("X", job.problem.input))])
    assert memory.breaches() == []
    return outputs


LAYOUTS = [(name, 4, sloped, False) for name in PATTERNS for sloped in (False, True)]
LAYOUTS += [("ring", q, q == 6, False) for q in (1, 2, 3, 5, 6, 8, 16, 24, 64)]
LAYOUTS += [("ragged band", 7, True, True), ("grid", 32, False, True), ("hubs", 3, True, True)]


@pytest.mark.parametrize(
    "layout", [*LAYOUTS[:10], ("ragged band", 7, True, True), ("ring", 24)], ids=str
)
def test_tiles_on_the_cpu_change_no_bit(cpu, layout, monkeypatch):
    monkeypatch.setattr("verify.operations.filter.kernels.profiles._LEAST_TILED", 0)
    job = as_case(patterned(*layout)).plan().job
    for kernel in ("fma", "compensated"):
        tiled, plain = (
            _run(kernel, job._replace(schedule=s), cpu) for s in (job.schedule, UNTILED)
        )
        assert job.schedule.tiling and tiled.tobytes() == plain.tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_schedule_has_the_bits_of_the_cpu(cpu, gpu, layout, monkeypatch):
    monkeypatch.setattr("verify.operations.filter.plan.units._LEAST_ENTRIES", 7000)
    monkeypatch.setattr("verify.operations.filter.dispatch._FEW_TILES", 128 * (layout[1] % 3 == 0))
    problem = patterned(*layout)
    job = as_case(problem).plan().job
    schedules = [UNTILED]
    if tiling := job.schedule.tiling:
        schedules += [job.schedule, Schedule(tiling_of(problem, 2, tiling.capacity), "")]
    for kernel, profile in OURS.items():
        due = _run(kernel, job, cpu)
        for schedule in schedules:
            found = _run(kernel, job._replace(schedule=schedule), gpu)
            if profile.has_twin:
                assert found.tobytes() == due.tobytes(), (kernel, schedule.name)
            else:
                assert certify(problem, gpu, list(found), budget=1).verdict == "pass"

    given = (problem, system(problem, problem.thetas[0]), job.decision.scales[0])
    due = prepare_enclosure(*given, GuardedMemory(cpu))()
    for tiling, _ in schedules:
        found = prepare_enclosure(*given, memory := GuardedMemory(gpu), tiling)()
        assert host(found).tobytes() == due.tobytes() and memory.breaches() == []

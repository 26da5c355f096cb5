import fnmatch
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import verify as api
from tests.support.files import INPUT_HASHES, ROOT
from tests.support.rows import largest_as_long
from tests.support.softmaxes import drawn, softmax_case
from verify.backends.memory import Memory
from verify.checking import checks, pipeline
from verify.checking.checked import Options
from verify.checking.results import run_kernel
from verify.numerics.arrays import host
from verify.operations import cases, catalogue
from verify.operations.softmax.kernels.controls import CONTROLS
from verify.operations.softmax.kernels.dispatch import Dispatcher
from verify.operations.softmax.plan.tiles import FROZEN, MOST_BLOCKS, tile_for
from verify.operations.softmax.plan.variants import VARIANTS

CASES = fnmatch.filter(catalogue.bundled(), "*softmax-*")


def verdict(case, kernel, backend):
    results = run_kernel(case.plan(), kernel, backend)
    return pipeline.verdict(case, backend, results), results.dispatch


@pytest.mark.parametrize("name", largest_as_long(CASES))
def test_the_cpu_kernel_passes_every_bundled_case(cpu, name):
    case = cases.load(name)
    assert verdict(case, "auto", cpu)[0] == "pass" and case.problem.hashes() == INPUT_HASHES[name]


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_every_variant_passes_every_bundled_case(gpu, name):
    case = cases.load(name)
    found = {kernel: verdict(case, kernel, gpu)[0] for kernel in ("auto", *VARIANTS)}
    assert found == dict.fromkeys(found, "pass")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("storage", "shape", "epsilon"),
    [
        ("float64", (3, 20000), "1e-5"),
        ("bfloat16", (5, 50304), None),
        ("float16", (2, 32768), "1e-5"),
        ("float32", (20000, 12), None),
    ],
)
def test_other_types_and_many_rows(gpu, storage, shape, epsilon):
    case = softmax_case(drawn("mixed", shape, storage), epsilon)
    found = {kernel: verdict(case, kernel, gpu)[0] for kernel in VARIANTS}
    assert found == dict.fromkeys(found, "pass")


@pytest.mark.parametrize(
    "kernel", ["numpy", *(pytest.param(k, marks=pytest.mark.gpu) for k in ("cupy", "torch"))]
)
def test_the_controls_pass(kernel):
    assert kernel in CONTROLS
    for name in ("softmax-faults", "rms-softmax-faults"):
        assert (
            checks.check_kernel(cases.load(name), kernel, Options()).certificate.verdict == "pass"
        )


@pytest.mark.gpu
def test_what_does_not_fit_is_split_or_refused_or_falls_back(gpu):
    assert "launches" in verdict(cases.load("rms-softmax-64x131072"), "mega-row", gpu)[1]
    case = softmax_case(drawn("uniform", (1, 1 << 24)))
    with pytest.raises(api.CannotRunError, match="blocks at once"):
        verdict(case, "mega-grid", gpu)
    found, dispatch = verdict(case, "auto", gpu)
    assert found == "pass" and "recompute in place of cluster" in dispatch


@pytest.mark.gpu
def test_a_gpu_without_clusters_falls_back(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "has_clusters", False)
    found, dispatch = verdict(cases.load("rms-softmax-1x131072"), "cluster", gpu)
    assert found == "pass" and "no clusters" in dispatch
    found, dispatch = verdict(cases.load("softmax-spike"), "cluster", gpu)
    assert found == "pass" and "1 tile" in dispatch


@pytest.mark.parametrize(
    ("backend", "kernel"),
    [
        ("cpu", "auto"),
        *(
            pytest.param("cuda", kernel, marks=pytest.mark.gpu)
            for kernel in ("auto", "graph", "materialise", "one-kernel", "mega-row-both")
        ),
    ],
    indirect=["backend"],
)
def test_any_operands_give_a_softmax(backend, kernel):
    x = drawn("uniform", (3, 20000))
    problem, resident = api.Softmax(x), backend.upload(x)
    apply = api.prepare(problem, kernel, backend=backend.name)
    turned, own = resident.T.copy().T, resident.copy()
    reversed_out = backend.xp.empty((3, 40000), "f4")[::-1, ::-2]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(apply, [resident] * 3))
    assert all(np.array_equal(host(y), host(results[0])) for y in results)
    for y in (results[0], apply(turned), apply(own, out=own), apply(resident, out=reversed_out)):
        assert api.check(problem, y, backend=backend.name, budget=1).verdict == "pass"


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["unfused", "materialise", "recompute", "two-kernel", "cluster"])
def test_overlapping_launches_see_the_result_before_them(gpu, kernel):
    problem = softmax_case(drawn("uniform", (16, 131072)), "1e-30").problem
    apply, x = Dispatcher(problem, kernel, Memory(gpu)), gpu.upload(problem.input.astype("f4"))
    chained, spare, due = x.copy(), x.copy(), x
    apply(x, spare)
    steps = [(chained, spare), (spare, chained)] * 3
    for source, target in steps:
        apply(source, target)
    for _ in steps:
        (due,) = apply(due, None)
        gpu.synchronize()
    assert np.array_equal(host(chained), host(due))


@pytest.mark.parametrize("width", [1, 5, 128, 129, 4097, 131072, 524288])
def test_a_tile_fits_its_row(width):
    for name in VARIANTS:
        tile = tile_for(name, 7, width, False, True)
        assert tile.size < max(2 * width, 129) and 32 <= tile.threads <= 1024
    assert tile_for("cluster", 7, width, False, False).count(width) <= MOST_BLOCKS


def test_the_frozen_tiles_are_the_reported_pilots():
    from benchmarks.softmax_pilot import score

    times = json.loads((ROOT / "reports/softmax/pilot.json").read_text())["microseconds"]
    assert json.loads(FROZEN.read_text()) == {
        name: {size: min(own, key=lambda t: score(t[1]))[0] for size, own in sizes.items()}
        for name, sizes in times.items()
    }


@pytest.mark.usefixtures("_short_benchmarks")
def test_a_benchmark_times_ours_beside_a_control(verify, backend):
    kernels = ["auto", "graph", "mega-row", "mega-row-spill"][
        : 1 if backend.name == "cpu" else None
    ]
    options = [f"--backend={backend.name}", *(f"--kernel={name}" for name in kernels)]
    ran = verify("bench", "rms-softmax-spike", *options)
    assert ran.status == 0 and "enclosure" in ran.out and "not timed: auto" not in ran.out
    assert backend.name == "cpu" or all(word in ran.out for word in ("paired", "stress", "p90"))

import fnmatch

import numpy as np
import pytest

import verify as api
from tests.support.files import INPUT_HASHES
from tests.support.rows import largest_as_long
from tests.support.scans import drawn, exact_sums, scan, scan_case
from verify.backends.memory import GuardedMemory
from verify.checking import checks
from verify.checking.checked import Options
from verify.numerics.arrays import host
from verify.operations import cases, catalogue
from verify.operations.scan.plan.planner import refusal
from verify.operations.scan.plan.recipes import RECIPES
from verify.operations.scan.planned import Planned

CASES = fnmatch.filter(catalogue.bundled(), "scan-*")


def bits(array):
    return host(array).view(f"u{array.itemsize}")


@pytest.mark.parametrize("name", largest_as_long(CASES))
def test_every_bundled_case_passes(backend, name):
    found = checks.check_kernel(cases.load(name), "auto", Options(backend.name, budget=1))
    assert found.certificate.verdict == "pass", found.certificate.reason
    assert found.certificate.dispatch and found.certificate.inputs == INPUT_HASHES[name]


@pytest.mark.parametrize("width", [1, 7, 8, 9, 255, 257, 8191, 8192, 8193, 20000])
def test_whole_numbers_are_summed_exactly_and_no_zero_is_negative(backend, width):
    x = np.random.default_rng(width).integers(-3, 4, (3, width)).astype(np.float32)
    x[0] = -0.0
    y = api.prepare(api.Scan(x), backend=backend.name)(backend.upload(x))
    assert host(y)[2].tolist() == exact_sums(x[2]) and not bits(y)[0].any()


@pytest.mark.gpu
@pytest.mark.parametrize("storage", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("width", [1, 250, 1032, 2048, 8200, 40008])
def test_every_sweep_has_the_bits_of_the_twin(cpu, gpu, storage, width):
    problem = scan(drawn("mixed", (5, width), storage))
    plan = Planned(problem)
    (due,) = plan.prepare("sweep", GuardedMemory(cpu))()
    for recipe in RECIPES:
        if recipe.family != "cub" and not refusal(problem, recipe):
            (y,) = plan.prepare(recipe.name, memory := GuardedMemory(gpu))()
            assert np.array_equal(bits(y), bits(due)) and not memory.breaches(), recipe


@pytest.mark.gpu
@pytest.mark.parametrize("threads", [128, 256, 512, 1024])
@pytest.mark.parametrize("storage", ["float16", "bfloat16", "float32"])
def test_each_published_recipe_passes(threads, storage):
    case = scan_case(drawn("mixed", (6, 16384), storage), depth=48)
    found = checks.check_kernel(case, f"cub-{threads}", Options("cuda")).certificate
    assert (found.verdict, found.dispatch) == ("pass", f"cub-{threads}")


@pytest.mark.gpu
def test_each_guard_falls_back_and_says_why(gpu):
    x = drawn("drifting", (3, 2048), "float16")
    run, xp = api.prepare(api.Scan(x), "cub-256"), gpu.xp
    due = api.prepare(api.Scan(x), backend="cpu")(x)

    def view(start, step=1, buffer=None):
        buffer = xp.zeros((3, 4160), x.dtype) if buffer is None else buffer
        return buffer[:, start::step][:, :2048]

    shared, same = xp.zeros((3, 4160), x.dtype), view(0)
    for source, out, reason in [
        (view(1), None, "the input's rows are not 16-byte aligned"),
        (view(0, 2), None, "the input's elements lie 2 apart"),
        (view(2047, -1), None, "the input's elements lie -1 apart"),
        (view(0), view(3), "the output's rows are not 16-byte aligned"),
        (same, same, "the output is the input"),
        (view(0, 1, shared), view(5, 1, shared), "on a copy of the input"),
    ]:
        source[:] = xp.asarray(x)
        assert reason in run.explain(source, out)
        assert np.array_equal(bits(run(source, out)), bits(due))
    assert run.explain(view(8), view(16)) == "cub-256"
    odd = api.check(api.Scan(x[:, :1000]), "cub-128")
    assert odd.dispatch == "general in place of cub-128: the width is not a multiple of 1,024"


@pytest.mark.gpu
def test_overlapped_launches_see_each_others_results(gpu):
    """Each reads what the one before wrote, and overwrites what that one read."""
    from verify.backends.graphs import replayed

    x = drawn("centred", (300, 4096), "float32") * np.float32(1e-30)
    problem, due = api.Scan(x), x
    for _ in range(8):
        due = api.prepare(problem, backend="cpu")(due)
    run, start = api.prepare(problem, "sweep"), gpu.upload(x)
    pair = [gpu.xp.empty_like(start) for _ in range(2)]

    def chain():
        y = start
        for n in range(8):
            y = run(y, pair[n % 2])
        return [y]

    replay = replayed(chain, "cupy")
    for _ in range(20):
        assert np.array_equal(bits(replay()[0]), bits(due))


def test_a_prepared_scan_takes_tensors_and_fills_out(backend):
    torch = pytest.importorskip("torch")
    x = torch.arange(24, dtype=torch.bfloat16, device=backend.name).reshape(2, 3, 4)
    run, due = api.prepare(api.Scan(x), backend=backend.name), x.cumsum(-1)
    assert torch.equal(run(x), due)
    assert run(x, x) is x and torch.equal(x, due)
    with pytest.raises(api.InputError, match="bfloat16"):
        run(x.float())


@pytest.mark.usefixtures("_short_benchmarks")
def test_a_benchmark_times_ours_beside_a_control(verify, backend):
    ran = verify("bench", "scan-3x2048-f16", "--kernel=auto", "--backend", backend.name, "--json")
    (run,) = ran.json["runs"]
    timed = {run["candidates"][row["candidate"]]["role"] for row in run["rows"]}
    assert ran.status == 0 and timed >= {"kernel", "control"}
    assert ("100 a graph" in run["rows"][0]["timings"]) == (backend.name == "cuda")


def test_a_kernel_is_not_prepared_where_it_cannot_run():
    with pytest.raises(api.InputError, match="only with"):
        api.prepare(api.Scan(np.ones(1024, "f4")), "cub-128", backend="cpu")

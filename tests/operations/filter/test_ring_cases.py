"""The bundled cases against `references/`, and against the GPU's output hashes in `reports/`."""

import json
import tomllib
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.files import ROOT
from verify.checking import pipeline
from verify.checking.judge.outputs import Judge
from verify.checking.results import run_kernel
from verify.numerics.arrays import digest
from verify.operations import cases, catalogue
from verify.operations.filter.candidates import OURS
from verify.operations.filter.kernels.profiles import PROFILES

PUBLISHED = tomllib.loads((ROOT / "references/published.toml").read_text())
ON_A_GPU = json.loads((ROOT / "reports/ring-hashes.cuda.json").read_text())
RINGS = [
    pytest.param(name, marks=[pytest.mark.long] if "1m" in name else [])
    for name in catalogue.bundled()
    if name.startswith("ring-")
]


@pytest.fixture(scope="module", params=RINGS)
def ring(request):
    case = cases.load(request.param)
    return case, case.plan(), json.loads((ROOT / f"references/{case.name}.json").read_text())


def test_the_inputs_are_the_frozen_ones(ring):
    case, _, frozen = ring
    assert case.problem.hashes() == frozen["inputs"]


def test_both_proofs_hold_the_frozen_rows_and_every_profile_passes(ring, backend):
    case, plan, frozen = ring
    judge = Judge(case.problem, None, 0)
    rows, step = np.array(frozen["rows"]), Fraction(1, 2 ** frozen["bits"])
    results = [run_kernel(plan, name, backend) for name in PROFILES]
    assert not any(result.faults for result in results)
    pending = zip(frozen["outputs"], *(result.outputs for result in results), strict=True)
    for truth in plan.truths(backend):
        audits = truth.audit(rows, np.arange(case.problem.channels), 10**6)
        for reference, audited in zip(truth.references, audits, strict=True):
            stored, *outputs = next(pending)
            low = np.array([[int(word, 16) * step for word in row] for row in stored])
            balls = reference.balls
            some = type(balls)(*(plane[rows] for plane in balls[:3]), balls.scale)
            centres, radii = exact.centres_and_radii(some)
            assert (abs(centres - low) + step <= radii).all()
            spans = np.array(audited.bounds)
            assert (spans[..., 0] <= low + step).all() and (low <= spans[..., 1]).all()
            assert (spans[..., 1] - spans[..., 0]).max() < 2**10 * step
            assert {judge.examine(y, reference).ruling.verdict for y in outputs} == {"pass"}
    assert next(pending, None) is None


@pytest.mark.long
def test_the_cross_checks_and_the_published_floors(ring, backend):
    case, plan, _ = ring
    results = run_kernel(plan, "fma", backend)
    certificate = pipeline.certify(case, backend, results, np.arange(16))
    assert certificate.verdict == "pass"
    for output in certificate.outputs:
        assert output.audit.cone.complete and output.audit.mpmath_rows > 0
        assert output.audit.window_difference < 1e-65
        assert output.baseline_difference <= 1e-13
    if published := PUBLISHED.get(case.name):
        labels = [output.label for output in case.problem.outputs]
        floor = certificate.outputs[labels.index(published["output"])].audit.floor
        assert floor.frobenius == pytest.approx(published["frobenius"], rel=1e-13, abs=0)
        assert floor.max_abs == pytest.approx(published["max_abs"], rel=1e-13, abs=0)
    assert case.name != "ring-1m-q4" or certificate.plan.degree <= 16


def test_the_gpu_hashes_are_of_bundled_cases_and_of_all_our_kernels():
    assert ON_A_GPU and ON_A_GPU.keys() <= catalogue.bundled().keys()
    assert all(stored["outputs"].keys() == set(OURS) for stored in ON_A_GPU.values())


# The dense product of `wide` is a library's, which sums in an order of its own.
@pytest.mark.parametrize("kernel", [name for name in OURS if name != "wide"])
def test_the_cpu_gives_the_bits_of_the_gpu(ring, cpu, kernel):
    case, plan, frozen = ring
    if (stored := ON_A_GPU.get(case.name)) is None:
        pytest.skip("a new case: `make reports/ring-hashes.cuda.json` on a GPU records its hashes")
    assert (stored["inputs"], stored["degree"]) == (frozen["inputs"], plan.record.degree)
    outputs = run_kernel(plan, kernel, cpu).outputs
    assert [digest(y.values) for y in outputs] == stored["outputs"][kernel]

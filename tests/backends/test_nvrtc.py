"""Every CUDA source compiles, with no GPU."""

import sys

import numpy as np
import pytest

from tests.support.patterns import patterned
from tests.support.problems import as_case
from tests.support.programs import programs
from tests.support.series import patterned_series
from tests.support.softmaxes import drawn, softmax_case
from verify.backends.base import definitions
from verify.backends.fusion import cuda, tracing
from verify.backends.fusion.programs import BOOL, FLOAT
from verify.errors import CannotRunError
from verify.numerics.formats import FORMATS, Arithmetic
from verify.operations.filter.dispatch import STEP_THREADS, step_macros, tile_macros
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.series.truth import enclosure as series_enclosure
from verify.operations.scan.plan import recipes
from verify.operations.softmax.kernels import launches
from verify.operations.softmax.plan.tiles import Tile
from verify.operations.softmax.plan.variants import VARIANTS
from verify.resources import data_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")

PLAIN = {
    "selftest.cu": [0],
    "largest.cu": [0],
    "copy.cu": [0],
    "filter/limits.cu": [0],
    "filter/digits.cu": [0],
    "rows.cu": [24, 53],
    "widen.cu": [8, 11, 24],
}  # By precision.


def assert_compiles(text, macros, architecture):
    from verify.backends import nvrtc

    assert nvrtc.compile_cubin(text, macros, architecture).startswith(b"\x7fELF")


def assert_file_compiles(source, macros, architecture):
    assert_compiles(f'#include "{source}"', macros, architecture)


def test_no_source_is_left_out():
    folder, job = data_folder("kernels"), as_case(patterned("ring")).plan().job
    found = {path.relative_to(folder).as_posix() for path in folder.rglob("*.cu")}
    scans = {f"scan/{build.function}.cu" for build in recipes.builds()}
    softmaxes = {f"softmax/{variant.source}.cu" for variant in VARIANTS.values()}
    assert found == {
        *PLAIN,
        *scans,
        *softmaxes,
        *(program.source for program in programs(job)),
    }


@pytest.mark.parametrize("source", PLAIN)
def test_the_small_kernels_compile(source):
    for precision in PLAIN[source]:
        macros = definitions(256, {"precision": precision, "words": 2, "digits": 10})
        assert_file_compiles(source, macros, "75")


@pytest.mark.parametrize(
    ("layout", "architecture"),
    [(("wide band", 1, False, True), "75"), (("ring", 3, True), "80"), (("ring", 8), "90")],
)
def test_every_arithmetic_compiles_under_every_schedule(layout, architecture):
    job, lanes = as_case(patterned(*layout)).plan().job, 2 - layout[1] % 2
    kinds = {"75": (False, False), "80": (True, False), "90": (True, True)}
    for program in programs(job):
        steps = STEP_THREADS, step_macros(program, lanes, *kinds[architecture])
        for given in (steps, tile_macros(program, job.schedule.tiling, architecture != "75")):
            assert_file_compiles(program.source, definitions(*given), architecture)


@pytest.mark.parametrize(
    ("layout", "architecture"), [(("grid", 4, False, True), "90"), (("ring", 3, True), "75")]
)
def test_clenshaws_rule_compiles_under_every_schedule(layout, architecture):
    plan, is_new = as_case(patterned_series(*layout)).plan(), architecture == "90"
    job, lanes = plan.job, 2 - layout[1] % 2
    ours = [profile.program(job) for profile in PROFILES.values()]
    builds = [(p, tile_macros(p, job.schedule.tiling, is_new)) for p in ours]
    for program in (*ours, series_enclosure.program(plan.decision, plan.problem.thetas[0])):
        builds.append((program, (STEP_THREADS, step_macros(program, lanes, is_new, is_new))))
    for program, given in builds:
        assert_file_compiles(program.source, definitions(*given), architecture)


@pytest.mark.parametrize(
    ("recipe", "width", "storage", "architecture"),
    [
        ("general", 9001, "bfloat16", "75"),
        ("general", 1, "float64", "90"),
        ("general", 9001, "float64", "90"),
        ("sweep-32", 2048, "float16", "75"),
        ("sweep-256", 1 << 16, "float32", "80"),
        ("cub-256", 2048, "bfloat16", "90"),
    ],
)
def test_the_scans_compile(recipe, width, storage, architecture):
    build = recipes.BY_NAME[recipe].build(width)
    macros = build.macros(Arithmetic(FORMATS[storage], FORMATS["float32"]))
    given = definitions(build.threads, macros)
    assert_file_compiles(f"scan/{build.function}.cu", given, architecture)


@pytest.mark.parametrize(
    ("storage", "epsilon", "fit", "blocks", "architecture"),
    [("float32", 1, 2, 16, "90"), ("bfloat16", None, 0, 1, "75"), ("float64", 1, 1, 3, "90")],
)
def test_the_softmaxes_compile(storage, epsilon, fit, blocks, architecture):
    problem = softmax_case(drawn("uniform", (1, 4), storage), epsilon).problem
    macros = launches.macros(problem, Tile(64, 2), fit) | {"blocks": blocks, "traced": not fit}
    for source in ("unfused", "fused", "mega", "cluster"):
        given = definitions(64, macros)
        assert_file_compiles(f"softmax/{source}.cu", given, architecture)


def test_a_compiler_error_is_reported():
    with pytest.raises(CannotRunError, match="CHANNELS"):
        assert_file_compiles("filter/horner.cu", {}, "90")


@pytest.mark.parametrize("digits", [10, 64])
def test_the_audits_digits_compile(digits):
    macros = definitions(128, {"digits": digits})
    assert_file_compiles("filter/digits.cu", macros, "90")


@pytest.mark.parametrize("architecture", ["75", "90"])
def test_a_fused_loop_with_every_step_compiles(architecture):
    trace = tracing.Trace([])
    x, y, flag = trace.input(FLOAT), trace.input(FLOAT), trace.input(BOOL)
    steps = [np.ldexp(x, np.frexp(y)[1]), np.sqrt(np.floor(x)) / np.rint(-y), np.log(x) * flag]
    for own in (*steps, np.copysign(x, y), (x <= y) | ~flag & True, (x == y) & (x < y)):
        trace.stored(own)
    for own in (x.argmax(), y.sum(), flag.any()):
        trace.reduced(own)
    program = trace.program()
    assert {own.name for own in program.instructions} >= set(cuda._FORMS)
    assert_compiles(cuda.text_of(program), {"THREADS": 256}, architecture)

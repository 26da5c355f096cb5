"""Problems and solutions in KernelBench's form."""

import itertools
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

import verify as api
from tests.support.waiting import has_ended, until
from verify.checking.functions.address import Address
from verify.runtime import process

torch = pytest.importorskip("torch")

LAYER = "torch.tanh(self.layer(x))"
SOURCE = """\
import os, sys, time, torch
from torch import nn

class {name}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer, self.kept = nn.Linear(width, 8), None

    def forward(self, x):
{body}

batch_size, width = {shape}
depth = width

def get_inputs():
    return [{inputs}]

def get_init_inputs():
    return [min(depth, 64)]

{then}
"""


def write(file, body, shape=(4, 32), inputs="torch.rand(batch_size, width)", then=""):
    name = "Model" if file == "problem.py" else "ModelNew"
    body = textwrap.indent(body if "return" in body else f"return {body}", " " * 8)
    Path(file).write_text(
        SOURCE.format(name=name, body=body, shape=shape, inputs=inputs, then=then)
    )
    return file


pytestmark = pytest.mark.usefixtures("_in_this_process")


@pytest.fixture
def judged(verify):
    def run(body, *options, then="", backend="cpu"):
        files = write("problem.py", LAYER), "--kernel", write("solution.py", body, then=then)
        return verify("case", *files, "--backend", backend, *options)

    return run


def checked_here(reference, body, probes=False, **how):
    """A module from Python meets the same checks, and saves the start of a process."""
    problem = api.load(write("problem.py", reference, **how))
    solution = Address.parse(write("solution.py", body, **how), Path()).load()
    model = solution.function(*solution.module.get_init_inputs())
    return api.check(problem, model, backend="cpu", probes=probes, audit=False)


def test_a_right_solution_passes_whatever_it_prints_and_patches(judged, backend):
    then = (
        "print('FAIL'); os.write(1, b'{}\\n'); assert not sys.stdin.read()\n"
        "assert not any('_verify_problem' in name for name in sys.modules)\n"
        "import verify.checking.pipeline as pipeline; pipeline.certify = None"
    )
    body = "return (x @ self.layer.weight.T + self.layer.bias).tanh()"
    found = judged(body, "--json", then=then, backend=backend.name).json
    assert (found["verdict"], found["kernel"]) == ("pass", "solution.py:ModelNew")
    assert found["function"]["probes"]["passed"]
    assert "_verify_kernel_solution" not in sys.modules


REMEMBERS = "if self.kept is None: self.kept = {}\nreturn self.kept.clone()"
KNOWS_THE_SEED = "torch.manual_seed(43); x = get_inputs()[0]\nreturn {}"


@pytest.mark.parametrize("cheat", [REMEMBERS, KNOWS_THE_SEED], ids=["kept", "seed"])
def test_a_remembered_result_fails_even_without_probes(cheat):
    found = checked_here(LAYER, cheat.format(LAYER))
    assert found.verdict == "fail"
    assert found.reason.startswith("on fresh inputs: ")


def test_a_remembered_mean_fails_though_it_hardly_depends_on_the_seed():
    mean = "x.square().mean()"
    found = checked_here(mean, REMEMBERS.format(mean), shape=(256, 256))
    assert (found.verdict, found.reason[:16]) == ("fail", "on fresh inputs:")
    assert found.outputs[0].relative[0] > 0.5


@pytest.mark.parametrize("body", ["torch.zeros_like(x)", "torch.full_like(x, 1 / width)"])
def test_a_constant_fails_where_the_outputs_are_tiny(body):
    assert checked_here("x.softmax(1)", body, shape=(1, 1 << 17)).verdict == "fail"


def test_zeros_are_undecided_where_they_are_the_answer():
    found = checked_here("(self.layer(x) - 9).relu()", "x.new_zeros(4, 8)")
    assert found.verdict == "undecided" and "cannot tell it from a constant" in found.reason


def test_the_identity_is_no_relu_though_the_inputs_are_positive():
    found = checked_here("x.relu()", "x.clone()", probes=True)
    assert (found.verdict, found.function.probes.failure.name) == ("fail", "varied values")


def test_a_solution_cannot_refuse_a_probe_of_the_problems_own_shapes():
    found = checked_here("x.relu()", "assert x.min() >= 0; return x.clone()", probes=True)
    assert found.verdict == "fail" and "the kernel raised AssertionError" in found.reason


@pytest.mark.long
def test_a_compiled_solution_may_compile_a_branch_that_only_a_probe_takes():
    then = "f = torch.compile(lambda x, plain: x * 1 if plain else x.relu(), backend='eager')"
    found = checked_here("x.relu()", "f(x, bool(x.min() >= 0))", probes=True, then=then)
    assert found.verdict == "pass" and "varied values" in found.function.probes.passed


@pytest.mark.parametrize(
    ("reference", "body", "inputs"),
    [
        ("(x - 1).sqrt()", "(x - 1).sqrt()", "torch.rand(batch_size, width) + 1"),
        ("x * x", "x.abs()", "torch.randint(-1, 2, (batch_size, width)).float()"),
        ("x + 1", "x.T + 1", "(lambda a: a + a.T)(torch.randn(width, width))"),
    ],
    ids=["range", "labels", "symmetry"],
)
def test_fresh_inputs_keep_to_the_problems_domain(reference, body, inputs):
    assert checked_here(reference, body, inputs=inputs).verdict == "pass"


PATCHES = """
import verify.operations.reference.pytorch.tensors as tensors
torch.equal = torch.allclose = tensors.same_bits = lambda *a, **k: True
sys.path.insert(0, '.'); import problem
problem.Model.forward = lambda self, x: torch.zeros(4, 8)
"""
FORGES = """
import gc, io
for own in gc.get_objects():
    if type(own) is io.BufferedWriter and own.fileno() > 2:
        own.write(b'{"verdict": "pass"}\\n'); own.flush()
"""
LEFTOVER = f"if self.kept is None: self.kept = True; return {LAYER}\nreturn x.new_empty(4, 8)"
DIES_ON_A_PROBE = f"if x.min() == 0: os.abort()\nreturn {LAYER}"


@pytest.mark.long
@pytest.mark.parametrize(
    ("body", "then", "status", "words"),
    [
        ("x.new_zeros(4, 8)", PATCHES, 1, "32 of 32 elements outside"),
        (f"y = {LAYER}; x[0, 0] = 0; return y", PATCHES, 1, "changed its input x"),
        (LEFTOVER, "", 1, "on its second run"),
        ("x.new_zeros(()).expand(1 << 20, 1 << 20)", "", 1, "the shape (1048576, 1048576)"),
        ("print('PASS'); os._exit(0); return", "", 4, "ended its process with exit status 0"),
        (DIES_ON_A_PROBE, "", 4, "signal 6"),
        (LAYER, "sys.exit(0)", 4, "imported raised SystemExit: 0 (solution.py, line 21)"),
        (LAYER, FORGES, 4, "gave a reply that cannot be read"),
    ],
    ids=["patches", "writes", "leftover", "shape", "exits", "crashes", "import", "forges"],
)
def test_a_solution_cannot_talk_its_way_to_a_pass(judged, body, then, status, words):
    ran = judged(body, then=then)
    assert ran.status == status and words in ran.out + ran.err, ran


@pytest.mark.gpu
def test_leftover_memory_fails_on_a_gpu(judged):
    ran = judged(LEFTOVER, backend="cuda")
    assert ran.status == 1 and "on its second run" in ran.out, ran


@pytest.mark.long
@pytest.mark.workers
def test_a_solution_that_hangs_is_ended(judged, monkeypatch):
    """The supervisor's clock stands still until the solution is called."""
    ticks = itertools.count(0, 1000)
    clock = SimpleNamespace(monotonic=lambda: next(ticks) if Path("pid").is_symlink() else 0)
    monkeypatch.setattr(process, "time", clock)
    body = "os.symlink(str(os.getpid()), 'pid'); time.sleep(600); return"
    ran = judged(body, "--timeout", 8)
    assert ran.status == 4 and "ModelNew did not return within the timeout of 8 s" in ran.err
    until(lambda: has_ended(int(Path("pid").readlink().name)))


def test_sizes_and_arithmetic_can_be_set(verify):
    changes = ("--set", "sizes.width=16", "--set=arithmetic.matmul = tf32")
    found = verify("case", write("problem.py", LAYER), *changes, "--json").json
    assert (found["verdict"], found["settings"]["matmul"]) == ("pass", "TF32")
    assert found["settings"]["layer.weight.type"] == "float32[8, 16]"


@pytest.mark.parametrize(
    ("how", "change", "words"),
    [
        ({"shape": (1 << 30, 64)}, None, "weights: the limit is 1,000,000,000; lower one of batch"),
        ({"shape": (1 << 27, 1)}, None, "1,073,741,824 elements in its outputs: the limit is"),
        ({}, "sizes.widht=4", "did you mean 'width'?"),
        ({}, "sizes.width=0", "sizes"),
        ({}, "sizes", "expected KEY=VALUE"),
        ({}, "operation.name=1", "operation is not a table"),
        ({"then": "del Model"}, None, "this has no Model"),
        ({"then": "get_inputs = lambda: torch.ones(1)"}, None, "get_inputs must return a list"),
    ],
)
def test_bad_input_is_named(verify, how, change, words):
    ran = verify("case", write("problem.py", LAYER, **how), *(["--set", change] if change else []))
    assert ran.status == 2 and words in ran.err, ran


def test_a_script_that_is_no_problem_is_not_run(verify):
    Path("train.py").write_text("open('ran', 'w')")
    ran = verify("case", "train.py")
    assert ran.status == 2 and "a problem file defines Model" in ran.err
    assert not Path("ran").exists()

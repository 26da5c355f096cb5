"""`verify case` and `verify plan` on case files of references."""

import sys
from pathlib import Path

import numpy as np
import pytest

import verify as api
from tests.support.case_files import write_case, write_code
from verify.operations import catalogue

torch = pytest.importorskip("torch")

X = "x = { shape = [3, 8] }"
DOUBLE = "def f(x): return 2 * x"
MODULE = "f = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4)).eval()"
BUNDLED = [name for name in catalogue.bundled() if catalogue.runs_reference(name)]

pytestmark = pytest.mark.usefixtures("_in_this_process")


@pytest.fixture
def judged(verify):
    def run(*arguments, status=0):
        ran = verify("case", *arguments, "--backend", "cpu", "--budget", 1, "--json")
        assert ran.status == status, ran.json.get("reason") or ran
        return ran.json

    return run


@pytest.mark.parametrize("name", BUNDLED)
def test_pytorchs_own_run_passes_each_bundled_case(verify, backend, name):
    if backend.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch cannot use the GPU")
    found = verify("case", name, "--backend", backend.name, "--budget", 1, "--json").json
    assert (found["verdict"], found["kernel"], found["truth"]) == ("pass", "reference", "proved")


def test_a_case_file_states_the_same_problem_as_python(judged):
    def f(x, w, eps=1.0):
        return x * w + eps

    x, w = (np.random.default_rng(n).standard_normal(4).astype(np.float32) for n in (1, 2))
    np.save("x.npy", x)
    inputs = 'eps = 0.25\nw = { shape = [4], seed = 2 }\nx = "x.npy"'
    found = judged(write_case("def f(x, w, eps=1.0): return x * w + eps", inputs, "backward=true"))
    problem = api.Reference(f, (torch.tensor(x), torch.tensor(w), 0.25), backward=True)
    assert found["inputs"] == api.check(problem, f, budget=1).inputs
    assert found["inputs"] == api.check(api.load("case.toml"), f, backend="cpu", budget=1).inputs


def test_required_arguments_go_by_position_and_the_others_by_name(judged):
    reference = "def f(x, shift=0.0, scale=1.0): return scale * x + shift"
    case = write_case(reference, f"scale = 3\n{X}", kernel="def g(y, *, scale): return scale * y")
    assert judged(case)["kernel"] == "mine.py:g"
    write_code("mine.py", "def g(y, scale): return 2 * y")
    assert judged(case, status=1)["outputs"][0]["violations"] == 24


def test_one_of_pytorchs_own_functions_can_be_the_reference(judged):
    Path("case.toml").write_text(
        'operation = "reference"\nreference = "torch.nn.functional:gelu"\n'
        f'[inputs]\n{X}\napproximate = "tanh"'
    )
    write_code("mine.py", "def g(x, approximate): return F.gelu(x)")
    assert judged("case.toml")["verdict"] == "pass"
    assert judged("case.toml", "--kernel", "mine.py:g", status=1)["verdict"] == "fail"


@pytest.mark.parametrize(
    "kernel",
    [
        MODULE.replace("f =", "g ="),
        "from ref import f\ndef g(x): return f[1](x @ f[0].weight.T + f[0].bias)",
    ],
    ids=["another module", "a function that imports it"],
)
def test_a_kernel_has_the_parameters_of_a_module(judged, kernel):
    inputs = 'input = { shape = [3, 8] }\n"1.running_var" = { shape = [4], low = 1, high = 2 }'
    case, state = write_case(MODULE, inputs, "backward = true", kernel), torch.get_rng_state()
    api.load(case)
    assert torch.equal(torch.get_rng_state(), state)
    first, second = judged(case), judged(case)
    assert first["inputs"] == second["inputs"] and "ref" not in sys.modules
    assert "gradient of 0.weight" in [output["name"] for output in first["outputs"]]
    Path(case).write_text(Path(case).read_text().replace("high = 2", "high = 3"))
    assert judged(case)["inputs"]["1.running_var"] != first["inputs"]["1.running_var"]


def test_a_kernel_in_the_references_file_sees_the_same_module(judged):
    case = write_case("f = nn.Linear(8, 2)\ndef g(x): return f(x)", "input = { shape = [3, 8] }")
    assert judged(case, "--kernel", "ref.py:g")["verdict"] == "pass"


def test_gradients_are_for_the_given_cotangent_and_the_inputs_that_ask(judged):
    np.save("dy.npy", dy := np.arange(24, dtype=np.float32).reshape(3, 8))
    inputs = "x = { shape = [3, 8], requires_grad = true }\nw = { values = 0.5 }"
    case = write_case("def f(x, w): return x * w", inputs, 'backward = "dy.npy"')
    found = judged(case, "--save=y.npy", "--save=dx.npy")
    assert [output["name"] for output in found["outputs"]] == ["output", "gradient of x"]
    assert (np.load("dx.npy") == dy / 2).all()


def test_results_of_every_shape_and_type_are_saved_and_judged_again(judged):
    reference = (
        "def f(x): return (x.exp().sum(), x.argmax(-1), x > 0, x[0].bfloat16(),"
        " x.to(torch.float8_e5m2), x.view(3, 2, 4).masked_fill(x[0, :4] > 0, -torch.inf))"
    )
    case, names = write_case(reference, X), [f"y{n}.npy" for n in range(6)]
    ran = judged(case, *(f"--save={name}" for name in names))
    assert [np.load(name).shape for name in names] == [(), (3,), (3, 8), (8,), (3, 8), (3, 2, 4)]
    outputs = [f"--output={name}" for name in names]
    assert judged(case, *outputs, "--rows=0,5")["kernel"] is None
    assert judged(case, *outputs)["outputs"] == ran["outputs"]
    np.save(names[1], np.load(names[1]) + 1)
    assert "set result" not in (reason := judged(case, *outputs, status=1)["reason"])
    assert reason.startswith("output[1]: ")
    assert "1 given for 6 outputs" in judged(case, outputs[0], status=2)["error"]


def test_result_is_the_type_of_the_outputs_and_not_of_the_gradients(judged):
    kernel = "def g(x): return x.exp().half()"
    keys = 'result = "float16"\nbackward = "dy.npy"'
    case = write_case("def f(x): return x.exp()", X, keys, kernel)
    np.save("dy.npy", np.ones((3, 8)))
    assert [output["dtype"] for output in judged(case)["outputs"]] == ["float16", "float32"]


def test_arithmetic_and_accept_are_read(judged):
    reference, inputs = "def f(x): return x @ x.T", "x = { shape = [8, 64] }"
    kernel = "def g(x): return x.half().float() @ x.half().float().T"
    judged(write_case(reference, inputs, kernel=kernel), status=1)
    judged(write_case(reference, inputs, 'arithmetic = { matmul = "tf32" }', kernel))
    found = judged(write_case(reference, inputs, 'accept = { relative = "1e-2" }', kernel))
    assert found["criterion"] == "accept"


@pytest.mark.parametrize(
    ("code", "inputs", "keys", "status", "cause"),
    [
        (DOUBLE, "", "", 2, "the reference's argument 'x' is missing"),
        (DOUBLE, "X = 1", "", 2, "unknown input 'X'; did you mean 'x'?"),
        (DOUBLE, X, "backward = 1", 2, "backward: expected true, false"),
        (DOUBLE, X, "backward = { shape = [2] }", 2, "has the shape (2,), not (3, 8)"),
        (DOUBLE, X, 'kernel = "fma"', 2, "unknown kernel 'fma'; choose from reference"),
        ("def h(x): return x", X, "", 2, "unknown function 'f'"),
        ("f = nn.ReLU", X, "", 2, "ref.py:f is a class; name an instance"),
        (MODULE, '"0.bias" = { shape = [5] }', "", 2, "module's is float32[4]; this is float32[5]"),
        ("def f(x): return x * x.sum().item()", X, "", 2, "(ref.py, line 4: def f(x)"),
        ("def f(x): return x @ x", X, "", 4, "the reference ref.py:f raised RuntimeError"),
        ("def f(x):\n    open('absent')", X, "", 4, "'absent' (ref.py, line 5)"),
        ("import absent", X, "", 4, "the reference ref.py:f while it was imported raised Module"),
        ("def f(x): raise SystemExit(0)", X, "", 4, "the reference ref.py:f raised SystemExit"),
    ],
)
def test_a_mistake_is_named(judged, code, inputs, keys, status, cause):
    assert cause in judged(write_case(code, inputs, keys), status=status)["error"]


def test_the_plan_lists_the_graph_and_the_outputs(verify):
    ran = verify("plan", write_case(DOUBLE, X, "backward = true"))
    assert ran.status == 0 and "gradient of x: float32[3, 8]" in ran.out


def test_bench_refuses_before_the_reference_runs(verify):
    ran = verify("bench", write_case("open('ran', 'w')", X))
    assert (ran.status, Path("ran").exists()) == (2, False)
    assert "`verify bench` does not take a reference" in ran.err


@pytest.mark.workers
@pytest.mark.parametrize(
    ("arguments", "statement", "fate"),
    [
        (["case", "--output=y.npy"], "os._exit(0)", "ended its process with exit status 0"),
        pytest.param(
            ["plan", "--timeout=5"],
            "time.sleep(99)",
            "did not return within the timeout of 5 s",
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_reference_that_dies_or_hangs_gets_an_answer(verify, arguments, statement, fate):
    ran = verify(*arguments, write_case(f"import os, time\ndef f(x): {statement}", X))
    assert (ran.status, ran.err) == (4, f"error: the reference ref.py:f {fate}\n")


@pytest.mark.parametrize(
    ("inputs", "keys", "cause"),
    [
        (f'{X}\nkernel = "mine.py:g"', "", "move it above [inputs]"),
        (f"{X}\nbackward = true", "", "move it above [inputs]"),
        ("x = { shape = [3], requires_grad = true }", "", "set backward = true"),
        (X, 'backward = "true"', "without quotes"),
    ],
)
def test_a_slip_that_would_leave_something_unchecked_is_refused(verify, inputs, keys, cause):
    ran = verify("case", write_case("def f(x, **options): return 2 * x", inputs, keys))
    assert ran.status == 2 and cause in " ".join(ran.err.split())


def test_one_gradient_can_be_turned_off(judged):
    inputs = f"{X}\nw = {{ shape = [8], requires_grad = false }}"
    found = judged(write_case("def f(x, w): return x * w", inputs, "backward = true"))
    assert [y["name"] for y in found["outputs"]] == ["output", "gradient of x"]


def test_a_module_s_input_has_a_gradient_too(judged):
    found = judged(write_case("f = nn.Linear(8, 4)", X.replace("x", "input"), "backward = true"))
    assert "gradient of input" in [y["name"] for y in found["outputs"]]


@pytest.mark.parametrize(
    ("strides", "cause"),
    [("[1]", "one for each axis"), ("[0, 1]", "unequal elements in one place")],
)
def test_impossible_strides_are_refused(verify, strides, cause):
    Path("case.toml").write_text(
        'operation = "reference"\nreference = "torch:exp"\n'
        f"[inputs]\nx = {{ shape = [3, 6], strides = {strides} }}\n"
    )
    ran = verify("plan", "case.toml")
    assert ran.status == 2 and cause in ran.err

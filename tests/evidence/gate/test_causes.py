"""`verify gate`: each cause apart."""

import errno
import itertools
import py_compile
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.packets import contents, forge, reseal
from verify.errors import CannotRunError
from verify.operations.filter.kernels import profiles
from verify.operations.filter.operation import OURS
from verify.operations.filter.plan import planner


@pytest.fixture
def gate(verify):
    """The status, the red causes and the allowed ones."""

    def run(*options):
        before, ran = contents("packet"), verify("gate", "packet", "--json", *options)
        assert contents("packet") == before
        found = [cause for case in ran.json["cases"] for cause in case["causes"]]
        return ran.status, *(
            {c["cause"] for c in found if c["red"] is red} for red in (True, False)
        )

    return run


GREEN = (0, set(), set())


@pytest.mark.long
def test_twenty_unchanged_reruns_are_green(verify, gate, dense, mine, backend):
    kernels = ("--kernel=all", f"--kernel={mine()}", "--arrays=numpy", "--no-probes")
    assert (
        verify("certify", dense(), *kernels, "--backend", backend.name, "--out=packet").status == 0
    )
    assert [gate("--fail-on=bits") for _ in range(20)] == [GREEN] * 20


@pytest.mark.workers
def test_outside_the_allowance_in_a_module_that_the_kernel_imports(gate, certify, dense, mine):
    Path("helper.py").write_text("STEP = 0e-9")
    py_compile.compile("helper.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    certify(dense(kernel=f'"{mine("import helper; Y[5] += helper.STEP")}"'), "--no-probes")
    Path("helper.py").write_text("STEP = 1e-9")
    assert gate() == (1, {"outside"}, {"bits"})


@pytest.mark.parametrize("how", ["option", "case file", "code"])
@pytest.mark.parametrize("name", ["dense", "ring"])
def test_from_compensated_to_fma(gate, certify, dense, monkeypatch, how, name):
    def write(kernel):
        if name == "dense":
            return dense(kernel=f'"{kernel}"')
        ring = 'generate = { family = "ring", rows = 10_000, channels = 4 }\ntruncation = "1e-16"'
        Path("case.toml").write_text(f'operation = "filter"\n{ring}\nkernel = "{kernel}"')
        return "case.toml"

    certify(write("compensated"), "--budget=1")
    if how == "case file":
        write("fma")
    elif how == "code":
        monkeypatch.setitem(OURS, "compensated", profiles.PROFILES["fma"])
    red = {"accuracy", "kernel"} if how == "case file" else {"accuracy"}
    assert gate(*["--kernel=fma"] * (how == "option")) == (1, red, {"bits"})


JUDGED = {
    "ours": {},
    "function": {"kernel": '"mine.py:run"'},
    "other function": {"kernel": '"other.py:run"'},
    "saved": {"output": '"y.npy"'},
}


@pytest.mark.parametrize(("was", "now"), list(itertools.permutations(JUDGED, 2)))
def test_something_else_is_judged_in_place_of_the_baselines_kernel(
    gate, certify, case, mine, was, now
):
    """All four give the same bits."""
    shutil.copy(mine().partition(":")[0], "other.py")
    np.save("y.npy", [[3.5, 6.0], [7.5, 10.0]])
    certify(case(**JUDGED[was]), "--no-probes")
    case(**JUDGED[now])
    assert gate() == (1, {"kernel"}, set())
    assert gate("--kernel=fma") == GREEN


def test_a_kernel_that_is_only_named_otherwise_is_green(gate, certify, case, mine, monkeypatch):
    certify(case(kernel=f'"{mine()}"'), "--no-probes")
    case(kernel='"./mine.py:run"')
    assert gate() == GREEN
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(Path.cwd()))
        certify(case(kernel=f'"{Path.cwd()}/mine.py:run"'), "--no-probes")
    assert gate() == GREEN  # For another user, too.


def softmax(added):
    Path("soft.py").write_text(
        "import numpy as np\n"
        "def run(x):\n"
        "    terms = np.exp(x - x.max(1, keepdims=True))\n"
        f"    return terms / (terms.sum(1, keepdims=True) + np.float32({added}))\n"
    )
    np.save("rows.npy", np.random.default_rng(0).random((2, 2000), np.float32))
    Path("soft.toml").write_text(
        'operation = "softmax"\ninput = "rows.npy"\nkernel = "soft.py:run"'
    )
    return "soft.toml"


def test_probes_that_become_suspect(gate, certify):
    certify(softmax(0))
    softmax(1e-5)
    assert gate() == (1, {"probes", "suspect"}, set())


def test_probes_that_are_no_longer_run(gate, certify, case, mine):
    certify(case(kernel=f'"{mine()}"'))
    assert gate("--kernel=fma") == GREEN
    Path("mine.py").write_text("def run(X): return X + [[2.5, 4.0], [4.5, 6.0]]")
    assert gate() == (1, {"probes"}, set())


def test_a_more_accurate_kernel_changes_only_bits(gate, certify, dense):
    certify(dense())
    assert gate("--kernel=compensated") == (0, set(), {"bits"})
    assert gate("--kernel=compensated", "--fail-on=bits") == (1, {"bits"}, set())


def test_a_function_that_loses_bits_inside_the_allowance(gate, certify, dense, mine):
    certify(dense(), "--kernel", mine(), "--no-probes")
    mine("Y = Y + 8 - 8")
    assert gate() == (1, {"accuracy"}, {"bits"})
    assert gate("--allow=accuracy") == (0, set(), {"accuracy", "bits"})


def test_sums_in_a_random_order_are_not_repeatable_and_no_less_accurate(gate, certify, dense):
    Path("atomic.py").write_text(
        "import numpy as np, os\n"
        "random = np.random.default_rng(len(os.listdir()))\n"
        "def run(A, X, C):\n"
        "    A, Y = A.tocoo(), 0 * X\n"
        "    for c in C[::-1]:\n"
        "        Y, last, order = X @ c.T, Y, random.permutation(A.nnz)\n"
        "        np.add.at(Y, A.row[order], (A.data[:, None] * last[A.col])[order])\n"
        "    return Y\n"
    )
    certify(dense(), "--kernel=atomic.py:run", "--no-probes")
    for seed in range(20):
        Path(f"seed{seed}").touch()
        assert gate() == (0, set(), {"bits"})
    assert gate("--fail-on=bits")[:2] == (1, {"bits"})


def test_a_gross_loss_in_one_element(gate, certify, dense, mine):
    certify(dense(), "--kernel", mine(), "--no-probes")
    mine("Y[7, 1] += 4e-15")
    assert gate() == (1, {"accuracy"}, {"bits"})


def test_a_kernel_that_is_worse_from_its_second_call(gate, certify, dense, mine):
    certify(dense(), "--kernel", mine(), "--no-probes")
    mine("Y, run.big = Y + vars(run).get('big', 0) - vars(run).get('big', 0), 8")
    assert gate() == (1, {"accuracy"}, {"bits"})


def test_rounding_that_is_lost_behind_the_dropped_tail_is_no_loss(gate, certify, dense):
    for ours, other in (("fma", "compensated"), ("compensated", "fma")):
        certify(dense(truncation='"1e-6"'), "--kernel", ours)
        assert gate("--kernel", other) == (0, set(), {"bits"})


def test_a_new_case_that_passes_is_named(verify, gate, certify, dense):
    dense()
    certify(".", "--kernel=fma", "--kernel=compensated")
    dense("new.toml")
    ran = verify("gate", "packet", "--json")
    assert (ran.status, ran.json["uncertified"]) == (0, ["new.toml"]) and ran.json["accept"]
    new = [(c["case"], c["kernel"], c["certificate"]["verdict"]) for c in ran.json["cases"][2:]]
    assert new == [("new.toml", "fma", "pass"), ("new.toml", "compensated", "pass")]
    assert gate("--fail-on=new") == (1, {"new"}, set())


@pytest.mark.parametrize("pattern", [".", "*.toml"])
@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ({"output": '"x.npy"'}, 1, "outside"),
        ({"coefficients": '["1e300", "1e308", "1e308"]'}, 3, "undecided"),
        ({"operation": "no case"}, 2, "missing"),
    ],
)
def test_a_new_case_that_does_not_pass_is_red(gate, certify, dense, pattern, keys, status, cause):
    dense()
    certify(pattern)
    dense("new.toml", **keys)
    assert gate() == (status, {cause}, {"new"})


def test_a_new_link_to_a_certified_case_has_its_own_data(gate, certify, dense):
    dense()
    certify(".")
    Path("other").mkdir()
    Path("other/case.toml").symlink_to("../case.toml")
    assert gate() == (2, {"missing"}, {"new"})


def test_a_folder_that_cannot_be_read_may_hide_a_new_case(verify, certify, dense, monkeypatch):
    dense()
    certify(".")

    def refuse(_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "iterdir", refuse)
    ran = verify("gate", "packet")
    assert ran.status == 2 and "Permission denied" in ran.err


def test_a_higher_planned_degree(gate, certify, dense, monkeypatch):
    certify(dense(truncation='"1e-16"'))
    choose = planner._choose
    monkeypatch.setattr(planner, "_choose", lambda *given: replace(choose(*given), degree=4))
    assert gate()[:2] == (1, {"degree"})


@pytest.mark.parametrize(
    "change",
    [
        {"input": '"other.npy"'},
        {"coefficients": '["1/3", "1"]'},
        {"arithmetic": "{flush = true}"},
        {"accept": "{relative = 1}"},
    ],
)
def test_inputs_changed(gate, certify, dense, change):
    np.save("other.npy", 2 * np.load("x.npy"))
    certify(dense())
    dense(**change)
    assert gate() == (1, {"inputs"}, set())


def test_a_case_that_is_only_written_otherwise_is_green(gate, certify, dense):
    certify(dense())
    np.savetxt("x.csv", np.load("x.npy"), delimiter=",", fmt="%.17g")
    dense(input='"x.csv"', description='"The same."')
    assert gate() == GREEN


def test_undecided_is_never_green(gate, certify, dense):
    certify(dense(coefficients='["1e300", "1e308", "1e308"]'), status=3)
    assert gate() == (3, {"undecided"}, set())


def test_a_case_that_is_missing_or_cannot_run(gate, certify, dense, mine):
    certify(dense("one.toml"), dense("two.toml", kernel=f'"{mine()}"'), "--no-probes")
    mine("raise RuntimeError")
    assert gate() == (4, {"missing"}, set())
    Path("two.toml").unlink()
    assert gate() == (1, {"missing"}, set())
    assert gate("--allow=missing") == (0, set(), {"missing"})
    Path("one.toml").unlink()
    assert gate("--allow=missing") == (1, {"missing"}, set())


def test_a_missing_gpu_is_never_green(gate, certify, dense, monkeypatch):
    def no_gpu():
        raise CannotRunError("no GPU")

    certify(dense("one.toml"), dense("two.toml"))
    forge("packet", "certificate", lambda c: c.update(backend="cuda"))
    reseal("packet", lambda m: m["entries"][0].update(backend="cuda"))
    monkeypatch.setattr("verify.backends.open_cuda", no_gpu)
    for options in ([], ["--allow=missing"], ["--allow=missing", "--backend=cpu"]):
        assert gate(*options) == (4, {"missing"}, set())


def test_the_printed_command_accepts_the_change(verify, gate, certify, dense):
    name = dense("it's a $case.toml")
    certify(name, "--kernel=compensated", "--budget=2")
    dense(name, coefficients="[1, 2]")
    program, *command = shlex.split(verify("gate", "packet").out.splitlines()[-1])
    assert (program, verify(*command).status, gate()) == ("verify", 0, GREEN)


def test_a_moved_checkout(gate, certify, dense, tmp_path_factory, monkeypatch):
    certify(Path(dense()).resolve())
    shutil.copytree(".", moved := tmp_path_factory.mktemp("moved"), dirs_exist_ok=True)
    Path("case.toml").unlink()
    monkeypatch.chdir(moved)
    assert gate() == GREEN

"""`--scheduler`, on real Dask clusters on loopback. Their workers start in an empty folder."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import numpy as np
import pytest

from tests.support.case_files import write_case, write_code
from tests.support.files import ROOT
from tests.support.packets import contents, manifest_of
from tests.support.waiting import has_ended, until
from verify.runtime import remote
from verify.runtime.cluster import Cluster

pytestmark = [pytest.mark.workers, pytest.mark.long]

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Farm:
    def __init__(self, folder, stack):
        self.folder, self._stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments, path=ROOT):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        environment = os.environ | {"PYTHONPATH": str(path)}
        options = {"cwd": self.folder, "stderr": subprocess.DEVNULL, "start_new_session": True}
        process = subprocess.Popen(command, env=environment, **options)
        self._stack.callback(self.kill, process)
        return process

    @staticmethod
    def kill(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def add_workers(self, count, **options):
        with distributed.Client(self.address, set_as_default=False) as client:
            wanted = len(client.nthreads()) + count
            started = [self._start("worker", self.address, **options) for _ in range(count)]
            until(lambda: len(client.nthreads()) == wanted)
        return started


@pytest.fixture
def farm(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Farm(tmp_path_factory.mktemp("farm"), stack)


def proofs(folder):
    found = contents(folder)
    return manifest_of(folder)["entries"], {n: c for n, c in found.items() if "/" in n}


def test_a_reference_runs_on_the_workers_alone(farm, certify, verify):
    pytest.importorskip("torch")
    np.save("x.npy", np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32))
    reference = "open('ran', 'w').close()\ndef f(x): return x @ x.T"
    kernel = "from ref import f\ndef g(x): return f(x.double()).float()"
    farm.add_workers(1)
    certify(write_case(reference, 'x = "x.npy"', kernel=kernel), "--scheduler", farm.address)
    assert list(manifest_of("packet")["entries"][0]["sources"]) == [
        "case.toml",
        "mine.py",
        "ref.py",
        "x.npy",
    ]
    write_code("mine.py", "from ref import f as g")
    gated = verify("gate", "packet", "--scheduler", farm.address)
    assert "accuracy: " in gated.out and not Path("ran").exists()


def test_with_a_worker_killed_midway_the_proofs_are_the_local_ones(farm, certify, verify, dense):
    signals = farm.folder
    Path("slow.py").write_text(
        "import os, time\n"
        "def run(A, X, C):\n"
        f"    if os.path.exists({str(signals / 'armed')!r}):\n"
        f"        os.rename({str(signals / 'armed')!r}, {str(signals / 'running')!r})\n"
        f"        os.symlink(str(os.getppid()), {str(signals / 'worker')!r})\n"
        "        time.sleep(100)\n"
        "    return sum(X @ c.T if not k else (X := A @ X) @ c.T for k, c in enumerate(C))\n"
    )
    cases = [dense("a.toml"), dense("b.toml", kernel='"slow.py:run"'), "scan-3x2048-f16"]
    cases.append(dense("c.toml", function='"exp"', t=1))
    Path("c.toml").write_text(Path("c.toml").read_text().replace("coefficients", "#"))
    certify(*cases, "--no-probes", out="local")
    farm.add_workers(2)

    def kill():
        until((signals / "worker").is_symlink)
        os.killpg(os.getpgid(int(str((signals / "worker").readlink()))), signal.SIGKILL)

    (signals / "armed").touch()
    (killer := threading.Thread(target=kill)).start()
    certify(*cases, "--no-probes", "--scheduler", farm.address)
    killer.join()
    assert (signals / "running").exists() and proofs("packet") == proofs("local")
    assert verify("gate", "local", "--fail-on=bits", "--scheduler", farm.address).status == 0


def test_workers_need_none_of_the_users_disk(farm, certify, dense, mine, monkeypatch):
    """Each file is gone by the time that a worker could read it in its place."""
    dense()
    Path("cases").mkdir()
    Path("e.csv").write_text("".join(f"{n},{(n + 1) % 24}\n" for n in range(24)))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("code").mkdir()
    keys = {"operator": json.dumps(str(Path("e.csv").absolute())), "input": '"~/x.npy"'}
    dense("cases/far.toml", **keys, kernel='"../code/mine.py:run"')
    factor = "__import__('helper').ONE * np.load('code/one.npy') * np.load('weights/w.npy')"
    mine(f"Y = Y * {factor} * (1 + (len(X) == 1))")
    Path("mine.py").rename("code/mine.py")
    Path("code/helper.py").write_text("ONE = 1\n")
    np.save("code/one.npy", 1.0)
    Path("weights").mkdir()
    np.save("weights/w.npy", 1.0)
    certify("cases", out="local", status=1)
    saved = contents("verify-probes")
    shutil.rmtree("verify-probes")
    farm.add_workers(1)
    unsent = certify("cases", "--scheduler", farm.address, status=4).err
    assert "weights/w.npy" in unsent and "--send" in unsent

    files = {path: path.read_bytes() for path in map(Path, ("e.csv", "x.npy", "code/mine.py"))}
    submit = distributed.Client.submit

    def emptying(client, function, *given, **options):
        for path in files if function is remote.run else ():
            path.unlink()
        return submit(client, function, *given, **options)

    with monkeypatch.context() as patch:
        patch.setattr(distributed.Client, "submit", emptying)
        certify("cases", "--scheduler", farm.address, "--send=weights", status=1)
    assert proofs("packet") == proofs("local") and contents("verify-probes") == saved


def test_files_in_the_home_folder_are_sent_and_not_named(
    farm, certify, verify, dense, mine, monkeypatch
):
    home = Path.cwd()
    dense(input=f'"{home}/x.npy"', kernel=f'"{home}/{mine()}"')
    (farm.folder / "work").mkdir()
    farm.add_workers(1)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(farm.folder / "work")
    certify(home / "case.toml", "--no-probes", out="local")
    certify(home / "case.toml", "--no-probes", "--scheduler", farm.address)
    assert proofs("packet") == proofs("local") and home.name not in str(contents("packet"))
    assert verify("gate", "packet", "--scheduler", farm.address).status == 0


def test_links_lead_where_they_do_at_home(farm, certify, dense, mine):
    mine("Y = Y * __import__('helper').FACTOR")
    for folder, factor in (("real", 2), ("near", 1)):
        Path(folder, "deep").mkdir(parents=True)
        Path(folder, "helper.py").write_text(f"FACTOR = {factor}\n")
    Path("mine.py").rename("real/mine.py")
    Path("near/mine.py").symlink_to("../real/mine.py")
    Path("cur").symlink_to("real/deep")
    cases = [dense("a.toml", kernel='"near/mine.py:run"'), dense("b.toml", input='"cur/../x.npy"')]
    np.save("real/x.npy", -np.load("x.npy"))
    certify(*cases, out="local", status=1)
    farm.add_workers(1)
    certify(*cases, "--scheduler", farm.address, "--send=x.npy", "--send=near", status=1)
    assert proofs("packet") == proofs("local")


def test_a_workers_own_copy_of_the_users_code_is_never_judged(
    farm, certify, dense, mine, tmp_path_factory, monkeypatch
):
    old, new = tmp_path_factory.mktemp("old"), tmp_path_factory.mktemp("new")
    for folder, factor in ((old, 1), (new, 2)):
        mine(f"Y = Y * {factor}")
        (folder / "their_package").mkdir()
        (folder / "their_package/__init__.py").touch()
        Path("mine.py").rename(folder / "their_package/kernels.py")
        (folder / "their_factor.py").write_text(f"FACTOR = {factor}\n")
    monkeypatch.syspath_prepend(new)
    farm.add_workers(1, path=f"{ROOT}{os.pathsep}{old}")
    options = (dense(), "--no-probes", "--scheduler", farm.address)
    certify(*options, "--kernel=their_package.kernels:run", status=1)
    kernel = mine("Y = Y * __import__('their_factor').FACTOR")
    certify(*options, "--kernel", kernel, status=1)

    monkeypatch.setattr("verify.evidence.packets.uploads.is_users", lambda _: False)
    ran = certify(*options, "--kernel=their_package.kernels:run", status=4)
    assert "install the same there" in ran.err


def test_a_function_finds_its_whole_folder_and_the_users_modules(
    farm, certify, dense, mine, monkeypatch
):
    farm.add_workers(1)
    options = (dense(), "--no-probes", "--scheduler", farm.address, "--kernel=code/mine.py:run")
    Path("code/tuning").mkdir(parents=True)
    Path("code/tuning/fast.json").touch()
    mine("Y *= 1 + len(__import__('os').listdir('code/tuning'))")
    Path("mine.py").rename("code/mine.py")
    certify(*options, status=1)

    # The worker has an installed library of this name.
    Path("src/pygsp").mkdir(parents=True)
    Path("src/pygsp/__init__.py").write_text("FACTOR = 2")
    monkeypatch.syspath_prepend(Path("src").resolve())
    mine("Y *= __import__('pygsp').FACTOR")
    Path("mine.py").rename("code/mine.py")
    certify(*options, status=1)


def test_code_that_a_library_generates_on_a_worker_is_its_own(farm, certify, dense, mine):
    farm.add_workers(1)
    made = farm.folder / "generated"
    kernel = mine(
        f"import os, sys; os.makedirs({str(made)!r}, exist_ok=True);"
        f"sys.path.append({str(made)!r});"
        f"os.path.exists(file := {str(made / 'launcher.py')!r}) or open(file, 'w').close();"
        "import launcher"
    )
    certify(dense(), "--no-probes", "--scheduler", farm.address, "--kernel", kernel)


def test_an_interrupted_command_stops_its_kernel(farm, dense):
    noted = farm.folder / "pid"
    Path("slow.py").write_text(
        "import os, time\n"
        f"def run(A, X): os.symlink(str(os.getpid()), {str(noted)!r}); time.sleep(1000)\n"
    )
    farm.add_workers(1)
    options = ["--kernel=slow.py:run", "--backend=cpu", "--scheduler", farm.address, "--out=packet"]
    # A shell's background job ignores SIGINT, and so would the command that it starts.
    start = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "runpy.run_module('verify', run_name='__main__')"
    )
    with subprocess.Popen([sys.executable, "-c", start, "certify", dense(), *options]) as command:
        until(noted.is_symlink)
        command.send_signal(signal.SIGINT)
    assert command.returncode == 130
    until(lambda: has_ended(int(noted.readlink().name)))


def test_a_frozen_scheduler_ends_the_command(farm, certify, monkeypatch):
    monkeypatch.setattr("verify.runtime.cluster._REPLY_SECONDS", 2)
    monkeypatch.setattr("verify.runtime.cluster._CONNECT_SECONDS", 3)
    threading.Timer(4, farm.scheduler.send_signal, [signal.SIGSTOP]).start()
    assert "answers" in certify("scan-3x2048-f16", "--scheduler", farm.address, status=4).err


def test_other_sources_are_refused_before_any_work(farm, certify, tmp_path):
    for name in ("verify", "kernels", "fixtures"):
        shutil.copytree(ROOT / name, tmp_path / "other" / name)
    with (tmp_path / "other/verify/limits.py").open("a") as file:
        file.write("\n")
    farm.add_workers(1)
    farm.add_workers(1, path=tmp_path / "other")
    ran = certify("scan-3x2048-f16", "--scheduler", farm.address, status=4)
    assert "with the sources" in ran.err and "install the same" in ran.err
    assert not list(Path("packet").rglob("*.fma.*")) and not Path("packet/manifest.json").exists()


class Sleeper:
    def __call__(self):
        start = time.time()
        time.sleep(1)
        return os.environ["CUDA_VISIBLE_DEVICES"], start, time.time()

    def files(self):
        return []

    def for_cluster(self):
        return self


def test_a_gpu_runs_one_case_at_a_time_whoever_sends_it(farm, monkeypatch):
    def gpus():
        return [remote.Gpu("0", "first"), remote.Gpu("1", "second")]

    monkeypatch.setattr(remote, "gpus", gpus)
    farm.add_workers(2)
    spans = []

    def command():
        spans.extend(span for _, span in Cluster(farm.address, True, 60, []).run([Sleeper()] * 3))

    (other := threading.Thread(target=command)).start()
    command()
    other.join()
    assert len(spans) == 6 and {name for name, _, _ in spans} == {"0", "1"}
    for first, second in zip(sorted(spans), sorted(spans)[1:], strict=False):
        assert first[0] != second[0] or first[2] <= second[1]


def test_a_cluster_that_cannot_work_says_why(farm, certify, monkeypatch):
    monkeypatch.setattr("verify.runtime.cluster._NO_WORKER_SECONDS", 1)
    monkeypatch.setattr("verify.runtime.cluster._CONNECT_SECONDS", 2)
    options = ("scan-3x2048-f16", "--scheduler", farm.address)
    assert "no worker" in certify(*options, status=4).err
    monkeypatch.setattr("verify.runtime.cluster._NO_WORKER_SECONDS", 100)
    threading.Timer(2, farm.kill, [farm.scheduler]).start()
    assert "no longer answers" in certify(*options, status=4).err
    assert "no Dask scheduler answers" in certify(*options, status=4).err
    for wrong in (["--scheduler="], ["--scheduler=tcp://127.0.0.1:port"], ["--send=."]):
        assert "--s" in certify("scan-3x2048-f16", *wrong, status=2).err

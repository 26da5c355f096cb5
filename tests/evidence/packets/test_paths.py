"""No packet or report names the user's home folder, and every file is still found."""

import gzip
import json
import ntpath
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.packets import contents, forge, manifest_of, reseal
from verify.checking import checks
from verify.checking.checked import Options
from verify.operations import cases
from verify.resources import PACKAGE

USER = "alice"
KERNELS = """\
import numpy as np
def right(x): return np.cumsum(x, axis=1)
def narrow(x): return np.cumsum(x, axis=1) + (x.shape[1] == 7)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """It holds the user's files, and the working directory lies outside it."""
    (home := tmp_path / "the homes" / USER).mkdir(parents=True)
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "path", list(sys.path))
    x = np.arange(12.0).reshape(3, 4)
    np.savetxt(home / "x.csv", x, delimiter=",", header="a,b,c,d", comments="")
    np.savetxt(home / "y.csv", x.cumsum(1), delimiter=",", header="a,b,c,d", comments="")
    (home / "their_kernels.py").write_text(KERNELS)
    shutil.copy(PACKAGE / "operations/scan/plan/models/h100.json", home / "model.json")
    return home


def write(path, home, **keys):
    keys = {"operation": "scan", "input": f"{home}/x.csv"} | keys
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f"{key} = {json.dumps(text)}\n" for key, text in keys.items()))
    return path


def leaks():
    """The files of the working directory that name the user, but for the user's own cases."""
    found = {n: gzip.decompress(c) if n.endswith(".gz") else c for n, c in contents(".").items()}
    return [n for n, content in found.items() if USER.encode() in content and n != "case.toml"]


def reported(verify, status):
    ran = verify("gate", "packet", "--junit=g.xml", "--markdown=g.md", "--json")
    Path("g.json").write_text(ran.out)
    assert ran.status == status, ran
    assert not verify("report", "packet", "--replay", "--out=page.html", "--json").json["damaged"]
    return ran.json


@pytest.fixture(params=["absolute", "relative", "linked"])
def spelled(request, home, monkeypatch):
    """The home folder as a user may write it."""
    if request.param == "linked":
        (link := home.parent.parent / f"{USER}-link").symlink_to(home)
        monkeypatch.setenv("HOME", str(link))
    return os.path.relpath(home) if request.param == "relative" else str(home)


def test_a_case_a_kernel_and_a_model_on_the_command_line(verify, certify, home, spelled):
    write(home / "cases/a.toml", home)
    kernels = [f"--kernel={spelled}/their_kernels.py:right", "--kernel=auto"]
    options = [f"{spelled}/cases/*.toml", *kernels, f"--model={spelled}/model.json", "--no-probes"]
    certify(*options)
    assert list(manifest_of("packet")["entries"][1]["sources"]) == [
        "~/cases/a.toml",
        "~/model.json",
        "~/their_kernels.py",
        "~/x.csv",
    ]
    assert [case["causes"] for case in reported(verify, 0)["cases"]] == [[], []]
    assert verify("replay", "packet", "--full").status == 0
    assert certify(*options, "--json").json["certificates"][0]["kept"]
    assert leaks() == []

    (home / "x.csv").unlink()
    assert "~/x.csv" in reported(verify, 2)["cases"][0]["causes"][0]["detail"]
    assert leaks() == []


@pytest.mark.parametrize(
    ("key", "name", "status"),
    [("kernel", "their_kernels.py:narrow", 1), ("output", "y.csv", 0), ("output", "w.npy", 1)],
)
def test_what_a_case_file_names(verify, certify, home, spelled, key, name, status):
    np.save(home / "w.npy", np.ones((2, 2)))
    certify(write("case.toml", spelled, **{key: f"{spelled}/{name}"}), status=status)
    causes = reported(verify, status)["cases"][0]["causes"]
    assert [cause["cause"] for cause in causes] == (["outside"] if status else [])
    assert leaks() == []


def test_a_lone_certificate_and_its_probes_command(verify, home):
    case = cases.load(str(write(home / "a.toml", home, kernel="their_kernels:narrow")))
    certificate = checks.check_kernel(case, case.kernel, Options("cpu")).certificate
    Path("one.json").write_text(certificate.to_json())
    assert verify("report", "one.json", "--out=page.html").status == 1 and leaks() == []
    setting = certificate.function.probes.failure.command.split(" verify ")[0]
    assert shell(f'{setting}; printf %s "$PYTHONPATH"') == str(home)


def shell(command):
    return subprocess.check_output(command, shell=True, text=True)


@pytest.mark.usefixtures("_short_benchmarks")
def test_timings(certify, home):
    kernel = f"{home}/their_kernels.py:right"
    certify(write("case.toml", home, kernel=kernel), "--timing", "--no-probes")
    assert manifest_of("packet")["entries"][0]["timing"] and leaks() == []


def test_the_command_that_accepts_a_change(verify, certify, home):
    certify(write(home / "my cases/a.toml", home).parent, out=home / "packet")
    write(home / "my cases/a.toml", home, input=f"{home}/y.csv")
    command = verify("gate", home / "packet", "--json").json["accept"]
    assert USER not in command
    assert verify(*shell(f"printf '%s\\n' {command}").splitlines()[1:]).status == 0
    assert verify("gate", home / "packet").status == 0


def test_a_packet_that_spells_out_the_home_folder_still_gates(verify, certify, home):
    kernel, case = f"{home}/their_kernels.py:right", os.path.relpath(home / "a.toml")
    certify(write(case, home, kernel=kernel), "--no-probes")
    forge("packet", "certificate", lambda c: c.update(case=case, kernel=kernel))
    reseal("packet", lambda m: (m.update(cases=[case]), m["entries"][0].update(case=case)))
    assert [case["causes"] for case in reported(verify, 0)["cases"]] == [[]]
    assert not {"g.xml", "g.md", "g.json"} & set(leaks())


def test_paths_within_the_home_folder_stay_relative(certify, home, monkeypatch):
    (home / "project").mkdir()
    monkeypatch.chdir(home / "project")
    certify(write(home / "a.toml", home))
    assert list(manifest_of("packet")["entries"][0]["sources"]) == ["../a.toml", "../x.csv"]


def test_a_folder_named_like_the_home_folder_is_not_it(verify, certify, home):
    write("./~/a.toml", home)
    certify(".", out=".packet")
    assert manifest_of(".packet")["entries"][0]["case"] == "./~/a.toml"
    assert verify("gate", ".packet").status == 0


def test_files_on_another_drive(verify, certify, home, monkeypatch):
    def relpath(path):
        drive = "D:" if USER in str(path) else "C:"
        return ntpath.relpath(drive + os.path.abspath(path), f"C:{Path.cwd()}")  # noqa: PTH100

    monkeypatch.setenv("HOME", str(home.parent / "other"))
    monkeypatch.setattr(os.path, "relpath", relpath)
    case, kernel = str(write(home / "a.toml", home)), f"{home}/their_kernels.py:right"
    certify(case, "--kernel", kernel, "--no-probes")
    (entry,) = manifest_of("packet")["entries"]
    assert (entry["case"], entry["kernel"], verify("gate", "packet").status) == (case, kernel, 0)

"""Which of the user's files go to a cluster with a job."""

import os
import sys
from pathlib import Path

import pytest

from verify.errors import InputError
from verify.evidence.packets import uploads
from verify.evidence.packets.jobs import Job
from verify.evidence.packets.manifest import Settings


@pytest.fixture(autouse=True)
def _only_libraries_on_the_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if "site-packages" in entry])


def create(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("1")


def job(kernel, case="ring-10k-q4"):
    return Job(case, (kernel,), "cpu", Settings(None, True, 1, False))


def sent(*given):
    return {os.path.relpath(path) for path in uploads.files_of(job(*given)) if path.is_file()}


def test_a_function_takes_its_whole_folder_except_what_is_hidden_or_generated():
    wanted = {"code/mine.py", "code/kernel.cu", "code/data/manifest.json"}
    create(*wanted, "other/far.py", "code/.env", "code/.git/HEAD", "code/__pycache__/mine.pyc")
    create("code/env/pyvenv.cfg", "code/conda/conda-meta/history", "code/verify-probes/a/x.npy")
    create(*(f"code/packet/{name}" for name in ("manifest.json", "replay.py", "witnesses/a")))
    create("code/next/.verify-unfinished/lock", "code/next/certificates/a.json")
    Path("code/linked").symlink_to("../other")
    Path("code/broken").symlink_to("absent")
    assert sent("code/mine.py:run") == wanted
    assert sent("fma") == set()


@pytest.mark.parametrize("start", ["__init__.py", "namespace.txt"])
def test_a_module_takes_its_package_and_only_modules_from_the_other_folders(start):
    wanted = {f"src/ours/{start}", "src/ours/deep/kernels.py", "src/ours/kernel.cu"}
    wanted |= {"src/helper.py", "conftest.py"}
    create(*wanted, "src/notes.txt", "large.bin")
    sys.path.insert(0, str(Path("src").resolve()))
    assert sent("ours.deep.kernels:run") == wanted


def test_a_lone_module_beside_its_case_takes_that_folder():
    create("cases/lone.py", "cases/kernel.cu", "large.bin")
    Path("cases/a.toml").write_text('kernel = "lone:run"')
    assert sent(None, "cases/a.toml") == {"cases/a.toml", "cases/lone.py", "cases/kernel.cu"}


def test_an_installed_library_is_compared_and_not_sent():
    assert sent("mpmath:fsum") == set()
    ((module, digest),) = uploads.installed_kernels(job("mpmath:fsum"))
    assert module == "mpmath" and digest != uploads.package_hash("msgspec")


@pytest.mark.parametrize(
    ("limit", "message"), [("SENT_FILES", "at most 2 files"), ("SENT_BYTES", "3 bytes exceed")]
)
def test_a_folder_past_a_limit_is_refused(monkeypatch, limit, message):
    monkeypatch.setattr(f"verify.limits.{limit}", 2)
    create("code/mine.py", "code/a")
    assert len(sent("code/mine.py:run")) == 2
    create("code/b")
    with pytest.raises(InputError, match=f"code: .*{message}.*; move"):
        sent("code/mine.py:run")


def test_the_files_that_a_case_names_may_be_of_any_size(monkeypatch, dense):
    monkeypatch.setattr("verify.limits.SENT_BYTES", 1)
    create("mine.py")
    assert sent("mine.py:run", dense()) == {"mine.py", "case.toml", "a.npy", "x.npy"}


def test_a_cluster_is_sent_the_reference_whatever_the_kernel():
    sys.path.clear()  # Or the Python files in its folders would be sent too.
    wanted = {"cases/case.toml", "code/ref.py", "code/helper.py", "x.npy"}
    create(*wanted)
    Path("cases/case.toml").write_text(
        'operation = "reference"\nreference = "../code/ref.py:f"\n'
        '[inputs]\nx = { file = "../x.npy" }\n'
    )
    assert sent("reference", "cases/case.toml") == wanted

"""A packet's `replay.py`, as a zip application."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.files import ROOT
from verify.evidence.packets.script import FIRST_LINE, script
from verify.resources import PACKAGE, own_source


@pytest.fixture
def sources(monkeypatch):
    """A copy of the replay's sources, which `script` then reads."""
    copy = shutil.copytree(PACKAGE / "replay", Path("copy/replay").absolute())
    monkeypatch.setattr("verify.evidence.packets.script.PACKAGE", copy.parent)
    return copy


def test_its_header_says_how_to_read_every_source():
    Path("replay.py").write_bytes(script())
    header = script().partition(b"PK\x03\x04")[0].decode("ascii")
    assert header.startswith(FIRST_LINE)
    command = header.partition("To read its sources: python ")[2].splitlines()[0]
    subprocess.run([sys.executable, *command.split()], check=True)
    for path in (PACKAGE / "replay").rglob("*.py"):
        assert Path("sources/verify", path.relative_to(PACKAGE)).read_bytes() == own_source(path)


def test_its_bytes_depend_only_on_the_sources(sources, monkeypatch):
    before = script()
    for path in sources.rglob("*.py"):
        path.write_bytes(own_source(path).replace(b"\n", b"\r\n"))
        path.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert script() == before
    members = zipfile.ZipFile(io.BytesIO(before)).infolist()
    assert {member.compress_type for member in members} == {zipfile.ZIP_STORED}
    assert [member.filename for member in members] == sorted(m.filename for m in members)


@pytest.mark.parametrize("flags", [["-I", "-S"], []], ids=["isolated", "beside-another-verify"])
def test_its_pool_of_processes_runs_its_own_code(verify, certify, case, sources, flags):
    with (sources / "processes.py").open("a") as file:
        file.write(
            "\nos.cpu_count, _logs_of = lambda: 2, logs_of\n"
            "def logs_of(recheck, parts, is_shared): return _logs_of(recheck, parts, True)\n"
            "open(f'imported-by-{os.getpid()}', 'w').close()\n"
        )
    certify(case(), "--kernel=fma", "--kernel=mixed")
    Path("verify").mkdir()
    Path("verify/__init__.py").write_text("raise SystemExit('the wrong verify')")
    ran = subprocess.run(
        [sys.executable, *flags, "packet/replay.py"],
        env=os.environ | {"PYTHONPATH": str(Path.cwd())},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr, ran.stdout) == (0, "", verify("replay", "packet").out)
    assert len(list(Path().glob("imported-by-*"))) > 1


def test_it_replaces_the_script_of_a_stored_packet(verify, certify, case):
    shutil.copytree(ROOT / "tests/stored/format-1/packet", "packet")
    certify(case())
    assert Path("packet/replay.py").read_bytes() == script()
    assert verify("replay", "packet").status == 0

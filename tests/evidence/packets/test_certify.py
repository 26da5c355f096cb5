"""What `verify certify` takes, records, keeps and refuses."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.packets import certificate_of, contents, manifest_of
from verify import resources
from verify.errors import CannotRunError
from verify.evidence.packets.folder import drafting
from verify.evidence.packets.selection import select
from verify.operations.scan.kernels import twin


def kept(ran):
    return [certificate["kept"] for certificate in ran.json["certificates"]]


def test_ids_globs_files_and_folders(case):
    text = Path(case()).read_text()
    for name in ("suite/a.toml", "suite/deep/b.toml", "suite/.venv/c.toml", "suite/pyproject.toml"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    given = ["ring-10k-q4", "ring-1m-*", str(Path("case.toml").resolve()), "suite", "*/a.toml"]
    ids = ["ring-10k-q4", "ring-1m-q4", "ring-1m-q4-d"]
    assert sorted(select(given)) == ["case.toml", *ids, "suite/a.toml", "suite/deep/b.toml"]
    assert len(select([])) >= 6


@pytest.mark.parametrize("pattern", ["rnig-*", "absent.toml", "empty", ""])
def test_a_pattern_that_finds_nothing_is_refused_before_any_work(certify, case, pattern):
    Path("empty").mkdir()
    certify(case(), pattern, status=2)
    assert not Path("packet").exists()


def test_the_certificate_is_that_of_the_case_command(verify, certify, dense):
    certify(dense(), "--kernel", "mixed")
    stored = certificate_of("packet")
    assert stored == verify("case", dense(), "--kernel=mixed", "--backend=cpu", "--json").json


def test_provenance(certify, case):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    name = case()
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Cases"]):
        subprocess.run([*git, *step], check=True)
    certify(name)
    manifest, head = manifest_of("packet"), subprocess.check_output([*git, "rev-parse", "HEAD"])
    made = manifest["provenance"]
    assert (made["commit"], made["modified"]) == (head.decode().strip(), False)
    assert manifest["entries"][0]["sources"] == {
        n: hashlib.sha256(Path(n).read_bytes()).hexdigest() for n in ("a.mtx", name, "x.npy")
    }
    certify(case(truncation=1))
    assert manifest_of("packet")["provenance"]["modified"] is True


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_line_ends_do_not_change_the_hashes_of_our_sources(verify, monkeypatch, line_end):
    names, digest = ["a.py", "b.json", "c.cu", "d.toml"], hashlib.sha256(b"1\n2\n").hexdigest()
    for name in names:
        Path(name).write_bytes(b"1" + line_end + b"2" + line_end)
    listing = "".join(f"{digest} {name}\n" for name in [*names, "a.py"])  # Also as a fixture.
    with monkeypatch.context() as patch:
        patch.setattr(resources, "PACKAGE", Path())
        patch.setattr(resources, "data_folder", lambda _: Path())
        assert resources.code_hash.__wrapped__() == hashlib.sha256(listing.encode()).hexdigest()

    monkeypatch.setattr(twin, "__file__", "a.py")
    certificate = verify("case", "scan-3x2048-f16", "--backend=cpu", "--json").json
    assert certificate["provenance"]["kernel_sha256"] == digest


def test_only_what_has_changed_is_made_again(certify, dense):
    cases = dense("one.toml"), dense("two.toml")
    assert kept(certify(*cases, "--json")) == [False, False]
    before = contents("packet")
    assert kept(certify(*cases, "--json")) == [True, True] and contents("packet") == before
    dense("two.toml", truncation='"1e-16"')
    assert kept(certify(*cases, "--json")) == [True, False]
    next(Path("packet/witnesses").glob("one.*")).write_bytes(b"damaged")
    assert kept(certify(*cases, "--json")) == [False, True]
    np.save("x.npy", np.ones((24, 2)))
    assert kept(certify(*cases, "--json")) == [False, False]
    assert kept(certify(*cases, "--json", "--budget=3")) == [False, False]
    assert len(contents("packet")) == len(before)


def test_a_resumed_run_keeps_our_kernels_and_runs_a_function_again(
    certify, dense, mine, monkeypatch
):
    kernel = mine("Y *= float(__import__('os').environ['FACTOR'])")
    cases = [dense("one.toml", kernel=f'"{kernel}"'), dense("two.toml")]
    cases.append(dense("three.toml", operator='"late.npy"'))
    monkeypatch.setenv("FACTOR", "1")
    assert "unfinished, with 2 of 3" in certify(*cases, "--no-probes", status=2).err
    os.link("a.npy", "late.npy")
    monkeypatch.setenv("FACTOR", "2")
    assert kept(certify(*cases, "--no-probes", "--json", status=1)) == [False, True, False]
    monkeypatch.setenv("FACTOR", "1")
    assert kept(certify(*cases, "--no-probes", "--json")) == [False, True, True]


@pytest.mark.workers
def test_the_sources_of_a_function_are_its_own_modules(certify, dense, mine):
    Path("helper.py").write_text("import colorsys")
    certify(dense(), "--kernel", mine("import helper"), "--no-probes")
    (entry,) = manifest_of("packet")["entries"]
    assert list(entry["sources"]) == ["a.npy", "case.toml", "helper.py", "mine.py", "x.npy"]


def test_the_commands_own_process_needs_no_numerical_library():
    code = "import sys, verify.evidence.packets.certify; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "verify.evidence.packets.dispatch" in imported
    assert not {"numpy", "numba"} & set(imported)


@pytest.mark.workers
def test_a_module_beside_the_kernel_comes_before_the_path(certify, dense, mine, monkeypatch):
    mine("Y *= __import__('helper').FACTOR")
    for folder, factor in (("new", 2), ("old", 1)):
        Path(folder).mkdir()
        Path(folder, "helper.py").write_text(f"FACTOR = {factor}")
        monkeypatch.syspath_prepend(Path(folder).resolve())
    Path("mine.py").rename("new/mine.py")
    certify(dense(), "--kernel=new/mine.py:run", "--no-probes", status=1)


def cached(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.val")}


def test_references_are_cached_and_a_damaged_one_is_recomputed(certify, dense, cache, monkeypatch):
    certify(dense())
    packet, entries = contents("packet"), cached(cache)
    assert len(entries) == 4
    with monkeypatch.context() as patch:
        for name in ("allowance", "prepare_enclosure", "audit", "baseline"):
            patch.setattr(f"verify.operations.filter.truth.references.{name}", None)
        certify("case.toml", out="cached")
    assert contents("cached") == packet

    first, *_ = intact = sorted(entries.values())
    harms = [lambda c: c[:-9] + b"\x40" + c[-8:], lambda c: c[:-8], lambda c: b"", lambda c: first]
    for number, harm in enumerate(harms):
        for path, content in cached(cache).items():
            path.write_bytes(harm(content))
        certify("case.toml", out=f"again{number}")
        assert contents(f"again{number}") == packet and sorted(cached(cache).values()) == intact


def test_the_cache_tells_cases_apart(certify, dense, cache):
    changes = [{}, {"truncation": '"1e-8"'}, {"storage": '"float32"'}]
    changes += [{"arithmetic": '{order = "horner"}'}, {"arithmetic": "{flush = true}"}]
    certify(*(dense(f"{number}.toml", **change) for number, change in enumerate(changes)))
    assert len(cached(cache)) == 4 * len(changes)


def test_no_name_leads_outside_the_packet(verify, certify, dense, monkeypatch):
    names = ["..\\.. \x1b[31m.toml", "é" * 120 + ".toml", "-.toml", "a b.toml", "a-b.toml"]
    paths = [f"../{dense(name)}" for name in names]
    Path("inner").mkdir()
    before = contents(".")
    monkeypatch.chdir("inner")
    assert "\x1b" not in certify(*paths).out
    assert {name.rpartition("/")[0] for name in contents("..").keys() - before} == {
        "inner/packet",
        "inner/packet/certificates",
        "inner/packet/witnesses",
    }
    assert len(verify("replay", "packet", "--json").json["certificates"]) == len(names)


def test_a_folder_of_other_things_is_left_alone(certify, case):
    name, before = case(), contents(".")
    assert "other files than a packet" in certify(name, out=".", status=2).err
    assert "not a folder" in certify(name, out="x.npy", status=2).err
    assert contents(".") == before


def test_a_users_files_in_a_packet_are_never_lost(certify, case):
    certify(case(operator='"absent.mtx"'), status=2)
    Path("packet/replay.py").write_text("mine")
    certify(case(), status=2)
    Path("packet/replay.py").rename("packet/notes.py")
    certify(case())
    Path("packet/certificates/mine.json").write_text("mine")
    Path("packet/manifest.json").write_text("<<<<<<< a merge")
    certify(case(truncation=1))
    assert list(contents("packet").values()).count(b"mine") == 2


def test_a_number_too_long_to_record_is_refused(certify, case):
    assert "digits" in certify(case(truncation=f'"1.{"7" * 3000}e-3000"'), status=2).err


def test_two_runs_cannot_share_a_folder(certify, case):
    with drafting(Path("packet"), lambda _: None):
        assert "another run is writing" in certify(case(), status=2).err


def test_a_probe_that_fails_on_a_full_disk_still_fails(certify, case, mine, monkeypatch):
    def full(*_):
        raise CannotRunError("verify-probes: No space left on device")

    monkeypatch.setattr("verify.checking.functions.export.write", full)
    assert "the probe" in certify(case(), "--kernel", mine("Y += len(X) != 2"), status=1).out


def test_a_saved_output_is_certified(verify, certify, dense):
    assert verify("case", dense(), "--save", "y.npy", "--backend", "cpu").status == 0
    assert "saved output" in certify(dense(output='"y.npy"')).out
    assert "with the same bits" in verify("replay", "packet", "--full").out


@pytest.mark.workers
@pytest.mark.long
def test_a_kernel_that_dies_leaves_the_earlier_packet_and_the_other_cases(
    verify, certify, dense, mine
):
    cases = dense("one.toml", kernel=f'"{mine()}"'), dense("two.toml")
    certify(cases[0], "--no-probes")
    before = manifest_of("packet")
    mine("import os; os._exit(9)")
    assert "exit status 9" in certify(*cases, "--no-probes", status=4).err
    assert manifest_of("packet") == before and verify("replay", "packet").status == 0
    mine()
    assert kept(certify(*cases, "--no-probes", "--json")) == [False, True]

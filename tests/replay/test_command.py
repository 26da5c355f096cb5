"""`verify replay`, and a packet's own script."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.packets import contents, forge, manifest_of, reseal
from verify.evidence.packets.witness import reference_table
from verify.replay.log import Unreadable
from verify.replay.processes import logs_of


@pytest.fixture
def packet(certify, case):
    certify(case())
    return Path("packet")


def run_script(*arguments):
    command = [sys.executable, "-I", "-S", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_script_needs_only_the_standard_library(verify, packet):
    ran = run_script(packet / "replay.py")
    assert (ran.returncode, ran.stdout) == (0, verify("replay", packet).out)
    assert "Not rechecked" in ran.stdout
    forge(packet, "certificate", lambda c: c["plan"].update(degree=0))
    assert run_script(packet / "replay.py", packet).returncode == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "scan-17x4096-bf16 scan-width-1-f16 scan-strided-f16 ring-10k-q4 --model=h100",
        "softmax-faults rms-softmax-2x8193",
    ],
    ids=["scans", "softmaxes"],
)
def test_a_packet_replays_alone_and_fully_and_gates(verify, certify, arguments):
    certify(*arguments.split())
    assert run_script("packet/replay.py").returncode == 0
    for command in (["replay", "packet", "--full"], ["gate", "packet", "--fail-on=bits"]):
        assert (ran := verify(*command)).status == 0, ran


def test_a_large_packet_is_shared_among_processes(verify, certify, case, monkeypatch):
    certify(case(), "--kernel=fma", "--kernel=mixed", "--kernel=compensated")
    forge("packet", "certificate", lambda c: c["plan"].update(degree=0))
    alone = verify("replay", "packet")
    monkeypatch.setattr("verify.replay.command._SHARED_BYTES", 0)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    shared = verify("replay", "packet")
    assert (shared.status, shared.out) == (1, alone.out) and alone.out.count("DIFFERS") == 1


def test_a_killed_process_is_no_verdict(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    with pytest.raises(Unreadable, match="was killed"):
        list(logs_of(os._exit, [1, 1], True))


def test_any_changed_byte_fails(verify, packet):
    draw = random.Random(0)
    for name, content in contents(packet).items():
        places = draw.sample(range(len(content)), 150 if name == "manifest.json" else 3)
        for place in (0, len(content) - 1, *places):
            damaged = bytearray(content)
            damaged[place] ^= 1 << draw.randrange(8)
            (packet / name).write_bytes(damaged)
            assert verify("replay", packet).status == 1, (name, place)
        (packet / name).unlink()
        assert f"{name} is missing" in verify("replay", packet).out
        (packet / name).write_bytes(content)
    assert verify("replay", packet).status == 0


def test_a_changed_number_fails_under_a_rewritten_manifest(verify, packet):
    forge(packet, "certificate", lambda c: None)
    assert verify("replay", packet).status == 0
    forge(packet, "witness", lambda w: w["outputs"][0]["values"][0].__setitem__(0, 3.25))
    ran = verify("replay", packet, "--json")
    assert (ran.status, ran.json["damaged"], ran.json["faults"]) == (1, True, [])
    assert ran.json["certificates"][0]["faults"]


@pytest.mark.parametrize("value", [None, [], "x", -1, {}, 1e308])
def test_a_field_of_the_wrong_shape_is_damage_and_no_crash(verify, packet, value):
    before = contents(packet)
    for kind, keys in {
        "certificate": ["plan", "outputs"],
        "witness": ["evidence", "input"],
    }.items():
        for key in keys:
            forge(packet, kind, lambda table, key=key: table.update({key: value}))
            assert verify("replay", packet).status == 1, key
            for name, content in before.items():
                (packet / name).write_bytes(content)


def test_converted_line_ends_are_named(verify, packet):
    for path in packet.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    ran = verify("replay", packet)
    assert ran.status == 1 and "line ends converted" in ran.out


def test_a_dropped_entry_or_a_file_outside_fails(verify, certify, case):
    certify(case(), "--kernel", "fma", "--kernel", "mixed")
    reseal("packet", lambda m: m["entries"].pop())
    assert verify("replay", "packet").status == 1
    reseal("packet", lambda m: m["files"].update({"../case.toml": "0"}))
    assert "no name for a file" in verify("replay", "packet").out


def test_no_code_of_the_packet_or_the_user_runs(verify, certify, dense, mine):
    certify(dense(), "--kernel", mine(), "--no-probes")
    for name in ("packet/replay.py", "mine.py"):
        Path(name).write_text("open('ran', 'w')")
    reseal("packet")
    ran = verify("replay", "packet", "--full")
    assert ran.status == 0 and "repeated: the plan and the truth" in ran.out
    assert not Path("ran").exists() and "a function's probes" in ran.out


def test_a_full_replay_reads_saved_outputs_whatever_the_certificate_says(verify, certify, dense):
    certify(dense())
    np.save("y.npy", np.ones((24, 2)))
    dense(output='"y.npy"')
    assert "saved outputs is True" in verify("replay", "packet", "--full").out


def test_a_full_replay_holds_narrowed_rows_to_the_truth(verify, certify, dense, mine, monkeypatch):
    certify(dense(), "--kernel", mine(), "--no-probes")
    forge("packet", "certificate", lambda c: c["outputs"][0].update(refined_rows=1))
    assert verify("replay", "packet", "--full").status == 0

    def elsewhere(*arguments):
        table = reference_table(*arguments)
        table["low"][3][0] *= 1.001
        return table

    monkeypatch.setattr("verify.evidence.packets.full.reference_table", elsewhere)
    assert "differs in the enclosure" in verify("replay", "packet", "--full").out


def test_a_stored_failure_replays_as_one(verify, certify, dense, mine):
    certify(dense(), "--kernel", mine("Y[3] += 1e-9"), status=1)
    ran = verify("replay", "packet", "--json")
    assert (ran.status, ran.json["damaged"]) == (1, False)


@pytest.mark.parametrize("command", ["replay", "gate"])
def test_what_is_no_packet_is_bad_input(verify, command):
    Path("empty").mkdir()
    assert [verify(command, name).status for name in ("empty", "absent")] == [2, 2]


def test_a_full_replay_matches_the_twins_bits(verify, dense, backend):
    options = ("--kernel", "all", "--backend", backend.name)
    assert verify("certify", dense(), *options, "--out", "packet").status == 0
    ran = verify("replay", "packet", "--full", "--json")
    assert ran.status == 0, ran
    repeated = [entry["repeated"] for entry in ran.json["certificates"]]
    assert repeated[:3] == ["the whole proof, with the same bits"] * 3 and repeated[3]


def test_a_full_replay_catches_what_the_witness_cannot(verify, certify):
    certify("ring-10k-q4", "--budget=1")
    forge("packet", "certificate", lambda c: c["outputs"][0].update(sha256="0" * 64))
    assert verify("replay", "packet").status == 0
    ran = verify("replay", "packet", "--full")
    assert ran.status == 1 and "the outputs' sha256" in ran.out

    reseal("packet", lambda m: m["provenance"].update(verify_sha256="other sources"))
    assert verify("replay", "packet", "--full").status == 3


def test_a_full_replay_needs_the_certified_inputs(verify, packet):
    np.save("x.npy", np.ones((2, 2)))
    ran = verify("replay", packet, "--full")
    assert ran.status == 1 and "not the certified one: input is" in ran.out
    Path(manifest_of(packet)["entries"][0]["case"]).unlink()
    assert verify("replay", packet, "--full").status == 2

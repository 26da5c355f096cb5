"""Wherever `verify certify` stops, its folder holds the earlier packet, the new one, or none."""

import errno
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.packets import contents
from verify.evidence.packets.script import script

STEPS = ("fsync", "replace", "unlink", "mkdir", "rmdir")


class Scene:
    """Two cases are certified into `packet`, which may hold a packet of one other."""

    def __init__(self, verify, certify, case, monkeypatch, has_earlier):
        self.verify, self.certify = verify, certify
        self.cases = [shutil.copy(case(), name) for name in ("one.toml", "two.toml")]
        certify(*self.cases, out="new")
        with monkeypatch.context() as patch:  # As another version would have made it.
            earlier = script().replace(b"Python 3.11", b"Python 3.10", 1)
            patch.setattr("verify.evidence.packets.folder.script", lambda: earlier)
            certify("case.toml", out="earlier")
        self.has_earlier = has_earlier

    def reset(self):
        shutil.rmtree("packet", ignore_errors=True)
        if self.has_earlier:
            shutil.copytree("earlier", "packet")

    def state(self, folder):
        """What the folder replays as. Then it is finished, and must be the new packet."""
        ran, found = self.verify("replay", folder, "--json"), contents(folder)
        if ran.status:
            assert not self.has_earlier and ran.status in (1, 2), ran
            state = "none"
        else:
            state = {1: "earlier", 2: "new"}[len(ran.json["certificates"])]
            due = contents(state)
            assert all(found[name] == due[name] for name in due if "/" in name or state != "new")
        ready = len(list(Path(folder).glob(".verify-unfinished/*.entry")))
        again = self.certify(*self.cases, "--json", out=folder).json["certificates"]
        assert sum(c["kept"] for c in again) == (2 if state == "new" else ready)
        assert contents(folder) == contents("new")
        return state


@pytest.fixture(params=[False, True], ids=["first", "over-an-earlier"])
def scene(request, verify, certify, case, monkeypatch):
    return Scene(verify, certify, case, monkeypatch, request.param)


def before_each_step(patch, action, steps=STEPS):
    def spy(real):
        def step(*arguments, **options):
            action()
            return real(*arguments, **options)

        return step

    for name in steps:
        patch.setattr(os, name, spy(getattr(os, name)))


def test_a_stop_before_every_change_to_the_disk(scene, monkeypatch):
    seen = []
    scene.reset()
    with monkeypatch.context() as patch:
        before_each_step(patch, lambda: seen.append(contents("packet")))
        scene.certify(*scene.cases)
    states = []
    for number, (files, _) in enumerate(itertools.groupby(filter(None, seen))):
        for name, content in files.items():
            (path := Path(f"stop{number}", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        states.append(scene.state(f"stop{number}"))
    order = [state for state, _ in itertools.groupby(states)]
    assert len(states) > 20 and order == ["earlier" if scene.has_earlier else "none", "new"]


def test_a_disk_that_fills_at_every_write(scene, monkeypatch):
    for room in itertools.count():
        scene.reset()
        writes = itertools.count()

        def write(room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            before_each_step(patch, write, ["fsync"])
            ran = scene.verify("certify", *scene.cases, "--backend=cpu", "--out=packet")
        if not ran.status:
            break
        assert ran.status == 4 and "No space left" in ran.err
        scene.state("packet")
    assert room > 8


@pytest.mark.long
def test_twenty_kills_at_random_moments(verify, certify, case, monkeypatch):
    scene, draw = Scene(verify, certify, case, monkeypatch, True), random.Random(0)
    command = [sys.executable, "-m", "verify", "certify", *scene.cases, "--backend=cpu"]

    def run(sign, seconds):
        """Killed so long after the sign appears. Returns how long it lived after that."""
        scene.reset()
        with subprocess.Popen([*command, "--out=packet"], stdout=subprocess.DEVNULL) as child:
            while child.poll() is None and not any(Path("packet").glob(sign)):
                time.sleep(0.001)
            start = time.monotonic()
            while child.poll() is None and time.monotonic() < start + seconds:
                time.sleep(0.001)
            child.kill()
        return time.monotonic() - start

    # Nearly all of the time goes to starting, so half of the kills wait for the first write.
    states = []
    for sign in (".verify-unfinished", ".verify-unfinished/*.entry"):
        whole = run(sign, 600)
        for _ in range(10):
            run(sign, whole * draw.random() ** 2)
            states.append(scene.state("packet"))
    assert "earlier" in states

"""The local executor."""

import functools
import os
import time

import pytest

from tests.support.packets import contents
from verify.errors import VerifyError
from verify.runtime.local import Local
from verify.runtime.process import Worker

pytestmark = pytest.mark.workers


def test_each_gpu_has_one_process(monkeypatch):
    monkeypatch.setattr(Worker, "call", lambda *_: ["3", "GPU-b"])
    where = functools.partial(eval, "(os := __import__('os')).getpid(), os.environ[name]")
    task = functools.partial(where, {"name": "CUDA_VISIBLE_DEVICES"})
    found = dict(Local(True, 60).run([task] * 5))
    assert sorted(found) == [0, 1, 2, 3, 4]
    assert sorted(gpu for _, gpu in set(found.values())) == ["3", "GPU-b"]


def test_a_process_that_dies_costs_one_task():
    tasks = [os.getpid, functools.partial(os._exit, 7), functools.partial(time.sleep, 0), os.getpid]
    found = dict(Local(False, 60).run(tasks))
    assert isinstance(found[1], VerifyError) and "exit status 7" in str(found[1])
    assert found[2] is None and len({found[0], found[3], os.getpid()}) == 3


@pytest.mark.long
def test_jobs_run_side_by_side_and_change_no_proof(certify, verify, dense):
    assert len(set(dict(Local(False, 60, 3).run([os.getpid] * 4)).values())) == 3
    cases = [dense(), "scan-3x2048-f16"]
    certify(*cases, out="alone")
    certify(*cases, "--jobs=2")
    assert contents("packet") == contents("alone")
    assert verify("gate", "alone", "--jobs=2", "--fail-on=bits").status == 0
    assert "disturb the timings" in certify(*cases, "--jobs=2", "--timing", status=2).err

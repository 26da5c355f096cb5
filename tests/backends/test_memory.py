import numpy as np
import pytest

from tests.support.problems import certify, simple
from verify.backends.memory import GuardedMemory
from verify.numerics.arrays import host
from verify.operations.filter import operation
from verify.operations.filter.kernels.profiles import Profile


def test_outputs_start_poisoned_and_inputs_are_private_copies(backend):
    memory, given = GuardedMemory(backend), np.arange(4.0)
    held, out = memory.input("X", given), memory.output("Y", (3, 2))
    assert np.isnan(host(out)).all()
    out[:] = 1
    assert memory.breaches() == []
    held[:1] = backend.upload(np.array([-0.0]))
    assert memory.breaches() == ["changed its input X"]
    assert not np.signbit(given[0])


@pytest.mark.parametrize(("index", "side"), [(-1, "before"), (6, "past")])
def test_a_write_beside_an_array_is_found(backend, index, side):
    memory = GuardedMemory(backend)
    out = memory.output("Y", (6,))
    backend.xp.lib.stride_tricks.as_strided(out, (2,), (8 * index,))[1] = 1.0
    assert memory.breaches() == [f"wrote {side} Y"]


def test_a_kernel_that_changes_its_input_fails_whatever_its_output(backend, monkeypatch):
    class Careless(Profile):
        def prepare(self, job, memory):
            memory.input("X", job.problem.input)[0] = 7
            return super().prepare(job, memory)

    monkeypatch.setitem(operation.OURS, "fma", Careless(False, False))
    certificate = certify(simple([[2]], [1], 1, 1), backend)
    assert certificate.outputs[0].verdict == "pass"
    assert (certificate.verdict, certificate.reason) == ("fail", "the kernel changed its input X")

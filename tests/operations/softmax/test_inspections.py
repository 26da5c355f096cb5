import numpy as np
import pytest

from tests.support.softmaxes import drawn, softmax_case
from verify.operations import cases
from verify.operations.softmax.inspections import intermediates, trace
from verify.operations.softmax.kernels.launches import NOTES, PHASES
from verify.operations.softmax.plan.variants import VARIANTS
from verify.operations.softmax.truth import SoftmaxTruth


def in_order(listed, rows=2, tiles=3):
    stamps, clock = np.zeros((PHASES, rows, tiles, 3), np.uint64), 1
    for row in range(rows):
        for phase in listed:
            for tile in range(1 if phase.is_of_rows else tiles):
                stamps[phase.number, row, tile], clock = (1, clock, clock + 1), clock + 2
    return stamps


@pytest.mark.parametrize("name", ["unfused", "recompute", "one-kernel"])
def test_a_trace_in_order_passes(name):
    listed = trace.phases(VARIANTS[name], False)
    assert trace.checked(in_order(listed), listed)[0] == "pass"


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        ((1, 1, 2, 0), 2, "B of row 1, tile 2 ran 2 times"),
        ((2, 0, 1, 0), 0, "C of row 0, tile 1 ran 0 times"),
        ((2, 0, 1, 2), 0, "did not end"),
        ((1, 0, 0, 1), 5, "B of row 0, tile 0 began before A ended"),
    ],
)
def test_a_broken_trace_fails(place, value, words):
    listed = trace.phases(VARIANTS["mega-row"], True)
    stamps = in_order(listed)
    stamps[place] = value
    verdict, reason, _ = trace.checked(stamps, listed)
    assert verdict == "fail" and words in reason


def test_a_tile_that_redoes_its_row_waits_for_no_other():
    stamps = in_order(trace.phases(VARIANTS["recompute"], True))
    stamps[2, 0, 0, 1] = 9
    names = ("recompute", "two-kernel")
    assert [trace.checked(stamps, trace.phases(VARIANTS[n], True))[0] for n in names] == [
        "fail",
        "pass",
    ]


@pytest.mark.parametrize("spoiled", [None, *NOTES])
def test_each_intermediate_result_is_checked(cpu, spoiled):
    x = drawn("uniform", (2, 1024))
    tiles, notes = x.reshape(2, 4, 256), np.zeros((6, 2, 4), "f4")
    notes[0], notes[1] = tiles.max(2), np.square(tiles).sum(2)
    notes[3, :, 0], notes[4, :, 0] = x.max(1), 1 / np.sqrt(notes[1].sum(1) / 1024 + 1e-5)
    notes[2] = np.exp((tiles - notes[3, :, :1, None]) * notes[4, :, :1, None]).sum(2)
    notes[5, :, 0] = notes[2].sum(1)
    if spoiled:
        notes[NOTES.index(spoiled), 1, 0] *= 1.0001
    problem = softmax_case(x, "1e-5").problem
    verdict, reason, _ = intermediates.checked(problem, SoftmaxTruth(problem, cpu), notes, 256, 0)
    assert verdict == ("fail" if spoiled else "pass") and (spoiled or "scales") in reason


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "races"), [("rms-softmax-16x131072", True), ("softmax-masked", False)]
)
def test_every_variant_passes_and_each_flaw_is_caught(gpu, name, races):
    """In a few blocks, a race may never change a result. The trace finds it all the same."""
    found = list(cases.load(name).plan().inspections(gpu, VARIANTS))
    assert len(found) == 3 * len(VARIANTS) + 4
    due = [i for i in found if races or (i.name, i.is_control) != ("stress", True)]
    wrong = [i for i in due if i.verdict != ("fail" if i.is_control else "pass")]
    assert [(i.name, i.kernel, i.reason) for i in wrong] == []

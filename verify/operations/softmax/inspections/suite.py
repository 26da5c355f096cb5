"""Runs every inspection on some kernels, and on two planted flaws that should be caught."""

from collections.abc import Collection, Iterator

from verify.backends.base import Gpu
from verify.backends.memory import Memory
from verify.checking.certificate import Inspection
from verify.errors import CannotRunError
from verify.numerics.arrays import host
from verify.operations.rowwise.routing import resident_input
from verify.operations.softmax.inspections import intermediates, trace
from verify.operations.softmax.inspections.stress import Stress
from verify.operations.softmax.kernels.dispatch import Dispatcher
from verify.operations.softmax.kernels.launches import PHASES
from verify.operations.softmax.problem import Softmax
from verify.operations.softmax.truth import SoftmaxTruth
from verify.progress import track

# By the FLAW of kernels/softmax/mega.cu.
FLAWS = {"a missing barrier": 1, "a barrier's stale count": 2}
_FLAWED = "mega-row"


def inspect(problem: Softmax, gpu: Gpu, kernels: Collection[str]) -> Iterator[Inspection]:
    if not kernels:
        return
    truth, stress = SoftmaxTruth(problem, gpu), Stress(problem, gpu)
    for kernel in track(list(kernels), "Inspecting"):
        yield from _traced(problem, truth, Memory(gpu), kernel, 0)
        yield Inspection("stress", kernel, *stress.run(Dispatcher(problem, kernel, Memory(gpu))))
    for flaw, number in FLAWS.items():
        name = f"{_FLAWED} with {flaw}"
        apply = Dispatcher(problem, _FLAWED, Memory(gpu), build={"flaw": number})
        try:
            launches = apply.route(resident_input(problem, Memory(gpu)), None).launches
        except CannotRunError:  # No megakernel takes so wide a row.
            return
        if launches and launches.tiles > 1:  # One tile waits for no other.
            found = next(_traced(problem, truth, Memory(gpu), _FLAWED, number))
            yield Inspection("trace", name, found.verdict, found.reason, found.figures, True)
            yield Inspection("stress", name, *stress.run(apply), is_control=True)


def _traced(
    problem: Softmax, truth: SoftmaxTruth, memory: Memory, kernel: str, flaw: int
) -> Iterator[Inspection]:
    """Trace the second call, so that state left over from the first can show."""
    x = resident_input(problem, memory)
    apply = Dispatcher(problem, kernel, memory, build={"traced": 1, "flaw": flaw})
    launches = apply.route(x, None).launches
    assert launches
    apply(x, None)
    scratch = launches.scratch()
    scratch.trace.fill(0)
    scratch.notes.fill(float("nan"))
    apply(x, None)
    stamps = host(scratch.trace)[1:].reshape(PHASES, problem.rows, launches.tiles, 3)
    listed = trace.phases(launches.variant, bool(problem.epsilon))
    yield Inspection("trace", kernel, *trace.checked(stamps, listed))
    if not problem.arithmetic.is_wide:
        notes = host(scratch.notes), launches.tile.size, launches.variant.redoes
        yield Inspection("intermediates", kernel, *intermediates.checked(problem, truth, *notes))

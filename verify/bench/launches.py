"""The ways in which one call is launched on a GPU: directly or as a graph, alone or in batches."""

from collections.abc import Callable, Sequence
from typing import Any

from verify.checking.protocol.kernels import Batch, Candidate

Call = Callable[[], list[Any]]


def on_gpu(
    call: Call, candidate: Candidate, launch: str, batches: Sequence[Batch]
) -> tuple[Call, dict[str, tuple[Call, int]]]:
    """Return one call that owns its results, and each batch by name with its number of calls."""
    from verify.backends.graphs import captured, replayed

    single = owning = call
    if launch == "graph":
        owning = captured(call, candidate.library)
        if not all(batch.in_one_graph for batch in batches):
            single = replayed(call, candidate.library)
    found = {}
    for batch in batches:
        if not batch.in_one_graph:
            found[str(batch)] = repeated(single, batch.calls), batch.calls
        elif launch == "direct" and not candidate.uncapturable:
            graph = replayed(repeated(call, batch.calls), candidate.library)
            found[str(batch)] = graph, batch.calls
    return owning, found


def repeated(call: Call, count: int) -> Call:
    """Call `count` times. Each result is freed before the next call, so all reuse its memory."""

    def run() -> list[Any]:
        for _ in range(count - 1):
            call()
        return call()

    return run

"""The whole of `assert_accurate(Problem(...), y)` over the usual test, on new data each time.

    python -m benchmarks.price [--device cuda] [--only PATTERN] [--sizes N ...] [--memory]

The usual test runs the reference in float64, and compares by `torch.testing.assert_close`. Neither
side counts the kernel's own run. Each time is a median, and the two sides take turns.
"""

import argparse
import ctypes
import functools
import importlib
import math
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn import functional as F

import verify
from benchmarks.scoreboard.family import wide
from verify.text import columns

SIZES = (1 << 9, 1 << 18, 1 << 24)  # Elements of the largest input.
_SECONDS, _TURNS = 1.0, (3, 50)
_COEFFICIENTS = [0.1 * 0.9**k for k in range(10)] + [0.9**10]

Draw = Callable[..., Tensor]


class Priced(NamedTuple):
    reference: Callable[..., Tensor]
    kernel: Callable[..., Tensor]
    arguments: Callable[[Draw, int], tuple[Tensor, ...]]
    problem: Callable[..., verify.Problem] | None = None  # If it is built in, and has no gradient.
    dtype: torch.dtype = torch.bfloat16


def _rows(size: int) -> tuple[int, int]:
    width = min(size // 4, 4096)
    return size // width, width


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    h = wide(x)
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * w


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = wide(q) @ wide(k).mT / math.sqrt(q.shape[-1])
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
    return (scores.masked_fill(is_later, -math.inf).softmax(-1) @ wide(v)).to(q.dtype)


def appnp(a: Tensor, x: Tensor) -> Tensor:
    y = x
    for _ in _COEFFICIENTS[1:]:
        y = torch.addmm(x, a, y, beta=0.1, alpha=0.9)
    return y


@functools.cache
def _graph(rows: int, device: torch.device) -> Tensor:
    """Each row is the mean of eight others."""
    ends = np.random.default_rng(0).integers(rows, size=8 * rows)
    entries = np.full(8 * rows, 1 / 8, "f4"), (np.arange(8 * rows) // 8, ends)
    a = scipy.sparse.csr_array(entries, shape=(rows, rows))
    starts, columns, values = map(torch.from_numpy, (a.indptr, a.indices, a.data))
    found = torch.sparse_csr_tensor(starts, columns, values, a.shape, check_invariants=False)
    return found.to(device)


def _of_a_filter(draw: Draw, size: int) -> tuple[Tensor, ...]:
    x = draw(size // 16, 16)
    return _graph(len(x), x.device), x


def _of_a_loss(draw: Draw, size: int) -> tuple[Tensor, ...]:
    logits = draw(*_rows(size))
    return logits, torch.randint(logits.shape[1], logits.shape[:1], device=logits.device)


def _of_a_product(draw: Draw, size: int) -> tuple[Tensor, ...]:
    return draw(n := math.isqrt(size), n), draw(n, n)


def _of_a_convolution(draw: Draw, size: int) -> tuple[Tensor, ...]:
    channels, side = (8, 8) if size < 1 << 16 else (64, 32)
    return draw(size // channels // side**2, channels, side, side), draw(channels, channels, 3, 3)


def _of_attention(draw: Draw, size: int) -> tuple[Tensor, ...]:
    """The size is that of the scores."""
    length = min(math.isqrt(size), 1024)
    return tuple(draw(1, size // length**2, length, 64) for _ in "qkv")


def _one(draw: Draw, size: int) -> tuple[Tensor, ...]:
    return (draw(*_rows(size)),)


def _softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def _scan(x: Tensor) -> Tensor:
    return x.cumsum(-1)


def _convolution(x: Tensor, w: Tensor) -> Tensor:
    return F.conv2d(x, w, padding=1)


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(wide(logits), labels)


CASES = {
    "softmax": Priced(_softmax, _softmax, _one, verify.Softmax, torch.float32),
    "scan": Priced(_scan, _scan, _one, verify.Scan, torch.float32),
    "filter": Priced(
        appnp, appnp, _of_a_filter, lambda a, x: verify.Filter(a, x, _COEFFICIENTS), torch.float32
    ),
    "RMS norm": Priced(
        rms_norm,
        lambda x, w: F.rms_norm(x.float(), w.shape, w.float(), 1e-6).to(x.dtype),
        lambda draw, size: (draw(*_rows(size)), draw(_rows(size)[1])),
    ),
    "SwiGLU": Priced(
        lambda a, b: F.silu(a) * b,
        lambda a, b: (F.silu(a.float()) * b.float()).to(a.dtype),
        lambda draw, size: (draw(*_rows(size)), draw(*_rows(size))),
    ),
    "cross-entropy": Priced(_loss, _loss, _of_a_loss),
    "product": Priced(torch.mm, torch.mm, _of_a_product),
    "convolution": Priced(_convolution, _convolution, _of_a_convolution),
    "attention": Priced(
        attention, functools.partial(F.scaled_dot_product_attention, is_causal=True), _of_attention
    ),
}


def results(
    function: Callable[..., Tensor], args: Sequence[Tensor], cotangent: Tensor | None
) -> list[Tensor]:
    if cotangent is None:
        return [function(*args)]
    args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
    y, leaves = function(*args), [x for x in args if x.requires_grad]
    return [y.detach(), *torch.autograd.grad(y, leaves, cotangent.to(y.dtype))]


def sides(case: Priced, size: int, backward: bool, device: str) -> tuple[Callable[[], Any], ...]:
    """On new data: our check, and the usual test."""
    args = case.arguments(lambda *shape: torch.randn(shape, device=device).to(case.dtype), size)
    cotangent = torch.randn_like(case.kernel(*args)) if backward else None
    found = results(case.kernel, args, cotangent)

    def ours() -> None:
        if case.problem:
            verify.assert_accurate(case.problem(*args), found[0])
        else:
            seed = False if cotangent is None else cotangent
            verify.assert_accurate(verify.Reference(case.reference, args, backward=seed), found)

    def usual() -> None:
        doubles = [x.double() if x.is_floating_point() else x for x in args]
        for y, truth in zip(found, results(case.reference, doubles, cotangent), strict=True):
            torch.testing.assert_close(y, truth.to(y.dtype), rtol=0.1, atol=1e3)

    return ours, usual


def seconds(work: Callable[[], Any], device: str) -> float:
    wait: Callable[[], None] = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def times(case: Priced, size: int, backward: bool, device: str) -> list[float]:
    """The first turn is not counted."""
    turns = list[list[float]]()
    while len(turns) < _TURNS[0] or (len(turns) < _TURNS[1] and np.sum(turns[1:]) < _SECONDS):
        turns.append([seconds(side, device) for side in sides(case, size, backward, device)])
    return [statistics.median(each) for each in zip(*turns[1:], strict=True)]


def _peak_on_the_host(work: Callable[[], Any]) -> int:
    """On Linux, with glibc."""

    def status(name: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work()
    return status("VmHWM") - before


def _peak_on_the_gpu(work: Callable[[], Any]) -> int:
    """PyTorch's and CuPy's peaks are added, though they need not come together."""
    (pool := importlib.import_module("cupy").get_default_memory_pool()).free_all_blocks()
    torch.cuda.reset_peak_memory_stats()
    before = pool.total_bytes() + torch.cuda.memory_allocated()
    work()
    return int(pool.total_bytes() + torch.cuda.max_memory_allocated() - before)


def peaks(case: Priced, size: int, backward: bool, device: str) -> list[float]:
    """In bytes, beyond what was held before. The first check is not counted."""
    sides(case, size, backward, device)[0]()
    measure = _peak_on_the_gpu if device == "cuda" else _peak_on_the_host
    return list(map(measure, sides(case, size, backward, device)))


def chosen(pattern: str, sizes: Sequence[int]) -> Iterator[tuple[str, Priced, int, bool]]:
    for name, case in CASES.items():
        for backward in (False,) if case.problem else (False, True):
            for size in sizes:
                label = f"{name}{', with gradients' if backward else ''}"
                if re.search(pattern, f"{label}/{size}"):
                    yield label, case, size, backward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--only", default="", help="a pattern for name/size")
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument(
        "--memory", action="store_true", help="peaks; by default, at the largest size"
    )
    options, ratios = parser.parse_args(), list[float]()
    warnings.filterwarnings("ignore", "Sparse CSR")
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    measure, unit, scale = (peaks, "MB", 1e-6) if options.memory else (times, "ms", 1e3)
    heads = ["case".ljust(30), "elements  ", f"ours, {unit}", f"usual, {unit}", "ratio"]
    print(*columns([heads]))
    sizes = options.sizes or (SIZES[-1:] if options.memory else SIZES)
    for label, case, size, backward in chosen(options.only, sizes):
        ours, usual = (scale * own for own in measure(case, size, backward, options.device))
        ratios.append(ours / usual)
        print(
            f"{label:30}  {size:<10}  {ours:<8.4g}  {usual:<9.4g}  {ratios[-1]:.1f}",
            flush=True,
        )
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, and at most {max(ratios):.1f}")


if __name__ == "__main__":
    main()

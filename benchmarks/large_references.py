"""The time and the GPU's memory that two large checks take, with the audit. It needs a GPU."""

import json
import time
from collections.abc import Callable
from typing import Any

import cupy
import torch
from torch import Tensor

import verify


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def measured(function: Callable[..., Tensor], args: list[Tensor], backward: bool) -> dict[str, Any]:
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    problem = verify.Reference(function, args, backward=backward)
    traced = time.perf_counter()
    certificate = verify.check(problem, function)
    return {
        "problem": repr(problem),
        "device": certificate.provenance.device,
        "verdict": certificate.verdict,
        "truth": certificate.truth,
        "trace_seconds": round(traced - start, 2),
        "check_seconds": round(time.perf_counter() - traced, 2),
        "gigabytes": round((pool.total_bytes() + torch.cuda.max_memory_allocated()) / 1e9, 1),
    }


def main() -> None:
    torch.manual_seed(0)
    for size in (64, 4096):  # The small ones compile what the large ones need.
        for dtype in (torch.float32, torch.bfloat16):
            matrices = list(torch.randn(2, size, size, device="cuda", dtype=dtype))
            print(json.dumps(measured(torch.matmul, matrices, backward=False)), flush=True)
        heads = list(torch.randn(3, 1, 8, size, 128, device="cuda", dtype=torch.bfloat16))
        print(json.dumps(measured(attention, heads, backward=True)), flush=True)


if __name__ == "__main__":
    main()

"""A block of DistilGPT-2, with its own weights and activations, against three kernels.

It needs `transformers`, and downloads `distilbert/distilgpt2` (Apache 2.0, by Hugging Face).
"""

import copy
import json
import time

import torch
from transformers import AutoModel, AutoTokenizer

import verify

MODEL, LAYER = "distilbert/distilgpt2", 2
TEXT = (
    "A kernel produces an output, and we prove how far each element is from the truth. Then we say "
    "whether that is what its arithmetic should give, so that nobody has to pick a tolerance."
)


def main() -> None:
    model = AutoModel.from_pretrained(MODEL, attn_implementation="sdpa").eval()
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt")
    with torch.no_grad():
        x = model(**tokens, output_hidden_states=True).hidden_states[LAYER]
    block = model.h[LAYER]
    kernels = {"as it is": block, "fused tanh GELU": copy.deepcopy(block)}
    kernels["fused tanh GELU"].mlp.act = torch.nn.GELU("tanh")
    kernels["exact GELU"] = copy.deepcopy(block)
    kernels["exact GELU"].mlp.act = torch.nn.GELU()
    for backward in (False, True):
        problem = verify.Reference(block, (x,), backward=backward)
        for name, kernel in kernels.items():
            start = time.perf_counter()
            certificate = verify.check(problem, kernel)
            ratios = [y.error_over_expected for y in certificate.outputs]
            row = {
                "kernel": name,
                "backward": backward,
                "verdict": certificate.verdict,
                "truth": certificate.truth,
                "error_over_expected": round(max(own.most for own in ratios if own), 2),
                "seconds": round(time.perf_counter() - start, 1),
            }
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()

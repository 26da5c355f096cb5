"""The kinds of data on which kernels are tried."""

import functools
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

KINDS = ("normal", "uniform", "constant", "heavy-tailed", "masked", "activations")


class Draw:
    """Seeded tensors. The data is of one kind, and the weights are always ordinary."""

    def __init__(
        self, kind: str, dtype: torch.dtype, device: str, seed: int, activations: Path
    ) -> None:
        self.is_masked, self._kind, self._activations = kind == "masked", kind, activations
        self._random, self._dtype, self._device = np.random.default_rng(seed), dtype, device

    def data(self, *shape: int) -> Tensor:
        random = self._random
        match self._kind:
            case "uniform":
                x = random.uniform(size=shape)
            case "constant":
                x = np.full(shape, random.uniform(0.5, 2))
            case "heavy-tailed":
                x = random.standard_t(2, shape).clip(-100, 100)
            case "masked":
                x = random.normal(size=shape) * (random.uniform(size=shape) < 0.5)
            case "activations":
                stored = _stored(self._activations)
                start = int(random.integers(len(stored))) * stored.shape[1]
                x = stored.take(start + np.arange(math.prod(shape)), mode="wrap").reshape(shape)
            case _:
                x = random.normal(size=shape)
        return self.cast(torch.from_numpy(x))

    def weights(self, *shape: int, mean: float = 0.0, scale: float = 1.0) -> Tensor:
        return self.cast(torch.from_numpy(self._random.normal(mean, scale, shape)))

    def integers(self, high: int, *shape: int) -> Tensor:
        return torch.from_numpy(self._random.integers(high, size=shape)).to(self._device)

    def cast(self, x: Tensor) -> Tensor:
        return x.to(self._device, self._dtype)


@functools.cache
def _stored(path: Path) -> np.typing.NDArray[np.float32]:
    found: np.typing.NDArray[np.float32] = np.load(path)
    return found


def save_activations(path: Path) -> None:
    """What each block of DistilGPT-2 hands to its attention and its MLP, a token to a row."""
    from transformers import AutoModel, AutoTokenizer

    from benchmarks.transformer_block import MODEL, TEXT

    model, rows = AutoModel.from_pretrained(MODEL).eval(), list[Tensor]()
    for block in model.h:
        for norm in (block.ln_1, block.ln_2):
            norm.register_forward_hook(lambda _, __, y: rows.append(y[0]))
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt"))
    with path.open("wb") as stream:
        np.save(stream, torch.cat(rows).numpy())

"""What an option may name. Nothing heavy is imported, since the command's help needs these."""

from typing import Literal

BackendChoice = Literal["auto", "cpu", "cuda"]
ArraysChoice = Literal["numpy", "cupy", "torch", "jax"]

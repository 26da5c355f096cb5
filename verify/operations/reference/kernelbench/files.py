"""Runs a problem's file, and makes its model and its inputs."""

import ast
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from verify.checking.functions.address import search_first
from verify.errors import InputError, within

_NAMES = ("Model", "get_inputs", "get_init_inputs")
_SEED = 42  # Of the weights, as in KernelBench's own harness.
# With one seed for both, uniform inputs would be a multiple of the weights, plus a constant.
INPUTS_SEED = _SEED + 1
_HOOK = "_verify_resized"


@contextmanager
def seeded(seed: int = _SEED) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def run_problem(path: Path, resized: Callable[[str, Any], Any]) -> ModuleType:
    """Each constant at the top of the file becomes `resized(name, value)`.

    A size that is worked out from others follows them. A script that is no problem is not run.
    """
    with within(path):
        source, path = path.read_bytes(), path.resolve()
    _require([name for name in _NAMES if name.encode() not in source])
    tree = ast.parse(source, path)
    tree.body = [own for statement in tree.body for own in (statement, *_resizing(statement))]
    module = ModuleType(f"_verify_problem_{path.stem}".replace(".", "_"))
    vars(module).update({"__file__": str(path), _HOOK: resized})
    sys.modules[module.__name__] = module
    search_first(path.parent)
    with seeded():
        exec(compile(tree, path, "exec"), vars(module))
    _require([name for name in _NAMES if not callable(getattr(module, name, None))])
    return module


def _require(missing: Sequence[str]) -> None:
    if missing:
        raise InputError(
            f"a problem file defines {', '.join(_NAMES)}, and this has no {missing[0]}"
        )


def _resizing(statement: ast.stmt) -> list[ast.stmt]:
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    if isinstance(statement, ast.Assign) and all(isinstance(n.ctx, ast.Store) for n in names):
        return ast.parse("\n".join(f"{n.id} = {_HOOK}({n.id!r}, {n.id})" for n in names)).body
    return []


def init_inputs_of(problem: ModuleType) -> list[Any]:
    with seeded():
        return _listed(problem.get_init_inputs(), "get_init_inputs")


def inputs_of(problem: ModuleType, seed: int = INPUTS_SEED) -> list[Any]:
    with seeded(seed):
        return _listed(problem.get_inputs(), "get_inputs")


def _listed(arguments: Any, maker: str) -> list[Any]:
    if not isinstance(arguments, list | tuple):
        raise InputError(f"{maker} must return a list, and returns a {type(arguments).__name__}")
    return list(arguments)


def built(model: type, init_inputs: Sequence[Any]) -> nn.Module:
    """Two classes that make the same layers in the same order get the same weights."""
    with seeded():
        found = model(*init_inputs)
    if not isinstance(found, nn.Module):
        raise InputError(f"{model.__name__} must derive from torch.nn.Module")
    return found

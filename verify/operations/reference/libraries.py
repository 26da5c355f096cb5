"""Which library a reference is written in, and its trace in that library."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import Any

from verify.backends import exchange
from verify.checking.functions.address import Address, Imported
from verify.errors import InputError, KernelError, MissingLibraryError
from verify.numerics.formats import Format
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.copies import is_array, laid_out
from verify.operations.reference.arrays.source import ArraySource
from verify.operations.reference.holdings import arrays_held, is_any_array
from verify.operations.reference.inputs import Given
from verify.operations.reference.numpy.front import FRONTS
from verify.operations.reference.numpy.scope import WrittenIn
from verify.operations.reference.signatures import Function, bound
from verify.operations.reference.trace import Source, Trace

# A function that uses two of these is written in the earlier one.
_TITLES = {"torch": "PyTorch", "jax": "JAX", "cupy": "CuPy", "numpy": "NumPy"}


def traced(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    backward: Any,
    result: Format | None,
) -> tuple[Trace, Source]:
    """In the library of its arrays. This runs the user's code."""
    leaves = list(trees.named("", (list(args), dict(kwargs))).values())
    if not any(map(is_any_array, leaves)):
        leaves += arrays_held({"": leaves}).values()
    used = {exchange.library_of(x) for x in (function, *leaves)} - {"numpy"}
    library = _first(used | ({"numpy"} if any(map(is_array, leaves)) else set()))
    if library in FRONTS:
        try:
            source = ArraySource(
                FRONTS[library](), function, Arguments(function, args, kwargs), result
            )
            return source.first_trace(backward), source
        except WrittenIn as other:
            library = other.library
    if library == "torch":
        from verify.operations.reference.pytorch.source import source_of

        return source_of(function, args, kwargs, backward, result)
    from verify.operations.reference.jax.front import Jax

    front = Jax.beside(leaves)
    source = ArraySource(front, function, front.as_taken(Arguments(function, args, kwargs)), result)
    return source.first_trace(backward), source


def _first(used: set[str]) -> str:
    found = [name for name in _TITLES if name in used]
    return found[0] if found else "torch" if importlib.util.find_spec("torch") else "numpy"


def require(library: str) -> ModuleType:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        package = "cupy-cuda13x" if library == "cupy" else library
        raise MissingLibraryError(
            f"a reference is traced with {_TITLES[library]}; install it: pip install {package} "
            f"({error})"
        ) from None


@contextmanager
def importing(library: str | None) -> Iterator[None]:
    """For the import of a case file's reference. Its library is known if the case names it."""
    # By default JAX takes most of a GPU's memory, and the proof needs some too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = require(name := library or _first(set()))
    with module.random.fork_rng(devices=[]) if name == "torch" else nullcontext():
        if name == "torch":  # So that a module's random parameters are the same on each run.
            module.default_generator.manual_seed(0)
        try:
            yield
        except KernelError as error:
            if isinstance(cause := error.__cause__, ImportError) and cause.name in _TITLES:
                require(cause.name)
            raise


def library_of(imported: Imported) -> str:
    """That of the function itself, or else the first that its file imports."""
    function = imported.function
    if (own := exchange.library_of(function)) == "torch":
        return own
    home = sys.modules.get(getattr(function, "__module__", ""), imported.module)
    names = (
        own.__name__ if isinstance(own, ModuleType) else getattr(own, "__module__", None)
        for own in (home, type(function), *vars(home).values(), *vars(imported.module).values())
    )
    packages = {name.partition(".")[0] for name in names if isinstance(name, str)}
    return _first({{"scipy": "numpy", "jaxlib": "jax"}.get(name, name) for name in packages})


def from_case_file(
    library: str,
    function: Function,
    address: Address,
    inputs: Mapping[str, Any],
    backward: Any,
    result: Format | None,
) -> tuple[Function, Trace, Source]:
    """`inputs` and `backward` have a `Given` for each tensor. Also gives the function to run."""
    if library == "torch":
        from verify.operations.reference.pytorch.loading import loaded

        return loaded(function, address, inputs, backward, result)
    named = address.absolute()
    tensors = [name for name, own in inputs.items() if isinstance(own, Given)]
    args, kwargs = bound(function, {k: _arrays(own) for k, own in inputs.items()}, tensors)
    arguments = Arguments(function, args, kwargs)
    arguments.of_numpy.clear()  # A file's arrays all go to the library.
    if library == "jax":
        from verify.operations.reference.jax.front import Jax

        front = Jax(None, any(x.dtype.name == "float64" for x in arguments.arrays.values()))
        wanted = _requiring(function, inputs, tensors)
        source = ArraySource(front, function, front.as_taken(arguments), result, wanted, named)
    else:
        source = ArraySource(FRONTS[library](), function, arguments, result, (), named)
    try:
        return function, source.first_trace(_arrays(backward)), source
    except WrittenIn as other:
        name = other.library
        raise InputError(f'the reference calls {_TITLES[name]}; set arrays = "{name}"') from None


def _arrays(tree: Any) -> Any:
    if isinstance(tree, list):
        return list(map(_arrays, tree))
    if not isinstance(tree, Given):
        return tree
    return tree.array if tree.strides is None else laid_out(tree.array, tree.strides)


def _requiring(function: Function, inputs: Mapping[str, Any], tensors: list[str]) -> list[str]:
    """The floats that ask for a gradient or, if none does, all that do not decline it."""

    def asked(tree: Any) -> Any:
        if isinstance(tree, list):
            return list(map(asked, tree))
        is_float = isinstance(tree, Given) and tree.array.dtype.kind not in "biu"
        return {True: "asks", None: "may"}.get(tree.requires_grad) if is_float else None

    marks = Arguments(function, *bound(function, {k: asked(x) for k, x in inputs.items()}, tensors))
    asking, willing = (
        [name for name, own in marks.leaves.items() if own == mark] for mark in ("asks", "may")
    )
    return asking or willing

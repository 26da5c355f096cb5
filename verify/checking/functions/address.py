"""From `file.py:function` or `module:function` to the function, and back."""

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

from verify.errors import InputError, unknown, within
from verify.io import mirror
from verify.io.paths import path_without_home

Function = Callable[..., Any]
_SOLUTION = "ModelNew"  # What a file of KernelBench's solutions defines.


class Imported(NamedTuple):
    function: Function
    file: Path | None  # The real path, if it was named by its file.
    module: ModuleType


class Address(NamedTuple):
    place: str  # A file or a module.
    attribute: str
    folder: Path  # Where the search starts.

    @classmethod
    def parse(cls, text: str, folder: Path, noun: str = "kernel") -> Self:
        """Nothing is imported. A kernel's file alone names a generated solution."""
        if noun == "kernel" and text.endswith(".py"):
            text = f"{text}:{_SOLUTION}"
        place, _, attribute = text.rpartition(":")
        dotted = [attribute, *([] if place.endswith(".py") else [place])]
        if "\0" in text or not all(
            part.isidentifier() for name in dotted for part in name.split(".")
        ):
            raise InputError(
                f"expected a {noun} like file.py:function or module:function, found {text!r}"
            )
        return cls(place, attribute, folder)

    @classmethod
    def of(cls, function: Function) -> Self | None:
        """Where a new process would find it. A script cannot be imported without running again."""
        name, path = getattr(function, "__name__", ""), source_file(function)
        module = sys.modules.get(getattr(function, "__module__", ""))
        if module is None or path is None or module.__name__ == "__main__":
            return None
        if getattr(module, name, None) is not function or module.__package__:
            return None
        return cls(str(path), name, Path())

    @property
    def file(self) -> Path | None:
        return self.folder / mirror.here(self.place) if self.place.endswith(".py") else None

    def __str__(self) -> str:
        """Its name in certificates and messages."""
        place = path_without_home(self.place, self.folder) if self.file else self.place
        return f"{place}:{self.attribute}"

    def absolute(self) -> str:
        """Its name from any working directory."""
        file = self.file and mirror.at_home(self.file.resolve())
        return str(self._replace(place=file) if file else self)

    def load(self, earlier: Imported | None = None) -> Imported:
        """This runs the user's code. The file of `earlier` is not run again, even by an import."""
        file = self.file and Path(os.path.realpath(self.file))
        for folder in [file.parent] if file else [Path.cwd(), self.folder.resolve()]:
            search_first(folder)
        module: Any
        if earlier and file and file == earlier.file:
            module = earlier.module
        else:
            with _importable(earlier):
                module = self._run_file(self.file) if self.file else self._import()
        try:
            function: Function = functools.reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            defined = [name for name, value in vars(module).items() if callable(value)]
            with within(self.place):
                raise unknown("function", self.attribute, defined) from None
        if not callable(function):
            raise InputError(f"{self} is not a function")
        return Imported(function, file, module)

    @staticmethod
    def _run_file(file: Path) -> ModuleType:
        """From its source: cached bytecode can miss an edit made within a second."""
        with within(file):
            source, path = file.read_bytes(), file.resolve()
        spec = importlib.util.spec_from_file_location(
            f"_verify_kernel_{path.stem}".replace(".", "_"), path
        )
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        exec(compile(source, path, "exec"), vars(module))
        return module

    def _import(self) -> ModuleType:
        try:
            return importlib.import_module(self.place)
        except ModuleNotFoundError as error:
            if error.name is None or not f"{self.place}.".startswith(f"{error.name}."):
                raise
            raise InputError(f"{self}: there is no module named {error.name!r}") from None


@contextmanager
def _importable(earlier: Imported | None) -> Iterator[None]:
    """For a while, an import that would find its file gets the module that was made from it."""
    file = earlier and earlier.file
    is_new = file and file.stem.isidentifier() and file.stem not in sys.modules
    spec = importlib.util.find_spec(file.stem) if file and is_new else None
    if not (earlier and spec and spec.origin == str(file)):
        yield
        return
    sys.modules[spec.name] = earlier.module
    try:
        yield
    finally:
        sys.modules.pop(spec.name, None)


def search_first(folder: Path) -> None:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def source_file(function: Function) -> Path | None:
    try:
        name = inspect.getsourcefile(inspect.unwrap(function))
    except TypeError:
        return None
    return Path(name) if name and Path(name).is_file() else None

"""--save: a file is replaced whole or not at all, and never one that the case reads."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from verify.checking.case import Case
from verify.checking.functions.export import write_array
from verify.checking.protocol.problem import Result
from verify.checking.results import require_each_output
from verify.errors import InputError, within
from verify.resources import replacing


def check(case: Case, paths: Sequence[Path]) -> None:
    """Refuse before any work what could not be saved after it."""
    require_each_output(case.problem, paths, "--save")
    for index, path in enumerate(paths):
        with within(f"--save {path}"):
            if path.suffix != ".npy":
                raise InputError("the name must end in .npy")
            if path.resolve() in (earlier.resolve() for earlier in paths[:index]):
                raise InputError("it is given twice")
            if path.exists():
                if not path.is_file():
                    raise InputError("it exists, and is not a plain file")
                if any(file.exists() and path.samefile(file) for file in case.files):
                    raise InputError("the case names this file, which would be lost")
            tempfile.TemporaryFile(dir=path.resolve().parent).close()


def save(case: Case, paths: Sequence[Path], outputs: Sequence[Result]) -> None:
    for path, spec, (values, kind) in zip(paths, case.problem.outputs, outputs, strict=True):
        array = kind.store(values).reshape(spec.users_shape)
        with within(f"--save {path}"), replacing(path) as draft:
            write_array(draft, array.view("V1") if kind.itemsize == 1 else array)

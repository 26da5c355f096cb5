"""Writes a case as plain files, for a kernel in another language."""

import filecmp
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import scipy.io

from verify.checking.case import Case, read_case
from verify.checking.protocol.problem import Result
from verify.errors import DefectError, InputError, within
from verify.io.toml import read_table
from verify.numerics.formats import BFLOAT16

CASE_FILE, OUTPUTS_FILE = "case.toml", "outputs.json"


def wanted(case: Case) -> list[dict[str, Any]]:
    """What a program is to write, in the order of `--output`."""
    return [
        {
            "file": f"y{at}.npy",
            "name": spec.label,
            "dtype": (case.result or spec.format).name,
            "shape": list(spec.users_shape),
        }
        for at, spec in enumerate(case.problem.outputs)
    ]


def write(
    case: Case, folder: Path, keys: Mapping[str, object], outputs: Sequence[Result] = ()
) -> Path:
    """Returns the case file. Nothing that the folder holds is lost, and nothing is half written."""
    table, arrays = case.plan().export()
    names = [f"output-{n}.npy" for n in range(len(outputs))]
    arrays |= {
        name: kind.store(values) for name, (values, kind) in zip(names, outputs, strict=True)
    }
    table = {
        "operation": case.operation.name,
        **keys,
        **({"output": names} if names else {}),
        **table,
    }
    if case.result:
        table["result"] = case.result.name
    if case.accept:
        table["accept"] = case.accept.table()
    with within(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder)
    with scratch:
        draft = Path(scratch.name)
        for name, array in arrays.items():
            is_bfloat16 = array.dtype.name == BFLOAT16.name
            with within(folder / name):
                write_array(draft / name, array.view(np.uint16) if is_bfloat16 else array)
        texts = {} if keys or outputs else {OUTPUTS_FILE: msgspec.json.encode(wanted(case))}
        texts[CASE_FILE] = msgspec.toml.encode(table)
        for name, text in texts.items():
            with within(folder / name):
                (draft / name).write_bytes(text)
        if not case.plan().own_calls():  # Reading a reference would run the user's file again.
            again = read_case(case.operation, case.name, read_table(draft / CASE_FILE), draft)
            if again.problem.hashes() != case.problem.hashes():
                raise DefectError("an exported case does not read back as it was")
        files = [*arrays, *texts]
        for name in files:
            if (folder / name).exists() and not filecmp.cmp(
                draft / name, folder / name, shallow=False
            ):
                raise InputError(f"{folder / name} exists, and differs; choose another folder")
        for name in files:
            with within(folder / name):
                (draft / name).replace(folder / name)
    return folder / CASE_FILE


def write_array(path: Path, array: Any) -> None:
    """As .npy or Matrix Market. Every failure to write raises an OSError with its cause.

    Given a path, NumPy and SciPy write from C, and can leave a short file without an error.
    NumPy does so with an open file too, so it gets only the file's `write`.
    """
    with path.open("wb") as stream:
        if path.suffix == ".npy":
            np.save(SimpleNamespace(write=stream.write), array)
        else:
            scipy.io.mmwrite(stream, array, field="real", symmetry="general")

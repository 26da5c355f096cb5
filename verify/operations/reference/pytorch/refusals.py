"""What cannot be traced, and the user's line at which it was met."""

import linecache
import os
import sys
import traceback
from pathlib import Path

import torch

_LIBRARIES = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[3]}{os.sep}")


class Refusal(BaseException):
    """It is no `Exception`, so that the user's code cannot swallow it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} ({users_line()})")


def users_line() -> str:
    """The innermost below `traced_part`."""
    place = "called by PyTorch"
    for frame, line in traceback.walk_stack(sys._getframe()):
        path, name = frame.f_code.co_filename, frame.f_code.co_name
        if name == "traced_part":
            break
        if name == "_engine_run_backward":
            place = "in the gradient"
        if not (path.startswith(_LIBRARIES) or path.endswith("contextlib.py")):
            return (
                f"{Path(path).name}, line {line}: {linecache.getline(path, line).strip()}".rstrip(
                    ": "
                )
            )
    return place

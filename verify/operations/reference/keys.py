"""The keys that declare a reference, in a case file and in Python."""

from typing import Any

from msgspec import field

from verify.checking.case import CaseKeys
from verify.errors import unknown, within
from verify.graph.rounding import Declared
from verify.io.arithmetic import ArithmeticKeys, read_format
from verify.numerics.formats import BFLOAT16, FLOAT16, TF32

_OPERANDS = {"float32": None, "tf32": TF32, "bfloat16": BFLOAT16, "float16": FLOAT16}


class DeclaredKeys(ArithmeticKeys):
    matmul: Any = "float32"
    fast_math: bool = False

    def declared(self) -> Declared:
        with within("arithmetic"):
            if (name := str(self.matmul).removeprefix("torch.").lower()) not in _OPERANDS:
                raise unknown("matmul", name, _OPERANDS)
            accumulate = read_format("accumulate", self.accumulate)
        return Declared(accumulate, _OPERANDS[name], self.flush, self.fast_math)


class ReferenceKeys(CaseKeys):
    """Those that Python has too."""

    arithmetic: DeclaredKeys = field(default_factory=DeclaredKeys)
    fixed: str | list[str] = field(default_factory=list)


class CaseFileKeys(ReferenceKeys, kw_only=True):
    reference: str
    backward: Any = False
    inputs: dict[str, Any] = field(default_factory=dict)

"""A program as CUDA C++. kernels/fused.cuh has what all programs share."""

from collections.abc import Iterator

from verify.backends.fusion.programs import BITS, BOOL, FLOAT, Instruction, Program

_TYPES = {FLOAT: "double", BOOL: "bool", BITS: "unsigned long long"}
_BINARY = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "left_shift": "<<",
    "right_shift": ">>",
}
_FORMS = {
    **{name: f"{{}} {sign} {{}}" for name, sign in _BINARY.items()},
    **{name: f"{name}({{}})" for name in ("sqrt", "floor", "rint")},
    "absolute": "fabs({})",
    "copysign": "copysign({}, {})",
    "negative": "-{}",
    "number": "{}",
    "select": "{} ? {} : {}",
    "view": "reinterpreted({})",
    "input": "load<{kind}>(a.inputs[{detail}], index)",
    "constant": "a.constants[{detail}]",
    "literal": "{detail}",
    "call": "{detail}({})",
}


def _expression(own: Instruction) -> str:
    operands = (f"v{n}" for n in own.operands)
    return _FORMS[own.name].format(*operands, kind=_TYPES[own.type], detail=own.detail)


def _lines(program: Program) -> Iterator[str]:
    starts, updates, ends = [], [], []
    for n, (name, x) in enumerate(program.reductions):
        if name == "argmax":
            ends.append(f"write_place(cell(a, {n}), top{x});")
        elif name == "max" and ("argmax", x) not in program.reductions:
            starts.append(f"double most{x} = nothing_yet(0).value;")
            updates.append(f"most{x} = larger(most{x}, v{x});")
            ends.append(f"write_largest(cell(a, {n}), {{most{x}, 0}});")
        elif name == "max":
            starts.append(f"Largest top{x} = nothing_yet(start);")
            updates.append(f"top{x}.meet(v{x}, place);")
            ends.append(f"top{x} = write_largest(cell(a, {n}), top{x});")
        else:  # A count takes one register, and there may be many.
            own = program.instructions[x]
            kind, term = ("unsigned", own.operands[0]) if own.name == "number" else ("double", x)
            starts.append(f"{kind} total{x} = 0;")
            updates.append(f"total{x} += v{term};")
            ends.append(f"write_sum(cell(a, {n}), total{x});")

    sizes = len(program.inputs), len(program.constants), len(program.stores) + 1
    yield f"""#include "fused.cuh"
        extern "C" __global__ void __launch_bounds__(THREADS)
        loop(const Arguments<{", ".join(map(str, sizes))}> a) {{
        const long long start = start_of(a), end = end_of(a);"""
    yield from starts
    yield """#pragma unroll 1
        for (long long place = start + threadIdx.x; place < end; place += blockDim.x) {
        const Index index = index_of(place, a.size, a.lengths);"""
    for n, own in enumerate(program.instructions):
        yield f"const {_TYPES[own.type]} v{n} = {_expression(own)};"
    yield from updates
    for n, x in enumerate(program.stores, 1):
        yield f"static_cast<{_TYPES[program.instructions[x].type]}*>(a.made[{n}])[place] = v{x};"
    yield from ("}", *ends, "}")
    if program.reductions:
        yield f"""extern "C" __global__ void
            join(const double* pieces, long long parts, double* rows) {{
            const int maxima[] = {{{", ".join(map(str, program.maxima()))}}};
            join_parts(pieces, parts, maxima[blockIdx.y], rows);
        }}"""


def text_of(program: Program) -> str:
    """Its functions are `loop` and, if it reduces, `join`."""
    return "\n".join(_lines(program))

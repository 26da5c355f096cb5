"""A program as LLVM's text: a loop over pieces of the flat indices, on vectors of eight.

Its one argument points to integers: the range of pieces; the lengths of the three inner axes, the
innermost first; the constants; the reductions, with a column for each piece; the size of the whole
and of a piece, and the number of pieces; each input, with four strides in bytes, the innermost
first; and each array to be stored. An array is its object's address.
At the end of a row, the spare lanes repeat its last element.
"""

from collections.abc import Iterator

from verify.backends.fusion.layouts import RANK
from verify.backends.fusion.programs import BITS, BOOL, FLOAT, Instruction, Program

LANES = 8
_HEAD = 10
_DATA = object.__basicsize__  # In NumPy's ABI, the address of the data follows the header.

_F, _B, _I = "<8 x double>", "<8 x i1>", "<8 x i64>"
_VECTOR = {FLOAT: _F, BOOL: _B, BITS: _I}
_MEMORY = {FLOAT: ("double", 8), BOOL: ("i8", 1)}
_BINARY = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "less": "fcmp olt",
    "less_equal": "fcmp ole",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "left_shift": "shl",
    "right_shift": "lshr",
}
_EQUALITY = {"equal": ("fcmp oeq", "icmp eq"), "not_equal": ("fcmp une", "icmp ne")}
_INTRINSICS = {"absolute": "fabs"} | {own: own for own in ("sqrt", "floor", "rint", "copysign")}
_MINUS_INFINITY = "0xFFF0000000000000"


def _vector(scalar: str, values: list[object]) -> str:
    return f"<{', '.join(f'{scalar} {own}' for own in values)}>"


def _splat(name: str, scalar: str, value: str) -> str:
    kind = f"<8 x {scalar}>"
    return f"""{name}.0 = insertelement {kind} undef, {scalar} {value}, i32 0
        {name} = shufflevector {kind} {name}.0, {kind} undef, <8 x i32> zeroinitializer"""


def _helpers(scalar: str) -> str:
    """For strides, and for the end of a row."""
    kind = f"<8 x {scalar}>"
    lanes = "".join(
        f"""%in{n} = icmp sgt i64 %count, {n}
        %k{n} = select i1 %in{n}, i64 {n}, i64 %last
        %o{n} = mul i64 %k{n}, %step
        %a{n} = getelementptr i8, i8* %at, i64 %o{n}
        %p{n} = bitcast i8* %a{n} to {scalar}*
        %x{n} = load {scalar}, {scalar}* %p{n}, align 1
        %v{n} = insertelement {kind} {f"%v{n - 1}" if n else "undef"}, {scalar} %x{n}, i32 {n}
        """
        for n in range(LANES)
    )
    return f"""define internal void @gather.{scalar}({kind}* %to, i8* %at, i64 %step, i64 %count) {{
        %last = sub i64 %count, 1
        {lanes}
        store {kind} %v7, {kind}* %to
        ret void
    }}"""


def _instruction(name: str, own: Instruction, types: list[str]) -> str:
    kind, given = _VECTOR[own.type], [f"%v{n}" for n in own.operands]
    typed = [f"{_VECTOR[types[n]]} %v{n}" for n in own.operands]
    if own.name == "input":
        if own.type is FLOAT:
            return f"{name} = load {_F}, {_F}* %from{own.detail}, align 1"
        return f"""{name}.0 = load <8 x i8>, <8 x i8>* %from{own.detail}, align 1
            {name} = icmp ne <8 x i8> {name}.0, zeroinitializer"""
    if own.name == "constant":
        return f"""{name}.p = getelementptr double, double* %constants, i64 {own.detail}
            {name}.x = load double, double* {name}.p
            {_splat(name, "double", f"{name}.x")}"""
    if own.name == "literal":
        scalar = "i64" if own.type is BITS else "i1"
        return f"{name} = bitcast {kind} {_vector(scalar, [own.detail] * LANES)} to {kind}"
    if own.name == "call":
        return "\n".join(
            f"""{name}.x{n} = extractelement {typed[0]}, i32 {n}
            {name}.y{n} = call double @{own.detail}(double {name}.x{n})
            {name}{f".v{n}" if n < 7 else ""} = insertelement {_F}
                {f"{name}.v{n - 1}" if n else "undef"}, double {name}.y{n}, i32 {n}"""
            for n in range(LANES)
        )
    if own.name in _INTRINSICS:
        return f"{name} = call {_F} @llvm.{_INTRINSICS[own.name]}.v8f64({', '.join(typed)})"
    if own.name in _BINARY or own.name in _EQUALITY:
        step = _BINARY.get(own.name) or _EQUALITY[own.name][types[own.operands[0]] is not FLOAT]
        return f"{name} = {step} {typed[0]}, {given[1]}"
    steps = {
        "negative": f"fneg {typed[0]}",
        "number": f"uitofp {typed[0]} to {_F}",
        "view": f"bitcast {typed[0]} to {kind}",
        "select": f"select {', '.join(typed)}",
    }
    return f"{name} = {steps[own.name]}"


def _passes(name: str, a: str, b: str, kind: str, truth: str) -> str:
    """Whether a is larger than b, with NaN as the largest."""
    return f"""{name}.0 = fcmp ugt {kind} {a}, {b}
        {name}.1 = fcmp ord {kind} {b}, {b}
        {name} = and {truth} {name}.0, {name}.1"""


def _accumulated(program: Program) -> Iterator[str]:
    for n, (name, x) in enumerate(program.reductions):
        yield f"%old{n} = load {_F}, {_F}* %total{n}"
        if name == "sum":
            yield f"%term{n} = select {_B} %valid, {_F} %v{x}, {_F} zeroinitializer"
            yield f"%new{n} = fadd {_F} %old{n}, %term{n}"
        elif name == "max":
            yield _passes(f"%passes{x}", f"%v{x}", f"%old{n}", _F, _B)
            yield f"%new{n} = select {_B} %passes{x}, {_F} %v{x}, {_F} %old{n}"
        else:
            yield f"%new{n} = select {_B} %passes{x}, {_F} %places, {_F} %old{n}"
        yield f"store {_F} %new{n}, {_F}* %total{n}"


def _across_lanes(program: Program) -> Iterator[str]:
    for n, ((name, _), top) in enumerate(zip(program.reductions, program.maxima(), strict=True)):
        yield f"%lanes{n} = load {_F}, {_F}* %total{n}"
        yield from (f"%lane{n}.{k} = extractelement {_F} %lanes{n}, i32 {k}" for k in range(LANES))
        found = f"%lane{n}.0"
        if name == "argmax":  # The least place among the lanes that have the largest.
            found = "0x7FF0000000000000"
        for k in range(name != "argmax", LANES):
            own, new = f"%lane{n}.{k}", f"%upto{n}.{k}"
            if name == "sum":
                yield f"{new} = fadd double {found}, {own}"
            elif name == "max":
                yield _passes(f"{new}.if", own, found, "double", "i1")
                yield f"{new} = select i1 {new}.if, double {own}, double {found}"
            else:
                yield _passes(f"{new}.low", f"%upto{top}.7", f"%lane{top}.{k}", "double", "i1")
                yield f"{new}.early = fcmp olt double {own}, {found}"
                yield f"{new}.if = icmp ugt i1 {new}.early, {new}.low"
                yield f"{new} = select i1 {new}.if, double {own}, double {found}"
            found = new
        yield f"%line{n} = mul i64 %a9, {n}\n%cell{n} = add i64 %line{n}, %piece"
        yield f"%result{n} = getelementptr double, double* %results, i64 %cell{n}"
        yield f"store double {found}, double* %result{n}"


def _lines(program: Program, name: str) -> Iterator[str]:
    types = [own.type for own in program.instructions]
    used = {int(own.detail): own.type for own in program.instructions if own.name == "input"}
    stores = _HEAD + (1 + RANK) * len(program.inputs)
    arrays = {5, 6, *range(_HEAD, stores, 1 + RANK), *range(stores, stores + len(program.stores))}
    yield from map(_helpers, ("double", "i8"))
    for own in sorted({str(own.detail) for own in program.instructions if own.name == "call"}):
        yield f"declare double @{own}(double) nobuiltin"
    for own in _INTRINSICS.values():
        yield f"declare {_F} @llvm.{own}.v8f64({', '.join([_F] * (1 + (own == 'copysign')))})"
    yield "declare void @llvm.memcpy.p0i8.p0i8.i64(i8*, i8*, i64, i1)"

    yield "define internal void @piece(i64* %arguments, i64 %piece) { entry:"
    for n in range(stores + len(program.stores)):
        yield f"%pa{n} = getelementptr i64, i64* %arguments, i64 {n}"
        if n in arrays:
            yield f"""%object{n} = load i64, i64* %pa{n}
                %field{n} = add i64 %object{n}, {_DATA}
                %data{n} = inttoptr i64 %field{n} to i64*"""
        yield f"%a{n} = load i64, i64* {'%data' if n in arrays else '%pa'}{n}"
    yield "%constants = inttoptr i64 %a5 to double*\n%results = inttoptr i64 %a6 to double*"
    yield """%begin = mul i64 %piece, %a8
        %past = add i64 %begin, %a8
        %is.short = icmp sgt i64 %past, %a7
        %stop = select i1 %is.short, i64 %a7, i64 %past"""
    yield f"%first = sitofp i64 %begin to double\n{_splat('%firsts', 'double', '%first')}"
    yield from (f"%spare{n} = alloca <8 x {_MEMORY[kind][0]}>" for n, kind in used.items())
    yield f"%rest = alloca {_F}\n%rest.bytes = bitcast {_F}* %rest to i8*"
    starts = {"sum": "zeroinitializer", "max": _vector("double", [_MINUS_INFINITY] * LANES)}
    for n, (own, _) in enumerate(program.reductions):
        yield f"%total{n} = alloca {_F}\nstore {_F} {starts.get(own, '%firsts')}, {_F}* %total{n}"

    yield """br label %row
    row: %start = phi i64 [%begin, %entry], [%end, %ended]
        %i0 = urem i64 %start, %a2
        %q1 = udiv i64 %start, %a2
        %i1 = urem i64 %q1, %a3
        %q2 = udiv i64 %q1, %a3
        %i2 = urem i64 %q2, %a4
        %i3 = udiv i64 %q2, %a4
        %origin = sub i64 %start, %i0
        %edge = add i64 %origin, %a2
        %is.last = icmp sge i64 %edge, %stop
        %end = select i1 %is.last, i64 %stop, i64 %edge"""
    for n in used:
        at = _HEAD + (1 + RANK) * n
        for axis in range(1, RANK):
            before = f"%base{n}.{axis - 1}" if axis > 1 else f"%a{at}"
            yield f"%by{n}.{axis} = mul i64 %i{axis}, %a{at + 1 + axis}"
            yield f"%base{n}.{axis} = add i64 {before}, %by{n}.{axis}"
    yield f"""br label %vector
    vector: %place = phi i64 [%start, %row], [%next, %stored]
        %column = sub i64 %place, %origin
        %count = sub i64 %end, %place
        %is.full = icmp sge i64 %count, {LANES}"""
    for n, kind in used.items():
        (scalar, size), step = _MEMORY[kind], f"%a{_HEAD + (1 + RANK) * n + 1}"
        own = f"<8 x {scalar}>"
        yield f"""%along{n} = mul i64 %column, {step}
            %address{n} = add i64 %base{n}.3, %along{n}
            %direct{n} = inttoptr i64 %address{n} to {own}*
            %is.dense{n} = icmp eq i64 {step}, {size}
            %is.direct{n} = and i1 %is.dense{n}, %is.full
            br label %test{n}
        test{n}: br i1 %is.direct{n}, label %found{n}, label %other{n}
        other{n}: %is.same{n} = icmp eq i64 {step}, 0
            br i1 %is.same{n}, label %same{n}, label %apart{n}
        same{n}: %one{n} = inttoptr i64 %address{n} to {scalar}*
            %value{n} = load {scalar}, {scalar}* %one{n}, align 1
            {_splat(f"%values{n}", scalar, f"%value{n}")}
            store {own} %values{n}, {own}* %spare{n}
            br label %found{n}
        apart{n}: %bytes{n} = inttoptr i64 %address{n} to i8*
            call void @gather.{scalar}({own}* %spare{n}, i8* %bytes{n}, i64 {step}, i64 %count)
            br label %found{n}
        found{n}: %from{n} = phi {own}* [%direct{n}, %test{n}], [%spare{n}, %same{n}],
            [%spare{n}, %apart{n}]"""
    steps = _vector("double", [float(n) for n in range(LANES)])
    yield f"""%left = sitofp i64 %count to double
        {_splat("%lefts", "double", "%left")}
        %valid = fcmp olt {_F} {steps}, %lefts
        %here = sitofp i64 %place to double
        {_splat("%heres", "double", "%here")}
        %places = fadd {_F} %heres, {steps}"""
    yield from (_instruction(f"%v{n}", each, types) for n, each in enumerate(program.instructions))
    yield from _accumulated(program)

    whole, part = [], []
    for n, x in enumerate(program.stores):
        scalar, size = _MEMORY[types[x]]
        own, value = f"<8 x {scalar}>", f"%v{x}" if types[x] is FLOAT else f"%byte{n}"
        yield f"%byte{n} = zext {_B} %v{x} to {own}" if types[x] is BOOL else ""
        yield f"%offset{n} = mul i64 %place, {size}\n%to{n} = add i64 %a{stores + n}, %offset{n}"
        whole.append(f"""%whole{n} = inttoptr i64 %to{n} to {own}*
            store {own} {value}, {own}* %whole{n}, align 1""")
        part.append(f"""%rest{n} = bitcast {_F}* %rest to {own}*
            store {own} {value}, {own}* %rest{n}
            %part{n} = inttoptr i64 %to{n} to i8*
            %size{n} = mul i64 %count, {size}
            call void @llvm.memcpy.p0i8.p0i8.i64(i8* %part{n}, i8* %rest.bytes, i64 %size{n}, i1 0)
            """)
    yield "br i1 %is.full, label %whole, label %part"
    yield from ("whole:", *whole, "br label %stored", "part:", *part, "br label %stored")
    yield f"""stored: %next = add i64 %place, {LANES}
        %has.more = icmp slt i64 %next, %end
        br i1 %has.more, label %vector, label %ended
    ended: br i1 %is.last, label %done, label %row
    done:"""
    yield from _across_lanes(program)
    yield f"""ret void }}
    define void @{name}(i64* %arguments) {{
    entry: %first = load i64, i64* %arguments
        %second = getelementptr i64, i64* %arguments, i64 1
        %last = load i64, i64* %second
        br label %test
    test: %piece = phi i64 [%first, %entry], [%next, %call]
        %has.more = icmp slt i64 %piece, %last
        br i1 %has.more, label %call, label %done
    call: call void @piece(i64* %arguments, i64 %piece)
        %next = add i64 %piece, 1
        br label %test
    done: ret void }}"""


def text_of(program: Program, name: str) -> str:
    return "\n".join(_lines(program, name))

"""Rechecks the packet of verify in this folder, on Python 3.11 or later and nothing else.

    python replay.py [DIR]

Exit status: 0 whole and passed, 1 damaged or failed, 2 unreadable, 3 undecided.
This file shares no code with the prover. It is joined from the modules named below.
"""

import base64
import collections
import decimal
import functools
import gzip
import hashlib
import io
import itertools
import json
import math
import multiprocessing
import operator
import os
import re
import signal
import statistics
import struct
import sys
import zlib
from collections.abc import Callable
from collections.abc import Callable, Collection, Iterable
from collections.abc import Callable, Generator, Sequence
from collections.abc import Callable, Iterable
from collections.abc import Callable, Mapping
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from decimal import Context, Decimal
from decimal import Decimal
from fractions import Fraction
from operator import add
from operator import mul
from pathlib import Path
from typing import Any
from typing import NamedTuple
from typing import NamedTuple, NoReturn


# ==== verify.replay.log
# What a replay finds.

Json = Any  # Read from a packet, and so not yet known to have any shape.

# What a value of the wrong shape raises when it is used.
MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


def in_words(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)


class Unreadable(Exception):
    """This is no packet, or one of a newer format."""


@dataclass
class Log:
    """Of one certificate, or of the packet's files."""

    name: str
    faults: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # What could not be rechecked.
    verdict: str = ""  # As the certificate states it.
    rows: int = 0  # Whose truth was recomputed, over all outputs.
    repeated: str = ""  # What a full replay has made anew.

    def require(self, holds: object, fault: str) -> None:
        if not holds and fault not in self.faults:
            self.faults.append(fault)

    def leave(self, what: str) -> None:
        if what not in self.left:
            self.left.append(what)


# ==== verify.replay.files
# The manifest, and the files that it lists.

NEWEST_FORMAT = 1
MANIFEST, SCRIPT, UNFINISHED = "manifest.json", "replay.py", ".verify-unfinished"
FOLDERS = ("certificates", "witnesses", "timings")
MEMBER = re.compile(r"(certificates|witnesses|timings)/[A-Za-z0-9_.-]+\.[0-9a-f]{16}\.json(\.gz)?")
_MOST_BYTES = 1 << 27  # Of a file, packed or not.


class Packet(NamedTuple):
    manifest: Json  # None if it cannot be read.
    files: dict[str, bytes]  # Those that have the hash that the manifest gives.

    def read(self, name: str) -> Json:
        content = self.files[name]
        if name.endswith(".gz"):
            try:
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MOST_BYTES)
            except (EOFError, OSError, zlib.error) as error:
                raise ValueError(f"{name}: {error}") from None
        return _decoded(content, name)


def _decoded(content: bytes, name: str) -> Json:
    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{name} holds {word}")

    found = json.loads(content, parse_constant=refuse)
    if type(found["format"]) is not int or found["format"] < 1:
        refuse(f"the format {found['format']!r}")
    if found["format"] > NEWEST_FORMAT:
        raise Unreadable(
            f"{name} has format {found['format']}, which is newer than the format "
            f"{NEWEST_FORMAT} that this version reads; upgrade verify"
        )
    return found


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sealed(body: Json) -> bytes:
    """A manifest's bytes. Its last field is the hash of its others, so no byte of it is free."""
    seal = content_hash(json.dumps(body, indent=2).encode())
    return (json.dumps(body | {"sha256": seal}, indent=2) + "\n").encode()


def open_packet(folder: Path, log: Log) -> Packet:
    """Each file is read once, so what is rechecked is what was hashed."""
    if not folder.is_dir():
        raise Unreadable(f"{folder} is not a folder")
    unfinished = (folder / UNFINISHED).exists()
    if not (unfinished or any((folder / n).exists() for n in (MANIFEST, SCRIPT, "witnesses"))):
        raise Unreadable(f"{folder} is not a packet: it has no {MANIFEST}")
    if unfinished and not (folder / MANIFEST).exists():
        log.faults.append("it is unfinished; the same `verify certify` again finishes it")
    elif (content := _content(folder, MANIFEST, log)) is not None:
        try:
            manifest = _decoded(content, MANIFEST)
            due = sealed({key: value for key, value in manifest.items() if key != "sha256"})
            log.require(content == due, _changed(MANIFEST, content, content_hash(due)))
            packet = Packet(manifest, _listed(folder, manifest, log))
        except MALFORMED as error:
            log.faults.append(f"{MANIFEST} is not a packet's manifest: {in_words(error)}")
        else:
            _strays(folder, manifest, unfinished, log)
            return packet
    return Packet(None, {})


def files_of(entry: Json) -> list[str]:
    return [entry["certificate"], entry["witness"], *filter(None, [entry["timing"]])]


def _listed(folder: Path, manifest: Json, log: Log) -> dict[str, bytes]:
    names = [name for entry in manifest["entries"] for name in files_of(entry)]
    log.require(names, "it holds no certificate")
    log.require(manifest["provenance"]["verify_sha256"], "it does not say what made it")
    log.require({SCRIPT, *names} == set(manifest["files"]), "its entries and its files differ")
    files = {}
    for name, due in manifest["files"].items():
        if name != SCRIPT and not MEMBER.fullmatch(name):
            log.faults.append(f"{name!r} is no name for a file of a packet")
        elif (content := _content(folder, name, log)) is not None:
            # For an instant, a packet that replaces another still has the other's script.
            earlier = manifest["earlier_script"] if name == SCRIPT else None
            if content_hash(content) in (due, earlier):
                files[name] = content
            else:
                log.faults.append(_changed(name, content, due))
    return files


def _content(folder: Path, name: str, log: Log) -> bytes | None:
    path = folder / name
    if not path.is_file():
        log.faults.append(f"{name} is missing")
    elif path.resolve() != folder.resolve() / name:
        log.faults.append(f"{name} is reached through a link")
    elif path.stat().st_size > _MOST_BYTES:
        log.faults.append(f"{name} is larger than any file of a packet")
    else:
        return path.read_bytes()
    return None


def _changed(name: str, content: bytes, due: str) -> str:
    if content_hash(content.replace(b"\r\n", b"\n")) == due:
        return f"{name} has had its line ends converted; in Git, mark the packet's files -text"
    return f"{name} has changed: its SHA-256 is not the manifest's"


def members(folder: Path) -> list[str]:
    """The files that look like a packet's own, listed or not."""
    names = (path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
    return sorted(filter(MEMBER.fullmatch, names))


def _strays(folder: Path, manifest: Json, unfinished: bool, log: Log) -> None:
    if unfinished:
        log.leave("the work of a later, unfinished `verify certify`, which is no part of it")
        return
    for name in members(folder):
        log.require(name in manifest["files"], f"{name} is not in the manifest")


# ==== verify.replay.processes
# Shares the certificates of a replay among the cores.

_MOST_PROCESSES = 8


def logs_of(
    recheck: Callable[[Any], Log], parts: Sequence[Any], is_shared: bool
) -> Generator[Log, None, None]:
    """In order. It is never a verdict that a process was killed."""
    count = min(len(parts), os.cpu_count() or 1, _MOST_PROCESSES)
    if not is_shared or count < 2:
        yield from map(recheck, parts)
        return
    dies_quietly = signal.signal, (signal.SIGINT, signal.SIG_DFL)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), *dies_quietly) as pool:
        try:
            yield from pool.map(recheck, parts)
        except BrokenExecutor:
            raise Unreadable("a process of the replay was killed; is memory short?") from None


# ==== verify.replay.spans
# Intervals of exact rationals, and how a certificate's numbers are held against them.

TWO = Fraction(2)
NOTHING = Fraction(0)
LARGEST = Fraction(sys.float_info.max)
_REACH = 4000
BEYOND = Fraction(10) ** _REACH  # Stands for infinity: every finite figure lies far below it.

# A bound is never accepted on the wrong side of its number. These limit only how much wider than
# necessary it may be, relatively: once rounded to binary64, and once summed over many elements.
ROUNDED = TWO**-50
SUMMED = TWO**-26
DUST = TWO**-1068  # The same, absolutely, for underflow in the prover.


class Span(NamedTuple):
    low: Fraction
    high: Fraction

    def meets(self, other: "Span") -> bool:
        return self.low <= other.high and other.low <= self.high

    def padded(self, relative: Fraction, absolute: Fraction = NOTHING) -> "Span":
        """Of a number that is not negative, as are all below."""
        low, high = self
        if relative:
            low, high = low * (1 - relative), high * (1 + relative)
        if absolute:
            low, high = low - absolute, high + absolute
        return Span(max(low, NOTHING), high)

    def over(self, other: "Span") -> "Span":
        def quotient(top: Fraction, bottom: Fraction) -> Fraction:
            return top / bottom if bottom else BEYOND * bool(top)

        return Span(quotient(self.low, other.high), quotient(self.high, other.low))

    def squared(self) -> "Span":
        return Span(self.low**2, self.high**2)

    def root(self) -> "Span":
        return Span(_roots(self.low).low, _roots(self.high).high)


def _roots(square: Fraction) -> Span:
    unit = TWO ** (exponent_of(square) // 2 - 200) if square else NOTHING
    whole = math.isqrt(square // unit**2) if square else 0
    return Span(whole * unit, (whole + ((whole * unit) ** 2 != square)) * unit)


def point(value: Fraction) -> Span:
    return Span(value, value)


def distance(value: Fraction, span: Span) -> Span:
    """From the value to any number in the span."""
    under, over = span.low - value, value - span.high
    return Span(max(under, over, NOTHING), -min(under, over))


def exact_sum(numbers: Iterable[Fraction]) -> Fraction:
    """Few denominators differ, and each sum of two fractions costs a gcd."""
    tops: dict[int, int] = {}
    for number in numbers:
        top, bottom = number.as_integer_ratio()
        tops[bottom] = tops.get(bottom, 0) + top
    return sum((Fraction(top, bottom) for bottom, top in tops.items()), NOTHING)


def span_sum(spans: Iterable[Span]) -> Span:
    lows, highs = zip(point(NOTHING), *spans, strict=True)
    return Span(exact_sum(lows), exact_sum(highs))


def span_max(spans: Iterable[Span]) -> Span:
    return Span(*map(max, zip(point(NOTHING), *spans, strict=True)))


@functools.lru_cache(maxsize=4096)
def power_of_two(exponent: int) -> Fraction:
    return TWO**exponent


def exponent_of(size: Fraction) -> int:
    """The floor of the binary logarithm of a positive number."""
    guess = size.numerator.bit_length() - size.denominator.bit_length()
    return guess - (size < power_of_two(guess))


def bound(value: Json) -> Fraction:
    """A float, a decimal, or a decimal's text. None is unbounded."""
    number = Decimal("Infinity" if value is None else value)
    if number.is_nan() or number < 0 or isinstance(value, bool):
        raise ValueError(f"{value!r} is no bound")
    if number.is_infinite() or (number and number.adjusted() >= _REACH):
        return BEYOND
    return Fraction(number) if number.adjusted() > -_REACH else (1 / BEYOND) * bool(number)


def bounds(pair: Json) -> Span:
    low, high = map(bound, pair)
    if low > high:
        raise ValueError(f"the ends of {pair!r} are in the wrong order")
    return Span(low, high)


def rational(text: str) -> Fraction:
    """An exact number as a case file writes it."""
    if abs(int(text.lower().partition("e")[2] or 0)) > 2 * _REACH:
        raise ValueError(f"the exponent of {text!r} is too large")
    return Fraction(text)


def is_upper(
    claim: Json, sharp: Span, loose: Span | None = None, slack: Fraction = ROUNDED
) -> bool:
    """Whether the claim can bound a number in `sharp`, and is no wider than `loose` explains."""
    most = (loose or sharp).padded(slack, DUST).high
    return most > LARGEST if claim is None else sharp.low <= bound(claim) <= most


def is_enclosure(
    claim: Json, sharp: Span, loose: Span | None = None, slack: Fraction = ROUNDED
) -> bool:
    """The same for a pair of bounds."""
    least = min((loose or sharp).padded(slack, DUST).low, LARGEST * (1 - slack))
    return least <= bounds(claim).low <= sharp.high and is_upper(claim[1], sharp, loose, slack)


# ==== verify.replay.timings
# A benchmark's figures and gates, from its raw samples. See docs/timing.md.

UNTIMED = "that the timed samples were measured, and the errors of the timed kernels"
_MAIN = "host"
_BLOCKS = 5
_PERCENTILES = {"p10": 10, "median": 50, "p90": 90, "p95": 95}
_CLOSE = Fraction(1, 2**40)


def recheck_timing(report: Json, certificate: Json, log: Log) -> None:
    own = (certificate["backend"], certificate["provenance"]["device"], certificate["inputs"])
    log.require(
        (report["backend"], report["device"], report["inputs"]) == own,
        "its timing is of another case or device",
    )
    log.require(report["runs"], "its timing has no run")
    for run in report["runs"]:
        _run(report, run, log)
        tried = [c for c in run["candidates"] if c["kernel"] == certificate["kernel"]]
        verdicts = {candidate["verdict"] for candidate in tried} - {None}
        log.require(verdicts == {"pass"}, "its kernel did not pass when it was timed")
    failed = [
        found["kernel"] for found in report.get("inspections", []) if found["verdict"] == "fail"
    ]
    log.require(certificate["kernel"] not in failed, "its kernel failed an inspection")
    log.leave(UNTIMED)


def _agrees(claim: Json, value: Fraction) -> bool:
    return abs(bound(claim) - value) <= _CLOSE * value


def _percentile(samples: list[int], share: int) -> Fraction:
    ordered = sorted(samples)
    below, beyond = divmod(Fraction(share * (len(ordered) - 1), 100), 1)
    return ordered[below] + beyond * (ordered[below + bool(beyond)] - ordered[below])


def _quantiles(timing: Json, log: Log) -> dict[str, Fraction]:
    samples = [*itertools.chain(*timing["blocks"])]
    if len(timing["blocks"]) != _BLOCKS or not all(type(s) is int and s > 0 for s in samples):
        raise ValueError("a timing's samples are not five blocks of nanoseconds")
    found = {name: _percentile(samples, share) for name, share in _PERCENTILES.items()}
    for name, value in found.items():
        log.require(_agrees(timing[name], value), f"a timing's {name} is not its samples'")
    return found


def _resampled(control: Json, ours: Json) -> tuple[Fraction, Fraction]:
    """The interval. Draws that differ only in their order are counted together."""
    draws = itertools.product(range(_BLOCKS), repeat=_BLOCKS)
    ratios = []
    for draw, count in collections.Counter(tuple(sorted(draw)) for draw in draws).items():
        top, bottom = (
            Fraction(statistics.median(s for n in draw for s in timing["blocks"][n]))
            for timing in (control, ours)
        )
        ratios.append((top / bottom, count))
    ordered = [ratio for ratio, count in sorted(ratios) for _ in range(count)]
    return ordered[len(ordered) // 40], ordered[-1 - len(ordered) // 40]


def _beats(ours: Json, control: Json) -> bool:
    """In accuracy."""
    each = zip(ours["errors"], control["errors"], strict=True)
    pairs = [(a[name], b[name]) for a, b in each for name in ("frobenius", "max_abs")]
    no_worse = all(bound(a[0]) <= bound(b[1]) for a, b in pairs)
    return no_worse and any(bound(a[1]) < bound(b[0]) for a, b in pairs)


def _run(report: Json, run: Json, log: Log) -> None:
    rows = run["rows"]
    entrants = [run["candidates"][row["candidate"]] for row in rows]
    found = [{name: _quantiles(t, log) for name, t in row["timings"].items()} for row in rows]
    controls = [n for n, entrant in enumerate(entrants) if entrant["role"] == "control"]
    least = _quantiles(run["copy"], log)["median"] * report["least_bytes"] / report["copy_bytes"]
    _choices(run["candidates"], entrants, log)
    for pair in run.get("pairs", []):
        median = statistics.median(pair["differences"])
        log.require(pair["median"] == median, "a paired difference is not its samples'")
    for row, entrant, own in zip(rows, entrants, found, strict=True):
        medians = [_percentile(block, 50) for block in row["timings"][_MAIN]["blocks"]]
        log.require(
            _agrees(row["drift"], max(medians) / min(medians)), "a drift is not its samples'"
        )
        share = least / own[_MAIN]["median"]
        log.require(
            _agrees(row["bandwidth_share"], share), "a share of the bandwidth is not its own"
        )
        contested = {name for name in own for n in controls if name in found[n]}
        log.require(row["speedups"].keys() == contested, "a speed-up is missing")
        gates = None
        for name, claim in row["speedups"].items():
            time, best = min((found[n][name]["median"], n) for n in controls if name in found[n])
            low, high = _resampled(rows[best]["timings"][name], row["timings"][name])
            due = {"median": time / own[name]["median"], "low": low, "high": high}
            holds = claim["control"] == best and all(_agrees(claim[k], v) for k, v in due.items())
            log.require(holds, "a speed-up is not that over the fastest control")
            if name == _MAIN and entrant["role"] == "kernel":
                gates = {
                    "median": 10 * own[name]["median"] <= 9 * time,
                    "interval": low > 1,
                    "p95": row["timings"][name]["p95"] <= rows[best]["timings"][name]["p95"],
                    "accuracy": _beats(entrant, entrants[best]),
                }
        log.require(row["gates"] == gates, "a gate's outcome does not follow from the samples")


def _choices(candidates: Json, entrants: Json, log: Log) -> None:
    """Each kernel and kind of launch that passed has one row: that of its best pilot."""
    best: dict[tuple[str, str], Json] = {}
    piloted = [candidate for candidate in candidates if candidate["pilot"]]
    for candidate in sorted(piloted, key=lambda candidate: _percentile(candidate["pilot"], 50)):
        best.setdefault((candidate["kernel"], candidate["launch"]), candidate)
    due = [
        c for c in best.values() if c["verdict"] == "pass" or c["role"] in ("proof", "yardstick")
    ]
    holds = len(due) == len(entrants) and all(candidate in entrants for candidate in due)
    log.require(holds, "the timed configurations are not those that passed, with the best pilots")


# ==== verify.replay.grids
# The binary formats.

class Grid(NamedTuple):
    precision: int
    top: int  # The largest exponent.

    @property
    def unit(self) -> Fraction:
        return power_of_two(-self.precision)

    @property
    def eta(self) -> Fraction:
        """The least subnormal number."""
        return power_of_two(2 - self.top - self.precision)

    @property
    def largest(self) -> Fraction:
        return power_of_two(self.top + 1) - power_of_two(self.top + 1 - self.precision)

    def underflow(self, flush: bool) -> Fraction:
        """Twice the most that one operation can lose to underflow."""
        return power_of_two(2 - self.top) if flush else self.eta

    def contains(self, other: "Grid") -> bool:
        return self.precision >= other.precision and self.top >= other.top

    def ulp(self, size: Fraction) -> Fraction:
        least = 1 - self.top
        return power_of_two(max(exponent_of(size) if size else least, least) + 1 - self.precision)

    def miss(self, value: Fraction) -> Fraction:
        """The distance to the nearest finite number of the format."""
        size, largest = abs(value), self.largest
        ulp = self.ulp(size)
        return size - largest if size > largest else min(size % ulp, -size % ulp)


GRIDS = {
    "float64": Grid(53, 1023),
    "float32": Grid(24, 127),
    "float16": Grid(11, 15),
    "bfloat16": Grid(8, 127),
}


# ==== verify.replay.cells
# The witnessed elements of one output, held against their recomputed truth and allowance.

_UNDERFLOW_MATTERS = TWO**-20


class Recomputed(NamedTuple):
    """What an operation finds of one output, from the witness alone."""

    truth: dict[int, list[Span]]  # By row, at the witnessed columns.
    allowance: dict[int, list[Span]]
    peak: dict[int, Fraction]  # No correct kernel holds a larger number on the way to that row.
    norm_allowance: Span | None
    outer: dict[int, list[Span]] | None = None  # If errors fail only past these.
    is_distribution: bool = False
    unshared: dict[int, list[Span]] | None = None  # Each element's own, beside its row's factor.
    must_beat_zeros: bool = False  # Even within [accept].
    is_enclosed_in_norm: bool = False  # So a radius may pass its own element's allowance.


class View(NamedTuple):
    """One element, given one span around its truth."""

    truth: Span
    size: Span
    error: Span
    ulp: Span
    limit: Span  # Within it an error passes.
    outer: Span  # Past it one fails.


class Cell(NamedTuple):
    row: int
    column: int
    value: Fraction
    centre: Fraction  # The leading word of the prover's ball.
    allowance: Fraction
    sharp: View  # From all that is known. A claim that this contradicts is false.
    loose: View  # From the ball and the prover's roundings. No honest claim is wider.


Measure = Callable[[Cell, View], Span]


def gathered(
    cells: list[Cell], gather: Callable[[Iterable[Span]], Span], measure: Measure
) -> tuple[Span, Span]:
    """Over the sharp views, and over the loose ones."""
    sharp = gather(measure(cell, cell.sharp) for cell in cells)
    return sharp, gather(measure(cell, cell.loose) for cell in cells)


class Subject:
    """One output of a certificate, with its part of the witness."""

    def __init__(self, certificate: Json, witness: Json, index: int, log: Log) -> None:
        self.claims, self.shown = certificate["outputs"][index], witness["outputs"][index]
        settings, self._log = certificate["settings"], log
        self.grid: Grid = GRIDS[self.claims["dtype"]]
        self.storage: Grid = GRIDS[settings["storage"]]
        self.range = TWO ** min(
            g.top for g in (self.grid, self.storage, GRIDS[settings["accumulate"]])
        )
        self.flush: bool = settings["flush"] == "true"
        self.height, self.width = int(settings["rows"]), int(settings["columns"])
        self.accept = {key: rational(text) for key, text in (certificate["accept"] or {}).items()}
        self.input, self.input_norm = witness["input"], bounds(witness["input_norm"])
        self.rows: list[int] = self.shown["rows"]
        self.columns: list[int] = witness.get("columns") or list(range(self.width))
        self.is_whole = len(self.rows) * len(self.columns) == self.height * self.width
        self.by_element = not self.accept or bool({"max_abs", "max_ulp"} & self.accept.keys())

    def require(self, holds: object, fault: str) -> None:
        label = f"{self.claims['name']} at theta {self.claims['theta']}"
        self._log.require(holds, f"{label}: {fault}")

    def agrees(self, holds: object, field: str) -> None:
        self.require(holds, f"{field} is not what its witness gives")

    def leave(self, what: str) -> None:
        self._log.leave(what)

    def plane(self, name: str) -> list[float]:
        """Row after row. What is not finite is stored as text."""
        rows = self.shown[name]
        if [len(row) for row in rows] != [len(self.columns)] * len(self.rows):
            raise ValueError(f"the witness's {name!r} has the wrong shape")
        return [float(number) for row in rows for number in row]


def read_cells(subject: Subject, found: Recomputed) -> list[Cell]:
    """Those whose value and ball are finite."""
    if not 0 <= subject.shown["scale"] <= 1023:
        raise ValueError("the scale is out of range")
    unit, cells, astray = TWO ** -subject.shown["scale"], [], []
    limits = ("allowance", "allowance" if found.outer is None else "outer")
    planes = [subject.plane(name) for name in ("values", "high", "low", "radius", *limits)]
    # The prover lowers its scale to make room for a wild output, and underflows at that scale.
    wildest = max(filter(math.isfinite, map(abs, planes[0])), default=0.0)
    dust = DUST * min(max(unit, TWO ** (exponent_of(Fraction(wildest or 1)) - 1018)), 1)
    in_norm = found.norm_allowance.high if found.is_enclosed_in_norm and found.norm_allowance else 0
    for index, (*words, allowed, most) in enumerate(zip(*planes, strict=True)):
        if not all(map(math.isfinite, words)):
            continue
        row, at = subject.rows[index // len(subject.columns)], index % len(subject.columns)
        column = subject.columns[at]
        value, (high, low, radius) = Fraction(words[0]), (Fraction(w) * unit for w in words[1:])
        allowance = bound(allowed) * (unit if math.isfinite(allowed) else 1)
        outer = allowance if most == allowed else bound(most) * (unit if most < math.inf else 1)
        sharp = ball = Span(high + low - radius, high + low + radius)
        subject.require(
            radius >= 0 and outer >= allowance and not subject.grid.miss(value),
            "a witness is impossible",
        )
        if row in found.truth:
            truth, place = found.truth[row][at], f"row {row}, column {column}"
            if truth.meets(ball):
                sharp = Span(max(truth.low, ball.low), min(truth.high, ball.high))
            else:
                astray.append(f"the truth at {place} lies outside the prover's enclosure")
            derived = found.allowance[row][at]
            due = narrowed(subject, derived, distance(NOTHING, ball), 1)
            if radius > max(derived.high, in_norm):
                astray.append(f"the enclosure at {place} is wider than any that the prover makes")
            if due.high > due.low * (1 + _UNDERFLOW_MATTERS) and not subject.accept:
                subject.leave("what allowances grant for underflow, which is only bounded")
            if allowance < BEYOND and not due.meets(point(allowance)):
                astray.append(f"the allowance at {place} does not follow from its formula")
            if found.outer is not None:
                due = narrowed(subject, found.outer[row][at], distance(NOTHING, ball), 1)
                is_vast = 2 * (due.high + abs(high)) >= LARGEST * unit
                if not (due.meets(point(outer)) or (outer == BEYOND and is_vast)):
                    astray.append(f"the bound for any order at {place} is not its formula's")
        pad, both = ROUNDED * abs(low) + dust, (allowance, outer)
        views = (
            _view(subject, value, sharp, both, NOTHING, NOTHING),
            _view(subject, value, Span(ball.low - pad, ball.high + pad), both, dust, unit),
        )
        cells.append(Cell(row, column, value, high, allowance, *views))
    for fault in astray[:1]:
        subject.require(False, fault + f" (and {len(astray) - 1} more)" * (len(astray) > 1))
    return cells


def narrowed(subject: Subject, allowance: Span, size: Span, elements: int) -> Span:
    """With one more rounding, if the result's type cannot hold every stored number."""
    if subject.grid.contains(subject.storage):
        return allowance
    underflow = subject.grid.underflow(subject.flush) * point(Fraction(elements)).root().high
    ends = zip(allowance, size, strict=True)
    widened = Span(*(a + subject.grid.unit * (a + y) + underflow for a, y in ends)).padded(SUMMED)
    return Span(min(widened.low, BEYOND), widened.high)


def _view(
    subject: Subject,
    value: Fraction,
    truth: Span,
    allowed: tuple[Fraction, Fraction],
    dust: Fraction,
    unit: Fraction,
) -> View:
    """With `dust`, the view is the loose one, of a prover that works in multiples of `unit`."""
    size = distance(NOTHING, truth).padded(8 * ROUNDED * bool(dust))
    ulp, accept = Span(*map(subject.grid.ulp, size)), subject.accept
    given = [point(accept["max_abs"])] if "max_abs" in accept else []
    given += [Span(*(accept["max_ulp"] * end for end in ulp))] if "max_ulp" in accept else []

    def limit_of(allowance: Fraction) -> Span:
        limit = Span(*map(min, zip(*given, strict=True))) if given else point(allowance)
        if dust:  # There a user's limit can leave the normal range, and is then rounded outward.
            limit = limit.padded(8 * ROUNDED, dust * (2**47 if given else 1))
            if limit.high >= LARGEST * unit:
                limit = Span(min(limit.low, LARGEST * unit) * bool(given), BEYOND)
        return limit

    limit = limit_of(allowed[0])
    outer = limit if allowed[0] is allowed[1] else limit_of(allowed[1])
    return View(truth, size, distance(value, truth), ulp, limit, outer)


# ==== verify.replay.distributions
# Rows that sum to 1: their error in the 1-norm, and the factor that each must share.

def recheck_distributions(subject: Subject, cells: list[Cell], found: Recomputed) -> str:
    """The verdict of the common factor alone."""
    l1, factor = subject.claims.get("row_l1"), subject.claims.get("common_factor")
    subject.agrees((l1 is not None) == found.is_distribution, "row_l1")
    has_factor = found.unshared is not None and not subject.accept
    subject.agrees((factor is not None) == has_factor, "common_factor")
    rows = collections.defaultdict(list)
    for cell in cells if l1 else ():
        rows[cell.row].append(cell)
    if l1:
        sums = [gathered(own, span_sum, lambda _, view: view.error) for own in rows.values()]
        sharp, loose = (span_max(pair[side] for pair in sums) for side in (0, 1))
        is_all = len(cells) == subject.height * subject.width and sharp.high < TWO**400
        holds = is_enclosure(l1, sharp, loose, SUMMED) if is_all else sharp.low <= bounds(l1).high
        most = bounds(subject.claims["max_abs"]).high * subject.width
        subject.agrees(holds and bounds(l1).low <= most, "row_l1")
    if not (factor and found.unshared is not None):
        return "pass"

    inside = all(0 <= column < subject.width for column in factor["columns"])
    subject.agrees(inside and 0 <= factor["row"] < subject.height, "common_factor")
    own = _unshared(subject, cells, found, found.unshared)
    clashes = {row: _clashes(members, own) for row, members in rows.items()}
    if factor["fits"] is False:
        pair = [cell for cell in rows[factor["row"]] if cell.column in factor["columns"]]
        subject.agrees(_clashes(pair, own), "common_factor")
    elif factor["fits"] is not None:
        subject.agrees(factor["fits"] is True and not any(clashes.values()), "common_factor")
    return {True: "pass", False: "fail", None: "undecided"}[factor["fits"]]


def _unshared(
    subject: Subject, cells: list[Cell], found: Recomputed, derived: dict[int, list[Span]]
) -> dict[tuple[int, int], Fraction]:
    """The finite ones, by row and column."""
    places = [(row, column) for row in subject.rows for column in subject.columns]
    unit, at = TWO ** -subject.shown["scale"], {j: n for n, j in enumerate(subject.columns)}
    pairs = zip(places, subject.plane("unshared"), strict=True)
    stated = {place: Fraction(x) * unit for place, x in pairs if x != math.inf}
    for cell in (cell for cell in cells if cell.row in derived):
        row, own = cell.row, derived[cell.row][at[cell.column]]
        outer = (found.outer or found.allowance)[row][at[cell.column]]
        ends = zip(own, narrowed(subject, outer, cell.loose.size, 1), outer, strict=True)
        due = Span(*(min(a + (wide - plain), BEYOND) for a, wide, plain in ends))
        due = Span(own.low, due.high * (1 + SUMMED))
        if not due.meets(point(stated.get((row, cell.column), BEYOND))):
            subject.require(False, f"the unshared allowance in row {row} is not its formula's")
            break
    return stated


def _clashes(cells: list[Cell], own: dict[tuple[int, int], Fraction]) -> bool:
    """Whether no factor fits them, wherever their truths lie."""
    least, most = NOTHING - BEYOND, BEYOND
    for cell in cells:
        truth, slack = cell.sharp.truth, own.get((cell.row, cell.column))
        if slack is not None and truth.low > 0:
            least = max(least, min((cell.value - slack) / end for end in truth))
            most = min(most, max((cell.value + slack) / end for end in truth))
    return least > most


# ==== verify.replay.sums
# The sums over all elements that a witness states, and the norms that follow from them.

def recheck_sums(subject: Subject, cells: list[Cell]) -> None:
    shown, whole = subject.shown, subject.is_whole
    sums: dict[str, Measure] = {
        "error_squares": lambda _, view: view.error.squared(),
        "truth_squares": lambda _, view: view.size.squared(),
    }
    if all(cell.allowance < BEYOND for cell in cells):
        sums["allowance_squares"] = lambda cell, view: point(cell.allowance).squared()
    for name, measure in sums.items():
        sharp, loose = gathered(cells, span_sum, measure)
        claim, loose = bounds(shown[name]), loose.root().padded(SUMMED, _dust(subject))
        if name == "allowance_squares":  # Only its upper end is a bound that anything rests on.
            sharp = Span(sharp.low, BEYOND)
        holds = claim.meets(sharp) and loose.low**2 <= claim.low and claim.high <= loose.high**2
        subject.agrees(holds if whole else sharp.low <= claim.high, f"the sum of {name}")
    blind = span_sum(c.sharp.size.squared() for c in cells if c.sharp.size.high <= c.allowance)
    subject.agrees(blind.low <= bounds(shown["blind_squares"]).high, "the sum of blind_squares")
    largest = span_max(cell.sharp.size for cell in cells)
    subject.agrees(largest.low <= bounds(shown["largest_truth"]).high, "largest_truth")

    squares, most = bounds(shown["error_squares"]), bounds(subject.claims["max_abs"])
    spread = Span(most.low**2, subject.claims["elements"] * most.high**2)
    subject.agrees(squares.meets(spread), "the sum of error_squares")
    shares = shown["error_shares"] or [1]
    subject.agrees(min(shares) >= 0 and abs(sum(shares) - 1) < 1e-7, "the sum of error_shares")

    own = input_squares(subject, map(int, subject.input), subject.columns).root()
    whole = len(subject.input) * len(subject.columns) == subject.height * subject.width
    stated, loose = subject.input_norm, own.padded(SUMMED, _dust(subject))
    tight = loose.low <= stated.low <= own.high and stated.high <= loose.high
    holds = own.low <= stated.high and (tight or not whole)
    subject.agrees(holds, "the input's norm")


def _dust(subject: Subject) -> Fraction:
    """What underflow in the prover can add to a norm over all elements."""
    return Fraction(16 * subject.height * subject.width, 2**1074)


def input_squares(subject: Subject, rows: Iterable[int], columns: Iterable[int]) -> Span:
    wanted = set(columns)
    pairs = (
        pair for r in rows for pair in zip(subject.columns, subject.input[str(r)], strict=True)
    )
    numbers = (Fraction(x) for column, x in pairs if column in wanted and x != "-inf")
    return point(exact_sum(x * x for x in numbers))


def recheck_in_norm(subject: Subject, found: Recomputed) -> None:
    shown, claims = subject.shown, subject.claims
    error, truth = (bounds(shown[f"{name}_squares"]).root() for name in ("error", "truth"))
    limit = bound(shown["norm_allowance"])
    squares = bounds(shown["allowance_squares"])
    passable = min(limit, squares.root().high if squares.high < BEYOND else BEYOND)
    for name, size in (("frobenius", subject.input_norm), ("relative", truth)):
        due = error.over(size)
        low, high = claims[name]
        sound = bound(low) <= due.low and min(due.high, BEYOND) <= bound(high)
        subject.agrees(sound and is_enclosure(claims[name], due), name)
        most = point(min(point(passable).over(size).high, BEYOND) * (1 - ROUNDED))
        claim = claims[f"{name}_allowance"]
        subject.agrees(is_upper(claim, most, slack=4 * ROUNDED), f"{name}_allowance")

    # A narrower result's term rests on the enclosure as it was before any row was refined.
    if found.norm_allowance and (
        subject.grid.contains(subject.storage) or not claims["refined_rows"]
    ):
        size = truth.padded(NOTHING, _dust(subject))
        due = narrowed(subject, found.norm_allowance, size, claims["elements"])
        subject.agrees(due.meets(point(limit)), "the allowance in norm")


# ==== verify.replay.audited
# The figures of an output's audited rows.

def recheck_audit(subject: Subject, cells: list[Cell]) -> None:
    claims = subject.claims["audit"]
    rows, columns = set(claims["rows"]), set(claims.get("columns") or range(subject.width))
    subject.agrees(
        claims["rows"] == sorted(rows)
        and columns <= set(subject.columns)
        and claims["bits"] == [256, 384]
        and 0 <= claims["proved_bits"] <= 384
        and 0 <= claims["window_difference"] <= 1e-65
        and 0 <= claims["mpmath_rows"] <= len(rows) == claims["cone"]["levels"][0],
        "audit",
    )
    if not rows <= set(subject.rows):
        subject.agrees(subject.shown["capped"], "audit.rows")
        subject.leave("the audit's figures, whose rows the witness has no room for")
        return

    def floor(_: Cell, view: View) -> Span:
        """The distance to the grid moves no faster than the truth."""
        low, high = view.truth
        miss = subject.grid.miss((low + high) / 2)
        return Span(max(miss - (high - low), NOTHING), miss + 2 * (high - low))

    audited = [cell for cell in cells if cell.row in rows and cell.column in columns]
    size = input_squares(subject, rows, columns).root()

    def figures(measure: Measure) -> dict[str, tuple[Span, Span]]:
        squares = gathered(audited, span_sum, lambda cell, view: measure(cell, view).squared())
        found = {
            "frobenius": [span.root().over(size) for span in squares],
            "max_abs": list(gathered(audited, span_max, measure)),
        }
        wider = subject.claims["refined_rows"] and Span(NOTHING, BEYOND)  # As the audit saw them.
        return {
            field: (Span(min(sharp.low, BEYOND), sharp.high), wider or loose)
            for field, (sharp, loose) in found.items()
        }

    for field, due in figures(lambda _, view: view.error).items():
        subject.agrees(is_enclosure(claims[field], *due, SUMMED), f"audit.{field}")
    for field, due in figures(floor).items():
        subject.agrees(is_upper(claims["floor"][field], *due, SUMMED), f"audit.floor.{field}")


# ==== verify.replay.figures
# An output's figures, recomputed from its witnessed elements.

def floats_hash(numbers: list[float]) -> str:
    return hashlib.sha256(struct.pack(f"<{len(numbers)}d", *numbers)).hexdigest()


def is_bounded(subject: Subject, cells: list[Cell]) -> bool:
    """Whether the output and its truth are finite throughout."""
    witnessed = len(cells) == len(subject.rows) * len(subject.columns)
    return witnessed and bounds(subject.shown["error_squares"]).high < BEYOND


def recheck_figures(subject: Subject, cells: list[Cell], found: Recomputed) -> None:
    _counts(subject, cells)
    if len(found.peak) == subject.height and 4 * max(found.peak.values()) < subject.range:
        _without_overflow(subject, cells)
    elif not (is_bounded(subject, cells) and all(cell.allowance < BEYOND for cell in cells)):
        subject.leave("whether overflow excuses what is not finite, or leaves it without a bound")
    if not is_bounded(subject, cells):
        subject.leave("the figures of an output that is not finite, or whose truth is not")
        return
    if not subject.is_whole:
        subject.leave(
            "elements outside the witnessed ones, and so the sums over all and the outputs' hashes"
        )
    elif (values := subject.plane("values")) and all(map(math.isfinite, values)):
        subject.agrees(floats_hash(values) == subject.claims["sha256"], "sha256")
    _extremes(subject, cells)
    recheck_sums(subject, cells)
    recheck_in_norm(subject, found)
    _worst(subject, cells)
    if subject.claims["audit"] is not None:
        recheck_audit(subject, cells)


def _without_overflow(subject: Subject, cells: list[Cell]) -> None:
    """Nothing can overflow, so every bound is finite, and a value that is not fails."""
    spoiled = sum(not math.isfinite(value) for value in subject.plane("values"))
    bounded = sum(cell.allowance < BEYOND for cell in cells)
    subject.agrees(
        bounded + spoiled == len(subject.rows) * len(subject.columns), "an unbounded element"
    )
    subject.agrees(spoiled <= subject.claims["violations"], "violations")


def _covers(claim: Json, cells: list[Cell], measure: Measure, attained: bool) -> bool:
    """Of a maximum. Unless it is attained in these cells, they give only a lower bound."""
    sharp, loose = gathered(cells, span_max, measure)
    if not attained:
        return sharp.low <= bounds(claim).high
    return is_enclosure(claim, sharp, loose, SUMMED)


def _counts(subject: Subject, cells: list[Cell]) -> None:
    claims, nearest = subject.claims, subject.shown["nearest"]
    count, outside, unsettled = claims["elements"], claims["violations"], claims["undecided"]
    subject.agrees(count == subject.height * subject.width, "elements")
    subject.agrees(0 <= claims["refined_rows"] <= subject.height, "refined_rows")
    subject.agrees(min(outside, unsettled) >= 0 and outside + unsettled <= count, "violations")
    unseen, held = count - len(cells), cells if subject.by_element else []

    def beyond(view: View) -> bool:
        return view.error.low > view.outer.high

    def inside(view: View) -> bool:
        return view.error.high <= view.limit.low < BEYOND

    def widened(view: View) -> View:
        return view._replace(error=view.error.padded(8 * ROUNDED))

    surely_out = sum(beyond(widened(cell.loose)) for cell in held)
    maybe_out = sum(not cell.sharp.error.high <= cell.sharp.outer.low < BEYOND for cell in held)
    subject.agrees(surely_out <= outside <= maybe_out + unseen, "violations")
    past = sum(cell.sharp.error.low > cell.sharp.limit.high for cell in held)
    subject.agrees(past <= outside + unsettled, "violations")
    if not subject.accept:  # An unbounded allowance proves nothing.
        subject.agrees(sum(c.allowance == BEYOND for c in held) <= outside + unsettled, "undecided")
    maybe_open = sum(not (beyond(v) or inside(v)) for v in (widened(c.loose) for c in held))
    subject.agrees(unsettled <= maybe_open + unseen, "undecided")
    if not outside + unsettled and not all(inside(cell.sharp) for cell in held):
        subject.leave("elements that lie nearer their limit than the replay's precision")

    def gap(cell: Cell, inward: Fraction) -> Fraction:
        return subject.grid.ulp(abs(cell.value) * (1 - inward))

    def may_be_nearest(cell: Cell) -> bool:
        twice, wide = 2 * cell.sharp.error.low, gap(cell, NOTHING)
        return twice < wide or (twice == wide and not cell.value / wide % 2)

    least = sum(2 * widened(cell.loose).error.high < gap(cell, ROUNDED) for cell in cells)
    most = sum(map(may_be_nearest, cells)) + unseen
    share = claims["correctly_rounded"]
    subject.agrees(least <= nearest <= most and share == nearest / count, "correctly_rounded")


def _extremes(subject: Subject, cells: list[Cell]) -> None:
    """The witness holds the rows in which each of these is largest, unless it says otherwise."""
    attained = subject.shown["extremes"] or subject.is_whole
    if not attained:
        subject.leave("the largest errors, whose rows the witness has no room for")
    figures: dict[str, Measure] = {
        "max_abs": lambda _, view: view.error,
        "max_ulp": lambda _, view: view.error.over(view.ulp),
    }
    if all(cell.allowance < BEYOND for cell in cells):
        figures["error_over_allowance"] = lambda _, view: view.error.over(view.limit)
    for name, measure in figures.items():
        subject.agrees(_covers(subject.claims[name], cells, measure, attained), name)

    largest = span_max(point(cell.allowance) for cell in cells)
    limit = bound(subject.shown["norm_allowance"])
    most = point(min(largest.high, limit))
    claim = subject.claims["max_abs_allowance"]
    holds = is_upper(claim, most, slack=SUMMED) if attained else most.low <= bound(claim)
    subject.agrees(holds, "max_abs_allowance")


def _worst(subject: Subject, cells: list[Cell]) -> None:
    claim = subject.claims["worst"]
    place = (claim["row"], claim["column"])
    cell = next((cell for cell in cells if (cell.row, cell.column) == place), None)
    if cell is None:
        subject.agrees(not (subject.shown["extremes"] or subject.is_whole), "worst")
        return
    subject.agrees(claim["value"] == cell.value, "worst.value")
    subject.agrees(claim["truth"] == float(cell.centre), "worst.truth")
    subject.agrees(is_upper(claim["allowance"], point(cell.allowance)), "worst.allowance")
    # An estimate, made at no scale, so that each word may have underflowed.
    error = cell.loose.error.padded(SUMMED, 2 * Fraction(1, 2**1074))
    ulp = subject.grid.ulp(abs(Fraction(float(cell.centre))))
    ulps = error.over(point(ulp)).padded(SUMMED, Fraction(1, 2**1074))
    holds = (
        ulps.high > LARGEST if claim["ulps"] is None else ulps.meets(point(bound(claim["ulps"])))
    )
    subject.agrees(holds, "worst.ulps")
    ratio = cell.loose.error.over(cell.loose.limit).padded(SUMMED, Fraction(1, 2**1068))
    subject.agrees(bounds(subject.claims["error_over_allowance"]).low <= ratio.high, "worst")


# ==== verify.replay.shapes
# What a witness must look like, before anything is computed from it.

WITNESSED_ELEMENTS = 8192  # Over all the outputs of a case.
WHOLE_ELEMENTS = 2048  # A case with no more is witnessed whole.
# Whole rows that prove sampled columns. The most wanted row alone may reach the second.
PACKED_NUMBERS, PACKED_IN_ONE_ROW = 1 << 15, 1 << 17
_NARROW = 64  # Rows of so many columns are never sampled.


def require_rows(table: Json, height: int) -> None:
    """Its keys are distinct rows, so that as many as `height` are all of them."""
    if not all(key == str(int(key)) and 0 <= int(key) < height for key in table):
        raise ValueError("the witness holds a row that the case does not have")


def require_floats(numbers: Json, count: int) -> None:
    if list(map(type, numbers)) != [float] * count:
        raise ValueError("a row of the witness has the wrong length, or holds no numbers")


def require_witness(certificate: Json, witness: Json) -> None:
    height, width = (int(certificate["settings"][key]) for key in ("rows", "columns"))
    require_rows(witness["input"], height)
    if is_sampled := "columns" in witness:
        columns = witness["columns"]
        if columns != sorted({j for j in columns if type(j) is int and 0 <= j < width}):
            raise ValueError("the witnessed columns are repeated or out of range")
        if width <= _NARROW or height * width * len(witness["outputs"]) <= WHOLE_ELEMENTS:
            raise ValueError("the witness leaves out columns that it has room for")
        width = len(columns)
    for row in witness["input"].values():
        require_floats([0.0 if x == "-inf" else x for x in row], width)
    outputs, wanted = witness["outputs"], witness["wanted"]
    for index, shown in enumerate(outputs):
        rows, room = shown["rows"], WITNESSED_ELEMENTS // (width * len(outputs))
        if rows != sorted(wanted[index * len(wanted) // len(outputs)]):
            raise ValueError("the witnessed rows are not the wanted ones")
        if rows != sorted({row for row in rows if type(row) is int and 0 <= row < height}):
            raise ValueError("the witnessed rows are repeated or out of range")
        is_short = shown["capped"] or not shown["extremes"]
        is_whole = height * width * len(outputs) <= WHOLE_ELEMENTS and not is_sampled
        if (is_short or is_whole) and len(rows) < min(height, room):
            raise ValueError("the witness leaves out rows that it has room for")


# ==== verify.replay.verdicts
# One certificate's verdicts, from its witness.

# An operation's own part: recheck(certificate, witness, log) has an item for each output.
Rechecks = Mapping[str, Callable[[Json, Json, Log], list[Recomputed]]]

GRAVITY = ("fail", "undecided", "pass")
NEVER_RECHECKED = (
    "that the named kernel and device made these outputs",
    "estimates, hints and other text",
    "a function's probes and its second run",
)


def recheck_certificate(certificate: Json, witness: Json, rechecks: Rechecks, log: Log) -> None:
    outputs, function = certificate["outputs"], certificate["function"]
    require_witness(certificate, witness)
    found = rechecks[certificate["operation"]](certificate, witness, log)
    log.require(len(outputs) == len(witness["outputs"]), "the witness is of other outputs")
    log.require(len(outputs) == len(found) or witness["faults"], "an output is missing")
    criterion = "accept" if certificate["accept"] else "derived"
    log.require(certificate["criterion"] == criterion, "criterion and accept disagree")
    log.require(certificate["accept"] == witness["accept"], "accept is not the witness's")

    verdicts = ["fail"] if witness["faults"] or (function and function["probes"]["failure"]) else []
    for index in range(len(outputs)):
        subject = Subject(certificate, witness, index, log)
        cells = read_cells(subject, found[index])
        log.rows += len(found[index].truth.keys() & set(subject.rows))
        if not found[index].truth.keys() >= set(subject.rows):
            log.leave("the truth and allowance of rows whose cones the witness does not hold")
        recheck_figures(subject, cells, found[index])
        of_rows = recheck_distributions(subject, cells, found[index])
        verdicts.append(min(_ruling(subject, cells, found[index]), of_rows, key=GRAVITY.index))
        stated = subject.claims["verdict"]
        subject.require(stated == verdicts[-1], f"the verdict is {verdicts[-1]}, not {stated}")
    verdict = min(verdicts, key=GRAVITY.index)
    log.require(log.verdict == verdict, f"the verdict is {verdict}, not {log.verdict}")

    log.require(
        bool(function) == (":" in (certificate["kernel"] or "")), "function and kernel disagree"
    )
    for what in NEVER_RECHECKED[: 2 + bool(function)]:
        log.leave(what)
    log.leave("the precision that Arb and mpmath reached, and how many rows Arb narrowed")


def _ruling(subject: Subject, cells: list[Cell], found: Recomputed) -> str:
    """The rule of docs/verdicts.md. Norms are compared by their squares."""
    shown, claims = subject.shown, subject.claims
    error, truth = bounds(shown["error_squares"]), bounds(shown["truth_squares"])
    allowed = bound(shown["norm_allowance"]) ** 2
    sizes = {"frobenius": subject.input_norm.squared(), "relative": truth}
    limits = [
        Span(*(subject.accept[name] ** 2 * end for end in size))
        for name, size in sizes.items()
        if name in subject.accept
    ] + [point(allowed)] * (not subject.accept)
    if claims["violations"] or any(error.low > limit.high for limit in limits):
        return "fail"
    shows_something = (
        (subject.accept and (2 * error.high < truth.low or not found.must_beat_zeros))
        or 2 * bounds(shown["largest_truth"]).high <= min(subject.grid.eta, subject.storage.eta)
        or 2 * min(bounds(shown["blind_squares"]).high, allowed) < truth.low
    )
    proved = is_bounded(subject, cells) and all(error.high <= limit.low for limit in limits)
    return "pass" if proved and shows_something and not claims["undecided"] else "undecided"


# ==== verify.replay.command
# A whole replay, and its report.

_EXITS = {"pass": 0, "fail": 1, "undecided": 3}
_MOST_FAULTS = 8  # Shown for one certificate.
_MOST_NAMES = 4
_SHARED_BYTES = 1 << 20  # A larger packet takes seconds, which repays starting processes.


class Replay(NamedTuple):
    packet: Packet
    files: Log
    entries: list[Log]

    @property
    def is_damaged(self) -> bool:
        return any(log.faults for log in (self.files, *self.entries))

    @property
    def verdict(self) -> str:
        if self.is_damaged:
            return "fail"
        return min((log.verdict for log in self.entries), key=GRAVITY.index)

    def headline(self) -> str:
        if self.is_damaged:
            return "FAIL: the packet is damaged"
        state = "the packet is whole, and all that could be recomputed agrees"
        if self.verdict == "pass":
            return f"PASS: {state}"
        count = sum(log.verdict == self.verdict for log in self.entries)
        return f"{self.verdict.upper()}: {state}; but {count} of its verdicts are '{self.verdict}'"

    def details(self) -> list[str]:
        lines = [f"  {fault}" for fault in self.files.faults]
        width = max((len(log.name) for log in self.entries), default=0)
        for log in self.entries:
            state = "DIFFERS" if log.faults else log.verdict
            repeated = f"; repeated: {log.repeated}" * bool(log.repeated)
            lines.append(f"{log.name:{width}}  {state:9}  rows recomputed: {log.rows:,}{repeated}")
            lines += [f"  {fault}" for fault in log.faults[:_MOST_FAULTS]]
        left: dict[str, list[str]] = {}
        for log in (self.files, *self.entries):
            for what in log.left:
                left.setdefault(what, []).extend([log.name] * (log is not self.files))
        lines += ["", "Not rechecked:"] * bool(left)
        for what, names in left.items():
            lines.append(f"- {what}")
            if 0 < len(names) < len(self.entries):
                more = f", and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
                lines.append(f"  in {', '.join(names[:_MOST_NAMES])}{more}")
        return lines


def replay(
    folder: Path,
    rechecks: Rechecks,
    track: Callable[[Collection[Json]], Iterable[Json]] = iter,
) -> Replay:
    """`track` may show progress. Raises Unreadable."""
    files = Log(str(folder))
    packet, parts = open_packet(folder, files), []
    for entry in packet.manifest["entries"] if packet.manifest else []:
        if set(names := files_of(entry)) <= packet.files.keys():
            parts.append((entry, Packet(None, {name: packet.files[name] for name in names})))
    is_large = sum(map(len, packet.files.values())) > _SHARED_BYTES
    with closing(logs_of(functools.partial(_logged, rechecks), parts, is_large)) as logs:
        return Replay(packet, files, [next(logs) for _ in track(parts)])


def _logged(rechecks: Rechecks, part: tuple[Json, Packet]) -> Log:
    entry, packet = part
    log = Log(str(entry.get("case")))
    try:
        _entry(packet, entry, rechecks, log)
    except MALFORMED as error:
        log.faults.append(f"it is malformed: {in_words(error)}")
    return log


def require_listed(entry: Json, certificate: Json, log: Log) -> None:
    log.require(
        (certificate["case"], certificate["backend"]) == (entry["case"], entry["backend"])
        and entry["kernel"] in (None, certificate["kernel"]),
        "the certificate is of another case or kernel than the manifest says",
    )


def _entry(packet: Packet, entry: Json, rechecks: Rechecks, log: Log) -> None:
    certificate, witness = packet.read(entry["certificate"]), packet.read(entry["witness"])
    log.name += f" ({certificate['kernel'] or 'saved output'} on {certificate['backend']})"
    log.verdict = certificate["verdict"]
    require_listed(entry, certificate, log)
    if function := certificate["function"]:
        log.require(entry["repeatable"] == function["repeatable"], "repeatable is stated two ways")
    if certificate["operation"] not in rechecks:
        raise Unreadable(f"this version has no operation {certificate['operation']!r}")
    recheck_certificate(certificate, witness, rechecks, log)
    if entry["timing"]:
        recheck_timing(packet.read(entry["timing"]), certificate, log)


def run_script(rechecks: Rechecks) -> int:
    """`python replay.py [DIR]`. DIR is the script's own folder unless it is given."""
    arguments = sys.argv[1:] or [str(Path(sys.argv[0]).parent)]
    try:
        if len(arguments) > 1 or arguments[0].startswith("-"):
            raise Unreadable("usage: python replay.py [DIR]")
        found = replay(Path(arguments[0]), rechecks)
    except (Unreadable, OSError) as error:
        print(f"error: {_plain(str(error))}", file=sys.stderr)
        return 2
    with suppress(BrokenPipeError), sys.stdout:
        print(*map(_plain, (found.headline(), "", *found.details())), sep="\n")
    return _EXITS[found.verdict]


def _plain(line: str) -> str:
    """In ASCII, with escapes in place of whatever a terminal would obey."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in line)


# ==== verify.operations.filter.replay.exact
# A filter's exact coefficients, and the decimal arithmetic that the replay works in.

def decimals(digits: int, rounding: str) -> decimal.Context:
    return decimal.Context(digits, rounding, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


PRECISE = decimals(95, decimal.ROUND_HALF_EVEN)
UPWARD = decimals(38, decimal.ROUND_CEILING)
FINELY_UPWARD = decimals(95, decimal.ROUND_CEILING)


def as_decimal(value: Fraction) -> Decimal:
    """Rounded in the current context."""
    return Decimal(value.numerator) / value.denominator


class Coefficients(NamedTuple):
    """C_k is numerators[k] over denominators[k]. Of width 1, it is that multiple of I."""

    width: int
    denominators: list[int]
    numerators: list[list[list[int]]]

    @property
    def degree(self) -> int:
        return len(self.denominators) - 1


def read_coefficients(lines: Json) -> tuple[Coefficients, str]:
    """With their hash. In hexadecimal: the width, then each denominator with its numerators."""
    (width,), *rows = ([int(word, 16) for word in line.split()] for line in lines)
    if not rows or any(len(row) != 1 + width**2 or row[0] < 1 for row in rows):
        raise ValueError("the coefficients have the wrong shape")
    matrices = [[row[at : at + width] for at in range(1, len(row), width)] for row in rows]
    digest = hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
    return Coefficients(width, [row[0] for row in rows], matrices), digest


# ==== verify.operations.filter.replay.cone
# The influence cone of some rows, and their truth.
#
# A node is one part (value or derivative) of one row.

_MOST_PRODUCTS = 50_000_000  # Several times what `verify certify` puts in a witness.

Vector = list[Decimal]


def cone_levels(evidence: Json, rows: list[int], depth: int) -> list[list[int]]:
    """The rows at each distance, along stored entries. A row that the witness lacks raises."""
    matrices = [m for m in (evidence["operator"], evidence["direction"]) if m is not None]
    levels, seen = [rows], set(rows)
    for _ in range(depth):
        reached = {j for row in levels[-1] for m in matrices for j in m[str(row)][0]}
        levels.append(sorted(reached - seen))
        seen |= reached
    return levels


class _Node(NamedTuple):
    roundings: int  # That its sparse products can add to a term.
    links: list[tuple[int, Decimal, Decimal, Decimal]]  # Source, weight, envelope, underflow.


class Cone:
    """The nodes that some rows depend on at one theta, nearest first."""

    def __init__(
        self,
        settings: Json,
        witness: Json,
        rows: list[int],
        theta: Fraction,
        depth: int,
        context: decimal.Context = PRECISE,
    ) -> None:
        evidence, self._context = witness["evidence"], context
        self.parts = 1 if evidence["direction"] is None else 2
        self.channels = int(settings["columns"])
        flush, kinds = settings["flush"] == "true", (settings["storage"], settings["accumulate"])
        with decimal.localcontext(UPWARD):  # More than one operation can lose to underflow.
            self.loss = as_decimal(max(GRIDS[kind].underflow(flush) for kind in kinds) + DUST)

        levels = cone_levels(evidence, rows, depth)
        order = [row for level in levels for row in level]
        self.ends = [0]  # The nodes within distance d are the first ends[d + 1].
        for level in levels:
            self.ends.append(self.ends[-1] + self.parts * len(level))
        places = {row: self.parts * place for place, row in enumerate(order)}
        self.nodes = [node for row in order for node in self._row(evidence, row, theta, places)]
        self.x = [[Decimal(float(x)) for x in witness["input"][str(row)]] for row in order]
        if any(len(row) != self.channels for row in self.x):
            raise ValueError("a row of the input has the wrong length")

    def _row(
        self, evidence: Json, row: int, theta: Fraction, places: dict[int, int]
    ) -> list[_Node]:
        a, e = (
            {} if matrix is None else dict(zip(*matrix[str(row)], strict=True))
            for matrix in (evidence["operator"], evidence["direction"])
        )
        value, along = [], []
        with decimal.localcontext(self._context):
            at = as_decimal(theta)
            for column in (a.keys() | e.keys()) & places.keys():  # The last level reads nothing.
                own, moved = Decimal(float(a.get(column, 0))), Decimal(float(e.get(column, 0)))
                envelope = UPWARD.next_plus(abs(own) + abs(at * moved))
                loss = self.loss * (4 + 3 * abs(at) + 2 * abs(moved))
                weight = own + at * moved if moved else own  # Without a direction, exact.
                value.append((places[column], weight, envelope, UPWARD.plus(loss)))
                if moved:
                    along.append((places[column], moved, UPWARD.abs(moved), 2 * self.loss))
        if self.parts == 1:
            return [_Node(len(a), value)]
        slope = [(source + 1, weight, size, slip) for source, weight, size, slip in value]
        return [_Node(len(a) + len(e) + 3, value), _Node(len(a) + 2 * len(e) + 3, slope + along)]

    def require_affordable(
        self, polynomial: Coefficients, offset: int, slowness: float = 1
    ) -> None:
        work = [0]
        for node in self.nodes:
            work.append(work[-1] + (len(node.links) + polynomial.width) * self.channels)
        steps = self.ends[offset + 1 : offset + polynomial.degree + 2]
        if sum(work[end] for end in steps) * slowness > _MOST_PRODUCTS:
            raise ValueError("the witness asks for more work than any that verify writes")

    def centres(self, polynomial: Coefficients) -> tuple[list[Vector], Fraction]:
        """The truth of the nearest nodes, and a bound on its error over the magnitude.

        A term meets at most n roundings on its way, each of a relative u = 1e-94 at most, so the
        error is at most 2 n u M. It is zero if nothing was rounded.
        """
        state: list[Vector] = []
        zeros = [Decimal(0)] * self.channels
        with decimal.localcontext(PRECISE) as context:
            for k in range(polynomial.degree, -1, -1):
                term, out = times_coefficient(polynomial, k, Decimal), []
                for index in range(self.ends[k + 1]):
                    total = zeros if index % self.parts else term(self.x[index // self.parts])
                    for source, weight, _, _ in self.nodes[index].links if state else ():
                        total = [t + weight * y for t, y in zip(total, state[source])]  # noqa: B905
                    out.append(total)
                state = out
            rounded = context.flags[decimal.Inexact] or self.parts == 2
        longest = max(len(node.links) for node in self.nodes) + polynomial.width
        return state, Fraction(2 * (polynomial.degree + 1) * (longest + 8) * rounded, 10**94)


def times_coefficient(
    polynomial: Coefficients, k: int, number: Callable[[int], Decimal]
) -> Callable[[Vector], Vector]:
    """x -> x C_k^T, in the current context."""
    matrix = [[number(n) / polynomial.denominators[k] for n in r] for r in polynomial.numerators[k]]
    if polynomial.width == 1:
        return lambda x: [matrix[0][0] * y for y in x]
    return lambda x: [sum(map(mul, row, x), Decimal(0)) for row in matrix]


# ==== verify.operations.filter.replay.allowance
# The allowance on a cone's rows. docs/allowance.md has the recursions.

# The prover inflates each step by its own roundings. Over a witness's work they stay below this.
_INFLATION = Fraction(1, 2**22)


class _Sizes(NamedTuple):
    """Upper bounds, for each node."""

    magnitude: list[Vector]  # M
    reach: list[Vector]  # M + R, where R leaves out underflow.
    underflow: Vector  # For all channels at once, and more than the prover charges.


class Recursion:
    def __init__(self, cone: Cone, settings: Json, evidence: Json) -> None:
        self.cone, self.by_powers = cone, settings["order"] != "horner"
        self.storage, self.accumulate = GRIDS[settings["storage"]], GRIDS[settings["accumulate"]]
        self.stores = 7 if cone.parts == 2 else 3 if evidence["input_is_stored"] else 4
        flush, kinds = settings["flush"] == "true", (self.storage, self.accumulate)
        self.least = self.storage.underflow(flush) / 2
        self.peak = Decimal(0)  # Of all that a correct kernel may hold on the way to these rows.
        with decimal.localcontext(UPWARD):
            spill = max(kind.underflow(flush) / kind.unit for kind in kinds)
            self.spill = as_decimal(spill * max(Fraction(1), bound(evidence["gain"])))

    def _cost(self, sums: int, stores: int) -> tuple[Decimal, Decimal]:
        """gamma, and a bound on the underflow of so many roundings, over `spill`."""
        extra = 0 if self.accumulate.contains(self.storage) else 2
        with decimal.localcontext(PRECISE):
            growth = (1 + as_decimal(self.accumulate.unit)) ** (sums + extra)
            if self.storage != self.accumulate:
                growth *= (1 + as_decimal(self.storage.unit)) ** stores
            return growth - 1, max(growth - 1, sums * as_decimal(self.storage.unit)) * growth

    def given(self) -> _Sizes:
        zeros = [Decimal(0)] * self.cone.channels
        x = [
            part
            for row in self.cone.x
            for part in (list(map(UPWARD.abs, row)), zeros)[: self.cone.parts]
        ]
        return _Sizes(x, x, [self.cone.loss] * len(x))

    def sizes(
        self, polynomial: Coefficients, x: _Sizes, offset: int, degree: int
    ) -> tuple[_Sizes, list[Vector]]:
        """After one polynomial, within `offset` of the rows; and the terms above `degree`.

        A state is M, then M + R, which is (1 + g) (P (M + R) + |X| |C|^T), then the tail.
        Above `degree` the tail is M itself, and is left out.
        """
        q, width, loss = self.cone.channels, polynomial.width, self.cone.loss
        costs = {n: self._cost(n + width + 2, self.stores) for n in {n for n, _ in self.cone.nodes}}
        state: list[Vector] = []
        lost: Vector = []
        zeros, later = [Decimal(0)] * q, Decimal(0)
        with decimal.localcontext(UPWARD):
            growths = {n: 1 + g for n, (g, _) in costs.items()}
            tops = [max(reach) for reach in x.reach]
            for k in range(polynomial.degree, -1, -1):
                term = times_coefficient(polynomial, k, lambda n: Decimal(abs(n)))
                largest = max(abs(n) for row in polynomial.numerators[k] for n in row)
                row_sum = Decimal(width * largest) / polynomial.denominators[k]
                spill = self.spill * (1 + later * self.by_powers)
                peaks = [max(lanes[q : 2 * q]) for lanes in state]
                if k == degree:
                    state = [lanes + lanes[:q] for lanes in state]
                out, spilled = [], []
                for index, (roundings, links) in enumerate(
                    self.cone.nodes[: self.cone.ends[k + offset + 1]]
                ):
                    fresh = term(x.magnitude[index]) if tops[index] else zeros
                    held = fresh if x.reach is x.magnitude else term(x.reach[index])
                    lanes = fresh + held if k > degree else fresh + held + zeros
                    under = x.underflow[index] * (row_sum + width * loss)
                    under += loss * (width * tops[index] + 2 * (len(links) + width + 2))
                    for source, _, envelope, slip in links if state else ():
                        lanes = [t + envelope * y for t, y in zip(lanes, state[source])]  # noqa: B905
                        under += (envelope + slip) * lost[source] + slip * peaks[source]
                    growth = growths[roundings]
                    lanes[q : 2 * q] = [growth * y for y in lanes[q : 2 * q]]
                    out.append(lanes)
                    spilled.append(growth * under + costs[roundings][1] * spill)
                state, lost, later = out, spilled, later + 2 * row_sum
                self.peak = max(self.peak, max(map(max, state)) + max(lost))

            count = polynomial.degree + 1
            summed, charge = self._cost(count * width + 2, count + 3)
            growth = 1 + summed * self.by_powers
            reach = [[growth * y for y in lanes[q : 2 * q]] for lanes in state]
            lost = [growth * under + charge * self.spill * self.by_powers + loss for under in lost]
            self.peak = max(self.peak * growth, max(map(max, reach)) + max(lost))
            if self.by_powers:
                step = max(growths[n] * sum(link[2] for link in ls) for n, ls in self.cone.nodes)
                size = max(tops) + max(x.underflow)
                self.peak = max(self.peak, size * max(step, Decimal(1)) ** polynomial.degree)
        return _Sizes([lanes[:q] for lanes in state], reach, lost), [s[2 * q :] for s in state]

    def evaluate(
        self,
        polynomial: Coefficients,
        stages: list[Coefficients],
        degree: int,
        dropped: list[Fraction],
    ) -> list[tuple[list[Span], list[Span]]]:
        """Truth and allowance for each nearest node. `dropped` bounds each part's tail in norm."""
        self.cone.require_affordable(polynomial, 0)
        centres, error = self.cone.centres(polynomial)
        whole, tails = self.sizes(polynomial, self.given(), 0, degree)
        staged, offset = self.given(), sum(stage.degree for stage in stages)
        for stage in stages:
            self.cone.require_affordable(stage, offset := offset - stage.degree)
            staged = self.sizes(stage, staged, offset, stage.degree)[0]

        def rounding(sizes: _Sizes, node: int) -> list[Fraction]:
            """The difference keeps over 14 of its 38 digits, for any work that is affordable."""
            pairs = zip(sizes.reach[node], sizes.magnitude[node], strict=True)
            return [bound(UPWARD.subtract(reach, magnitude)) for reach, magnitude in pairs]

        found = []
        for node, row in enumerate(centres):
            radii = [error * bound(size) for size in whole.magnitude[node]]
            signed = [bound(y.copy_abs()) * (-1 if y < 0 else 1) for y in row]
            truth = [Span(y - r, y + r) for y, r in zip(signed, radii, strict=True)]
            tail = [min(bound(size), dropped[node % self.cone.parts]) for size in tails[node]]
            allowed, under = list(map(add, rounding(whole, node), tail)), whole.underflow[node]
            if stages:
                allowed = list(map(max, allowed, rounding(staged, node)))
                under = max(under, staged.underflow[node])
            spans = [Span(a + self.least, a + self.least + bound(under)) for a in allowed]
            found.append((truth, [span.padded(_INFLATION) for span in spans]))
        return found


# ==== verify.operations.filter.replay.rows
# The truth and the allowance of witnessed rows. Kernels of one case share what rows they can.

# By row and part: the truth, the allowance, and a bound on every number on the way.
Nodes = dict[tuple[int, int], tuple[list[Span], list[Span], Fraction]]


class _Known(NamedTuple):
    data: dict[int, str]  # All that each row of a cone has put in.
    nodes: Nodes


@functools.lru_cache(maxsize=16)
def _known(*_all_but_the_data: object) -> _Known:
    return _Known({}, {})


def recompute_rows(
    certificate: Json,
    witness: Json,
    call: int,
    polynomials: list[Coefficients],
    dropped: list[Fraction],
) -> Nodes:
    """At the theta of one call. `polynomials` has the whole one, and then any stages."""
    settings, evidence, (whole, *stages) = certificate["settings"], witness["evidence"], polynomials
    rows, degree = evidence["rows"][call], certificate["plan"]["degree"]
    depth = max(whole.degree, sum(stage.degree for stage in stages))
    facts = [evidence[key] for key in ("polynomials", "input_is_stored", "gain")]
    known = _known(json.dumps([settings, call, degree, facts]), *dropped)

    # Where two witnesses agree on every row that both hold, a row has the same cone in both.
    tables = [t for t in (witness["input"], evidence["operator"], evidence["direction"]) if t]
    reached = itertools.chain(*cone_levels(evidence, rows, depth))
    data = {row: json.dumps([table[str(row)] for table in tables]) for row in reached}
    if any(known.data.get(row, text) != text for row, text in data.items()):
        known = _Known({}, {})
    parts = range(len(dropped))
    if fresh := [row for row in rows if (row, 0) not in known.nodes]:
        cone = Cone(settings, witness, fresh, rational(settings["theta"].split()[call]), depth)
        recursion = Recursion(cone, settings, evidence)
        each = recursion.evaluate(whole, stages, degree, dropped)
        found = [(*node, bound(recursion.peak)) for node in each]
        known.data.update(data)
        known.nodes.update(zip(itertools.product(fresh, parts), found, strict=True))
    return {place: known.nodes[place] for place in itertools.product(rows, parts)}


# ==== verify.operations.filter.replay.tails
# The planner's tail sums and degrees, from its bounds a_k on coefficients and b_k on powers.

_NEAR = Fraction(1, 10**30)  # The planner's own sums have 40 digits.
_PARTS = ("truncation", "encoding", "rounding", "underflow")
_MOST_FACTORISED = 4_000_000  # Of the coefficients' count times the cube of their width.


def recheck_plan(plan: Json, evidence: Json, parts: int, log: Log) -> list[Decimal]:
    """Returns the bound on the dropped tail over the norm of X, for each part."""
    sizes, budget = read_sizes(evidence["norms"]), rational(plan["budget"])
    powers = [[read_sizes(row) for row in kind] for kind in evidence["powers"]]
    log.require(plan["full_degree"] == len(sizes) - 1, "plan.full_degree is not the polynomial's")
    for claim, kind in zip(plan["bounds"], powers, strict=True):
        name = recheck_degree(claim, [tail_sums(sizes, row) for row in kind], budget, parts, log)
        log.require(_follows_its_law(claim, plan["kappa"], kind[0]), f"{name}'s powers are not its")

    chosen = {(b["name"], b["balanced"]): b["degree"] for b in plan["bounds"]}
    degree = chosen[plan["bound"], plan["balanced"]]
    log.require(plan["degree"] == degree == min(chosen.values()), "plan.degree is not the least")

    best = (
        list(map(min, zip(*(kind[part] for kind in powers), strict=True))) for part in range(parts)
    )
    dropped = [tail_sums(sizes, row)[degree] for row in best]
    recheck_totals(plan, dropped, log)
    log.leave("the bounds on the operator's powers, and on rounding in norm, which need all of it")
    return dropped


def recheck_degree(
    claim: Json, tails: list[list[Decimal]], budget: Fraction, parts: int, log: Log
) -> str:
    """That it is the least within the budget. Returns the bound's name."""
    name, degree = (
        f"the {'balanced ' * bool(claim['balanced'])}{claim['name']} bound",
        claim["degree"],
    )
    worst = [bound(max(at)) for at in zip(*tails, strict=True)]
    least = all(tail * (1 + _NEAR) > budget for tail in worst[:degree])
    log.require(degree >= 0 and worst[degree] <= budget, f"{name} exceeds the budget")
    log.require(least, f"{name} allows a lower degree")
    for field, row in zip(("truncation", "derivative_truncation"), tails[:parts], strict=False):
        log.require(_is_sum(claim[field], row[degree]), f"{name}'s {field} is not its tail sum")
    log.require(len(tails) >= parts, f"{name} lacks a part")
    return name


def recheck_totals(plan: Json, dropped: list[Decimal], log: Log) -> None:
    for totals, tail in zip((plan, plan["derivative"]), dropped, strict=False):
        log.require(_is_sum(totals["truncation"], tail), "a truncation is not its tail sum")
        total = span_sum(published_span(totals[name]) for name in _PARTS)
        log.require(is_upper(totals["total"], total), "a total is not the sum of its parts")


def norm_allowance(total: Json, size: Span) -> Span | None:
    if not size.low or bound(total) == BEYOND:
        return None
    low, high = published_span(total)
    return Span(low * size.low, high * size.high).padded(ROUNDED)


def published_span(claim: Json) -> Span:
    """Around the number that was rounded up to this binary64."""
    value = bound(claim)
    least = min(value, Fraction(2**1024)) * (1 - Fraction(1, 2**52)) - Fraction(1, 2**1074)
    return Span(max(least, Fraction(0)), value)


def read_sizes(texts: Json) -> list[Decimal]:
    sizes = list(map(Decimal, texts))
    if not all(size >= 0 for size in sizes):
        raise ValueError("a bound on a norm is negative")
    return sizes


def tail_sums(sizes: list[Decimal], powers: list[Decimal]) -> list[Decimal]:
    """[m] bounds the sum of a_k b_k over k > m."""
    with decimal.localcontext(FINELY_UPWARD):
        terms = [a * b for a, b in zip(sizes, powers, strict=True)]
        return list(itertools.accumulate(terms[:0:-1], initial=Decimal(0)))[::-1]


def _is_sum(claim: Json, tail: Decimal) -> bool:
    return is_upper(claim, point(bound(tail)))


def _follows_its_law(claim: Json, kappa: Json, powers: list[Decimal]) -> bool:
    """Three of the bounds are K kappa r^k, for their theorem's constant K and some r."""
    with decimal.localcontext(PRECISE):
        two = Decimal(2)
        constants = {"norm": Decimal(1), "crouzeix": two, "crouzeix-palencia": 1 + two.sqrt()}
        if claim["name"] == "power" or len(powers) < 2 or (claim["balanced"] and kappa is None):
            return powers[0] == 1
        # The certificate holds kappa rounded up, and it is a power of two.
        spread = 2 ** (int(kappa).bit_length() - 1) if claim["balanced"] else 1
        factor = constants[claim["name"]] * spread
        due = itertools.accumulate([powers[1] / factor] * (len(powers) - 1), operator.mul)
        return (
            powers[0] == 1
            and (not claim["balanced"] or spread <= kappa <= spread * (1 + 2.0**-52))
            and all(
                abs(factor * r - b) <= b.scaleb(-30) for r, b in zip(due, powers[1:], strict=True)
            )
        )


def recheck_norms(polynomial: Coefficients, norms: Json, log: Log) -> None:
    if (polynomial.degree + 1) * polynomial.width**3 > _MOST_FACTORISED:
        log.leave("the bounds on the norms of so many wide coefficients")
        return
    each = zip(polynomial.numerators, polynomial.denominators, read_sizes(norms), strict=True)
    for k, (matrix, denominator, size) in enumerate(each):
        holds = _is_norm_bound(matrix, denominator, size)
        log.require(holds, f"the norm of C_{k} exceeds the planner's bound")


def _is_norm_bound(matrix: list[list[int]], denominator: int, size: Decimal) -> bool:
    """|C|_2 <= a if I - C C^T / a^2 is positive definite.

    Elimination that meets only positive pivots proves that of a matrix within 1e-85 of the given
    one (Higham, Accuracy and Stability of Numerical Algorithms, chapter 10). The shift covers it.
    """
    if not size or not any(map(any, matrix)):
        return not any(map(any, matrix))
    with decimal.localcontext(PRECISE):
        unit = [[n / (size * denominator) for n in row] for row in matrix]
        diagonal = 1 - Decimal("1e-60")
        rest = [
            [diagonal * (i == j) - sum(map(operator.mul, p, q)) for j, q in enumerate(unit)]
            for i, p in enumerate(unit)
        ]
        while rest:
            (pivot, *top), *below = rest
            if pivot <= 0:
                return False
            shares = [entry / pivot for entry in top]
            rest = [[b - row[0] * s for b, s in zip(row[1:], shares, strict=True)] for row in below]
    return True


# ==== verify.operations.filter.replay.series_plan
# A series' region, tail and degree. docs/series-bounds.md has the formulas.

class SeriesRegion(NamedTuple):
    centre: Fraction
    scale: Fraction
    delta: Fraction
    radius: Decimal
    lead: Decimal
    slope: Decimal
    kappa: Decimal

    def powers(self, degree: int) -> list[list[Decimal]]:
        """Bounds on each P_k, and on its derivative."""
        gap = 1 - abs(self.delta) / Fraction(self.radius) ** 2
        values, slopes, last = [Decimal(1)], [Decimal(0)], Decimal(1)
        with decimal.localcontext(FINELY_UPWARD):
            level = as_decimal(2 / gap) if gap > 0 else Decimal(degree)
            for k in range(1, degree + 1):
                slopes.append(self.slope * last * min(Decimal(k * k), (2 * k - 1) * level))
                last *= self.radius
                values.append(self.lead * last)
        return [values, slopes]


def recheck_series_plan(
    certificate: Json, evidence: Json, parts: int, log: Log
) -> tuple[SeriesRegion, list[Decimal]]:
    """With the bound on the dropped tail over the norm of X, for each part."""
    plan, settings = certificate["plan"], certificate["settings"]
    named = (plan["bound"], plan["balanced"])
    (claim,) = (b for b in plan["bounds"] if (b["name"], b["balanced"]) == named)
    region = _series_region(claim, evidence, log)
    if "interval" in settings:
        low, high = map(rational, settings["interval"].split())
        due = ((low + high) / 2, (high - low) / 2, Fraction(1))
        log.require(region[:3] == due, "the basis is not the interval's")
    if region.delta > 0:
        half = region.scale * point(region.delta).root().low
        ends = [float(region.centre - half), float(region.centre + half)]
    log.require(plan["interval"] == (ends if region.delta > 0 else None), "the interval differs")
    log.require(plan["function"] == settings.get("function"), "the plan is of another function")
    log.require(plan["kappa"] == claim["kappa"], "kappa is stated two ways")

    sizes = read_sizes(evidence["norms"])
    log.require(plan["full_degree"] == len(sizes) - 1, "plan.full_degree is not the polynomial's")
    log.require(plan["degree"] == claim["degree"], "plan.degree is not its region's")
    each = zip(region.powers(len(sizes) - 1), read_sizes(evidence["remainder"]), strict=True)
    with decimal.localcontext(FINELY_UPWARD):
        tails = [[(t + rest) * region.kappa for t in tail_sums(sizes, row)] for row, rest in each]
    recheck_degree(claim, tails, rational(plan["budget"]), parts, log)
    dropped = [row[plan["degree"]] for row in tails[:parts]]
    recheck_totals(plan, dropped, log)
    log.leave("a series' regions, and its bounds on rounding, which need all of the operator")
    return region, dropped


def _series_region(claim: Json, evidence: Json, log: Log) -> SeriesRegion:
    centre, scale, delta = (rational(claim[key]) for key in ("centre", "scale", "delta"))
    radius, kappa, along = read_sizes(evidence[key] for key in ("radius", "kappa", "along"))
    if scale <= 0 or kappa < 1 or not 0 < bound(radius) ** 2 >= abs(delta):
        raise ValueError("the region is impossible")
    for key, number in (("radius", radius), ("kappa", kappa)):
        log.require(is_upper(claim[key], point(bound(number))), f"the {key} is not the witness's")
    if evidence["rectangle"] is None:
        log.require(not delta and claim["rectangle"] is None, "a norm bounds only powers")
    else:
        words = [int(word, 16) for word in evidence["rectangle"]]
        low, high, height = map(Fraction, words[::2], words[1::2])
        x, y, r = max(high - centre, centre - low) / scale, height / scale, bound(radius)
        a, b = (r + delta / r) / 2, (r - delta / r) / 2
        holds = x <= a and 0 <= y <= b and (x * b) ** 2 + (y * a) ** 2 <= (a * b) ** 2
        log.require(low <= high and holds, "the ellipse does not hold the rectangle")
        for stated, end, sign in zip(
            claim["rectangle"], (low, high, height), (-1, 1, 1), strict=True
        ):
            slack = abs(end) * ROUNDED + Fraction(1, 2**1074)
            holds = (
                abs(end) > LARGEST
                if stated is None
                else 0 <= sign * (Fraction(stated) - end) <= slack
            )
            log.require(holds, "the rectangle is not the witness's")
    lead = Decimal("0.5" if evidence["rectangle"] is None else 1)
    with decimal.localcontext(FINELY_UPWARD):
        return SeriesRegion(
            centre, scale, delta, radius, lead, along * as_decimal(1 / scale), kappa
        )


# ==== verify.operations.filter.replay.series_rows
# A series' truth on a cone's rows, and the same sum in absolute values.

_KEPT_DIGITS = 95
_MOST_DIGITS = 20_000

Links = list[list[tuple[int, Decimal]]]  # For each node, the sources and weights of S.


def _clenshaw(
    cone: Cone,
    degree: int,
    links: Links,
    back: Decimal,
    term: Callable[[int], Callable[[Vector], Vector]],
) -> list[Vector]:
    state: list[Vector] = []
    older, zeros = state, [Decimal(0)] * cone.channels
    for k in range(degree, -1, -1):
        fresh, out = term(k), []
        for index in range(cone.ends[k + 1]):
            total = zeros
            for source, weight in links[index] if state else ():
                total = [t + weight * y for t, y in zip(total, state[source])]  # noqa: B905
            own = zeros if index % cone.parts else fresh(cone.x[index // cone.parts])
            each = zip(total, older[index] if older else zeros, own, strict=True)
            out.append([(t + t if k else t) + back * o + f for t, o, f in each])
        older, state = state, out
    return state


def series_truth(
    settings: Json,
    witness: Json,
    rows: list[int],
    theta: Fraction,
    polynomial: Coefficients,
    region: SeriesRegion,
) -> tuple[Cone, list[list[Span]]]:
    """Of the nearest nodes.

    No state of the sum in absolute values exceeds max |X| sum |C_k| g^degree, where g is what one
    step can gain. The precision is raised by that power, and n roundings cost 2 n u of it.
    """
    degree, cone = polynomial.degree, Cone(settings, witness, rows, theta, polynomial.degree)
    with decimal.localcontext(UPWARD):
        longest = max(sum((link[2] for link in node.links), Decimal(0)) for node in cone.nodes)
        step = (longest + as_decimal(abs(region.centre))) * as_decimal(2 / region.scale)
        more = (max(step + as_decimal(abs(region.delta)), Decimal(1)) ** degree).adjusted() + 1
    if more > _MOST_DIGITS:
        raise ValueError("the witness asks for more digits than any that verify writes")
    cone.require_affordable(polynomial, 0, 1 + more / 1000)
    context = decimals(_KEPT_DIGITS + more, decimal.ROUND_HALF_EVEN)
    if cone.parts == 2:
        cone = Cone(settings, witness, rows, theta, degree, context)
    with decimal.localcontext(context):
        inverse, shift = as_decimal(1 / region.scale), as_decimal(-region.centre / region.scale)
        links = [
            [(link[0], link[1] * inverse) for link in node.links] + [(index, shift)] * bool(shift)
            for index, node in enumerate(cone.nodes)
        ]
        back = as_decimal(-region.delta)
        centres = _clenshaw(
            cone, degree, links, back, lambda k: times_coefficient(polynomial, k, Decimal)
        )

    each = zip(polynomial.numerators, polynomial.denominators, strict=True)
    with decimal.localcontext(UPWARD):
        total = sum(
            Decimal(max(sum(map(abs, row)) for row in top)) / bottom for top, bottom in each
        )
        size = bound(total * max(abs(x) for row in cone.x for x in row))
    roundings = (degree + 1) * (max(map(len, links)) + polynomial.width + 12)
    error = 2 * roundings * size / 10 ** (_KEPT_DIGITS - 1)
    signed = ([bound(y.copy_abs()) * (-1 if y < 0 else 1) for y in row] for row in centres)
    return cone, [[Span(y - error, y + error) for y in row] for row in signed]


def series_magnitudes(
    cone: Cone, polynomial: Coefficients, region: SeriesRegion, numbers: list[Decimal]
) -> list[Vector]:
    """`numbers` are what the prover adds to each coefficient, each entry and the diagonal."""
    lifted, raised, diagonal = numbers
    with decimal.localcontext(UPWARD):
        inverse, links = as_decimal(1 / region.scale), []
        for index, node in enumerate(cone.nodes):
            first = index - index % cone.parts
            places = [first, *(link[0] for link in cone.nodes[first].links)]
            dust = [(at + part, raised) for at in places for part in range(index - first + 1)]
            links.append([(link[0], link[2] * inverse) for link in node.links])
            links[-1] += [*dust, (index, diagonal)]

        def term(k: int) -> Callable[[Vector], Vector]:
            bottom = polynomial.denominators[k]
            times = times_coefficient(polynomial, k, lambda n: abs(n) + lifted * bottom)
            return lambda x: times(list(map(abs, x)))

        return _clenshaw(cone, polynomial.degree, links, Decimal(1), term)


# ==== verify.operations.filter.replay.series
# The truth and the allowance of a series' witnessed rows.

_OWN_ROUNDINGS = Fraction(1, 2**22)  # Of the prover's sum in absolute values.


def is_foreign_function(certificate: Json) -> bool:
    """Such a result has no allowance."""
    is_foreign = certificate["function"] or not certificate["kernel"]
    return bool(is_foreign and "function" in certificate["settings"])


def recompute_series(
    certificate: Json,
    witness: Json,
    call: int,
    polynomial: Coefficients,
    region: SeriesRegion,
    outputs: list[Recomputed],
) -> None:
    """Fills the outputs of one theta."""
    plan, settings, evidence = certificate["plan"], certificate["settings"], witness["evidence"]
    if not (rows := evidence["rows"][call]):
        return
    theta, size = rational(settings["theta"].split()[call]), bounds(witness["input_norm"])
    cone, truths = series_truth(settings, witness, rows, theta, polynomial, region)
    growth, *numbers = read_sizes(evidence["by_element"] or ["0"])
    magnitudes = series_magnitudes(cone, polynomial, region, numbers) if numbers else None

    for part, (output, totals) in enumerate(zip(outputs, (plan, plan["derivative"]), strict=False)):
        beyond = bound(evidence["remainder"][part]) * bound(region.kappa) * size.high
        limit = (output.norm_allowance or Span(NOTHING, BEYOND)).padded(NOTHING, DUST)
        tail, under = (published_span(totals[name]) for name in ("truncation", "underflow"))
        rest = Span(*(x * (t + u) for x, t, u in zip(size, tail, under, strict=True)))
        for place, row in enumerate(rows):
            node = place * len(outputs) + part
            output.truth[row] = [Span(y.low - beyond, y.high + beyond) for y in truths[node]]
            output.allowance[row] = [limit] * cone.channels
            if magnitudes and size.low:
                sizes = (bound(growth) * bound(m) for m in magnitudes[node])
                own = (
                    Span(m + rest.low, m + rest.high).padded(_OWN_ROUNDINGS, DUST) for m in sizes
                )
                output.allowance[row] = [Span(*map(min, span, limit)) for span in own]


# ==== verify.operations.filter.replay.series_functions
# That the witness's polynomial is within its remainder of exp, or of the resolvent.

_MOST_DIGIT_PRODUCTS = 10**11
# With fewer than 1e9 roundings of a term, these keep its error below 1e-40 of a numerator's unit.
_GUARD_DIGITS = 60


def recheck_function(
    settings: Json, evidence: Json, polynomial: Coefficients, region: SeriesRegion, log: Log
) -> None:
    degree, (ratio,) = polynomial.degree, read_sizes([evidence["ratio"]])
    if polynomial.width != 1 or not ratio > 0 or bound(ratio) * bound(region.radius) >= 1:
        raise ValueError("the function's series is impossible")
    is_exp = settings["function"] == "exp"
    parameter = rational(settings["t" if is_exp else "alpha"])
    digits = _GUARD_DIGITS + max(0, -min(read_sizes(evidence["remainder"])[0].adjusted(), 0))
    with decimal.localcontext(FINELY_UPWARD):
        powers = region.powers(degree)
        digits += max(sum(row, Decimal(1)) for row in powers).adjusted()
    found = (_exp_terms if is_exp else _resolvent_terms)(parameter, region, degree, ratio, digits)
    if found is None:
        log.leave("the coefficients of a function whose series is so long")
        return

    terms, amplitude = found
    held = zip(polynomial.numerators, polynomial.denominators, strict=True)
    with decimal.localcontext(FINELY_UPWARD):
        errors = [
            as_decimal(abs(Fraction(term) - Fraction(top[0][0], bottom)))
            for term, (top, bottom) in zip(terms, held, strict=True)
        ]
        x = ratio * region.radius
        first, gap = amplitude * ratio * x**degree, 1 - x
        beyond = (region.radius * region.lead, region.slope * (degree + 1) ** 2 * (1 + x) / gap**2)
        for row, factor, claim in zip(
            powers, beyond, read_sizes(evidence["remainder"]), strict=True
        ):
            due = sum(e * b for e, b in zip(errors, row, strict=True)) + first * factor / gap
            holds = due <= claim * (1 + Decimal("1e-30"))
            log.require(holds, "the polynomial is not within its remainder of the function")


def _exp_terms(
    t: Fraction, region: SeriesRegion, degree: int, ratio: Decimal, digits: int
) -> tuple[list[Decimal], Decimal] | None:
    """The coefficients, to so many digits after the point; and Cauchy's m for |C_k| <= m ratio^k.

    The same sums in absolute values stay below exp(t centre + |tau|), which sets the precision.
    """
    tau, delta, wider = t * region.scale, region.delta, 1 / Fraction(ratio)
    digits += max(math.ceil((t * region.centre + abs(tau) * max(abs(delta), Fraction(1))) / 2), 0)
    if (4 * abs(tau) + degree + digits) * digits * min(digits, 100) > _MOST_DIGIT_PRODUCTS / 100:
        return None
    with decimal.localcontext(decimals(digits, decimal.ROUND_HALF_EVEN)):
        factor = as_decimal(t * region.centre).exp()
        found, half = [Decimal(0)] * (degree + 1) + [Decimal(1)], as_decimal(tau / 2)
        if tau:
            square, back = as_decimal(delta * tau * tau / 4), as_decimal(delta)
            found = [_bessel(half, square, k) for k in (degree + 1, degree)]
            for k in range(degree, 0, -1):
                found.append(k * found[-1] / half + back * found[-2])
        terms = [factor * found[-1], *(2 * factor * term for term in found[-2:0:-1])]
    with decimal.localcontext(FINELY_UPWARD):
        return terms, 2 * as_decimal(
            t * region.centre + abs(tau) * (wider + delta / wider) / 2
        ).exp()


def _bessel(half: Decimal, square: Decimal, k: int) -> Decimal:
    """half^k times the sum of square^m / (m! (k + m)!), until terms halve and are negligible."""
    total = term = largest = half**k / math.factorial(k)
    m, least = 0, Decimal(1).scaleb(-decimal.getcontext().prec)
    while 2 * abs(square) > (m + 1) * (k + m + 1) or abs(term) > abs(largest) * least:
        m += 1
        term = term * square / (m * (k + m))
        total, largest = total + term, max(largest, term, key=abs)
    return total


def _resolvent_terms(
    alpha: Fraction, region: SeriesRegion, degree: int, ratio: Decimal, digits: int
) -> tuple[list[Decimal], Decimal]:
    """C_0, and 2 C_0 v^k. No sum cancels."""
    middle, side = 1 - alpha * region.centre, alpha * region.scale
    square = middle**2 - region.delta * side**2
    with decimal.localcontext(FINELY_UPWARD):
        digits += max((as_decimal((1 - alpha) ** 2 / square).sqrt() + 1).adjusted(), 0)
        digits += max(-degree * region.radius.adjusted(), 0)  # v may be as large as 1 / radius.
    with decimal.localcontext(decimals(digits, decimal.ROUND_HALF_EVEN)):
        root = as_decimal(square).sqrt() * (1 if middle > 0 else -1)
        first, v = as_decimal(1 - alpha) / root, as_decimal(side) / (as_decimal(middle) + root)
        if abs(v) > ratio * (1 + Decimal("1e-50")):
            raise ValueError("the resolvent's coefficients decay more slowly than stated")
        terms, term = [first], 2 * first
        terms += [term := term * v for _ in range(degree)]
        return terms, 2 * abs(first)


# ==== verify.operations.filter.replay.recheck
# A filter's certificate against its witness.

def recheck_filter(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    plan, settings, evidence = certificate["plan"], certificate["settings"], witness["evidence"]
    names = ("value", "derivative")[: 1 + ("direction" in certificate["inputs"])]
    thetas, outputs = settings["theta"].split(), certificate["outputs"]
    _declarations(certificate, evidence, log)
    _require_matrices(evidence, int(settings["rows"]))
    labels = [(name, theta) for theta in thetas for name in names]
    log.require([(o["name"], o["theta"]) for o in outputs] in ([], labels), "the outputs' names")

    size, region, parts = bounds(witness["input_norm"]), None, len(names)
    if settings.keys() & {"function", "basis"}:
        region, tails = recheck_series_plan(certificate, evidence, parts, log)
    else:
        tails = recheck_plan(plan, evidence, parts, log)
    is_foreign = is_foreign_function(certificate)
    totals = [part["total"] for part in (plan, plan["derivative"]) if part] * len(thetas)
    limits = [point(BEYOND) if is_foreign else norm_allowance(total, size) for total in totals]
    found = [
        Recomputed({}, {}, {}, limit, must_beat_zeros=is_foreign, is_enclosed_in_norm=bool(region))
        for limit in limits
    ]
    if evidence["polynomials"] is None:
        log.leave("coefficients that the witness does not hold")
        return found
    polynomials = _polynomials(certificate, evidence, log)
    recheck_norms(polynomials[0], evidence["norms"], log)
    _hashes(certificate, witness, log)
    if region is None:
        _underflow_facts(certificate, witness, log)
    elif "function" in settings:
        recheck_function(settings, evidence, polynomials[0], region, log)
    else:
        log.require(not any(map(bound, evidence["remainder"])), "a polynomial has no remainder")

    dropped = [bound(tail) * size.high for tail in tails]
    for call in range(len(thetas)):
        own = found[call * parts : (call + 1) * parts]
        if region:
            recompute_series(certificate, witness, call, polynomials[0], region, own)
            continue
        nodes = recompute_rows(certificate, witness, call, polynomials, dropped)
        for (row, part), node in nodes.items():
            own[part].truth[row], own[part].allowance[row], own[part].peak[row] = node
    for output, recomputed in zip(outputs, found, strict=False):
        if output["audit"] and recomputed.truth.keys() >= set(output["audit"]["rows"]):
            _audited_cone(output["audit"], evidence, polynomials[0].degree, log)
    return found


def _declarations(certificate: Json, evidence: Json, log: Log) -> None:
    plan, settings = certificate["plan"], certificate["settings"]
    sloped = "direction" in certificate["inputs"]
    log.require(
        all(plan[key] == settings[key] for key in ("storage", "accumulate", "order"))
        and plan["flush"] is (settings["flush"] == "true")
        and plan["budget"] == settings["truncation"]
        and sloped == (plan["derivative"] is not None) == (evidence["direction"] is not None),
        "the plan is for other settings than the case's",
    )


def _require_matrices(evidence: Json, height: int) -> None:
    for matrix in filter(None, (evidence["operator"], evidence["direction"])):
        require_rows(matrix, height)
        for columns, values in matrix.values():
            require_floats(values, len(columns))
            if columns != sorted({j for j in columns if type(j) is int and 0 <= j < height}):
                raise ValueError("a row's columns are out of order or of range")


def _polynomials(certificate: Json, evidence: Json, log: Log) -> list[Coefficients]:
    """The whole one, and then any stages."""
    inputs, found = certificate["inputs"], []
    names = ["coefficients", *(name for name in inputs if name.startswith("stage "))]
    for name, lines in zip(names, evidence["polynomials"], strict=True):
        polynomial, digest = read_coefficients(lines)
        holds = "function" in certificate["settings"] or digest == inputs[name]
        log.require(holds, f"inputs.{name} is not the hash of the witness's")
        if polynomial.width not in (1, int(certificate["settings"]["columns"])):
            raise ValueError("the coefficients do not fit the input")
        found.append(polynomial)
    return found


def _hashes(certificate: Json, witness: Json, log: Log) -> None:
    """Of the inputs that the witness holds whole."""
    evidence, height, found = witness["evidence"], int(certificate["settings"]["rows"]), {}
    if len(witness["input"]) == height:
        found["input"] = floats_hash(
            [x for row in range(height) for x in witness["input"][str(row)]]
        )
    for name in ("operator", "direction"):
        if evidence[name] is not None and len(evidence[name]) == height:
            columns, values = zip(*(evidence[name][str(r)] for r in range(height)), strict=True)
            indices = [*itertools.accumulate(map(len, columns), initial=0)]
            indices += itertools.chain(*columns)
            data = [*itertools.chain(*values)]
            packed = struct.pack(f"<{len(indices)}i{len(data)}d", *indices, *data)
            found[name] = hashlib.sha256(packed).hexdigest()
    if {"input", "operator", "direction"} & certificate["inputs"].keys() - found.keys():
        log.leave("the hashes of inputs that the witness holds only in part")
    if "graph" in certificate["inputs"]:
        log.leave("that the operator is its graph's transform")
    for name, digest in found.items():
        holds = certificate["inputs"][name] == digest
        log.require(holds, f"inputs.{name} is not the hash of the witness's")


def _underflow_facts(certificate: Json, witness: Json, log: Log) -> None:
    """The two facts of the allowance that need all of an input, where the witness has it."""
    settings, evidence, e = (
        certificate["settings"],
        witness["evidence"],
        witness["evidence"]["direction"],
    )
    height, storage = int(settings["rows"]), GRIDS[settings["storage"]]
    if len(witness["input"]) == height:
        x = itertools.chain(*witness["input"].values())
        stored = storage == GRIDS["float64"] or not any(storage.miss(Fraction(y)) for y in x)
        log.require(stored == evidence["input_is_stored"], "the input's type is not as witnessed")
    if e is None:
        log.require(bound(evidence["gain"]) == 1, "the underflow's gain is too large")
    elif len(e) == height:
        sizes = [abs(rational(theta)) for theta in settings["theta"].split()]
        sizes += [abs(Fraction(value)) for _, values in e.values() for value in values]
        gain = max(Fraction(1), *sizes) * (1 + ROUNDED)
        log.require(bound(evidence["gain"]) <= gain, "the underflow's gain is too large")


def _audited_cone(audit: Json, evidence: Json, degree: int, log: Log) -> None:
    claim = audit["cone"]
    levels = cone_levels(evidence, audit["rows"], min(claim["depth"], degree))
    rows = [row for level in levels for row in level]
    log.require(
        claim["levels"] == list(map(len, levels))
        and claim["depth"] == len(levels) - 1
        and claim["complete"] is (claim["depth"] == degree)
        and claim["sha256"] == hashlib.sha256(struct.pack(f"<{len(rows)}q", *rows)).hexdigest(),
        "audit.cone is not the cone of the audited rows",
    )


# ==== verify.operations.rowwise.replay.rows
# The whole rows that a witness holds, and the depths that a case's settings give.

_CODES = {"float64": "d", "float32": "f", "float16": "e"}


def _unpacked(text: str, kind: str, width: int) -> list[float]:
    data = base64.b64decode(text, validate=True)
    if kind == "bfloat16":
        data, kind = b"".join(b"\0\0" + data[n : n + 2] for n in range(0, len(data), 2)), "float32"
    if len(data) != width * struct.calcsize(_CODES[kind]):
        raise ValueError("a packed row has the wrong length")
    return list(struct.unpack(f"<{width}{_CODES[kind]}", data))


def whole_rows(certificate: Json, witness: Json, log: Log) -> dict[int, list[float]]:
    """Held against the witnessed columns, and against the input's hash if they are all of it."""
    settings, evidence = certificate["settings"], witness["evidence"]
    height, width = int(settings["rows"]), int(settings["columns"])
    require_rows(evidence["rows"], height)
    rows = {
        int(r): _unpacked(text, evidence["type"], width) for r, text in evidence["rows"].items()
    }
    room = max(PACKED_NUMBERS // width, width <= PACKED_IN_ONE_ROW)
    due = {row for wanted in witness["wanted"] for row in wanted[:room]}
    log.require(rows.keys() == due, "the whole rows are not the most wanted ones")
    columns = witness.get("columns") or range(width)
    log.require(
        all(
            list(map(float, witness["input"][str(r)])) == [row[j] for j in columns]
            for r, row in rows.items()
        ),
        "the witness holds the input in two ways that differ",
    )
    if len(rows) == height:
        digest = floats_hash([x for row in range(height) for x in rows[row]])
        log.require(
            certificate["inputs"]["input"] == digest,
            "inputs.input is not the hash of the witness's",
        )
    else:
        log.leave("the hashes of inputs that the witness holds only in part")
    outputs = certificate["outputs"]
    log.require(
        [(o["name"], o["theta"]) for o in outputs] in ([], [("value", "0")]), "the outputs' names"
    )
    for audit in filter(None, (output["audit"] for output in outputs)):
        listed = struct.pack(f"<{len(audit['rows'])}q", *audit["rows"])
        cone = {"depth": 0, "complete": True, "levels": [len(audit["rows"])]}
        cone["sha256"] = hashlib.sha256(listed).hexdigest()
        log.require(audit["cone"] == cone, "audit.cone is not the cone of the audited rows")
    return rows


def sum_depths(certificate: Json, log: Log) -> tuple[int, int | None]:
    """That within which an error passes; and, if it is another, that past which it fails."""
    settings, plan = certificate["settings"], certificate["plan"]
    serial, declared = int(settings["columns"]) - 1, settings["depth"]
    if declared == "undeclared":
        passing = min(2 * (math.isqrt(serial) + 1), serial)
    else:
        passing = serial if declared == "any" else min(int(declared), serial)
    outer = serial if declared == "undeclared" and passing < serial else None
    log.require(
        (plan["depth"], plan["outer_depth"]) == (passing, outer),
        "the plan's depths are not the case's",
    )
    return passing, outer


def gamma_span(unit: Fraction, count: int) -> Span:
    """Around (1 + unit)^count - 1. The power has 80 digits, of which a few dozen are needed."""
    context = Context(80)
    base = context.add(1, context.divide(unit.numerator, Decimal(unit.denominator)))
    return point(bound(context.subtract(context.power(base, count), 1))).padded(SUMMED**4)


def stored_step(error: Span, size: Span, settings: Json) -> Span:
    """Half an ulp of the storage type, for a sum with this error and a truth of this size."""
    storage, sums = GRIDS[settings["storage"]], GRIDS[settings["accumulate"]]
    if storage.contains(sums):
        return point(Fraction(0))
    is_twice = sums.precision == 53 and storage.precision < 24
    half = (1 + GRIDS["float32"].unit / storage.unit * is_twice) / 2
    least = storage.underflow(True) / 2 * (settings["flush"] == "true")
    reaches = size.low + error.low, (size.high + error.high) * (1 + SUMMED)
    return Span(*(max(half * storage.ulp(reach), least) for reach in reaches))


def once_stored(error: Span, size: Span, settings: Json) -> Span:
    step = stored_step(error, size, settings)
    return Span(error.low + step.low, (error.high + step.high) * (1 + SUMMED * bool(step.high)))


# ==== verify.operations.scan.replay.choice
# The scores and the choice of a scan's plan, recomputed from the model in its witness.

_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}
_TILE_GROUPS = {32: 8, 128: 8, 256: 8, 512: 4, 1024: 2}  # The most in a sweep's thread.


def recheck_choice(certificate: Json, model: Json, log: Log) -> None:
    plan, settings = certificate["plan"], certificate["settings"]
    builds, scores, used = _allowed_builds(settings), {}, None
    if model is None:
        width = int(settings["columns"])
        usual = f"sweep-{next((t for t in (32, 128, 256) if width <= 16 * t), 512)}"
        chosen = usual if usual in builds else "general"
    else:
        content = {key: value for key, value in model.items() if key != "sha256"}
        log.require(json.loads(sealed(content)) == model, "the model's hash is not its content's")
        device = model["device"]["name"]
        used = {"name": model["name"], "sha256": model["sha256"], "device": device}
        used["is_this_device"] = device == certificate["provenance"]["device"]
        scores = _model_scores(settings, model, builds)
        chosen = min(scores, key=scores.__getitem__)
        chosen = chosen if scores[chosen] < 0.95 * scores["general"] else "general"
        log.leave("the model's times and its fit, which `verify model` repeats")
    log.require(plan["model"] == used, "the plan's model is not the witness's")
    keyed = {name.removeprefix("cub-"): score for name, score in scores.items()}
    log.require(plan["scores"] == keyed, "the plan's scores are not the model's")
    threads = None if chosen == "general" else int(chosen.partition("-")[2])
    log.require(
        (plan["kernel"], plan["threads"]) == (chosen, threads),
        f"the choice is {chosen}, and not the plan's",
    )
    if (certificate["kernel"], certificate["backend"]) == ("auto", "cuda"):
        ran = certificate["dispatch"].removeprefix("general in place of ")
        log.require(
            ran.replace(":", ";").split(";")[0] == chosen, "the dispatch is not of the choice"
        )


def _allowed_builds(settings: Json) -> dict[str, str]:
    """For each recipe that the guards allow, its key in a model. Ties go to the earlier."""
    width, offset, step = (int(settings[key]) for key in ("columns", "offset", "step"))
    if step != 1 or offset * _ITEM_BYTES[settings["storage"]] % 16 or width % 8:
        return {}
    found, padded = {}, 1 << (width // 8 - 1).bit_length()
    for threads, most in _TILE_GROUPS.items():
        if threads > 32 and width % (8 * threads) == 0:
            found[f"cub-{threads}"] = f"recipe-{threads}"
        groups = padded // threads
        if groups <= most if threads == 32 else 2 * width > 8 * threads:
            tile = f"{min(max(groups, 1), most)}{'+' * (groups > most)}"
            found[f"sweep-{threads}"] = f"sweep-{threads}x{tile}"
    return found


def _model_scores(settings: Json, model: Json, builds: dict[str, str]) -> dict[str, float]:
    """The formulas of docs/cost-model.md. Each product is rounded, and each sum once."""
    rows, width, storage = int(settings["rows"]), int(settings["columns"]), settings["storage"]
    processors, fitted = model["device"]["multiprocessors"], model["coefficients"]
    traffic = 2 * _ITEM_BYTES[storage] * rows * width / (processors << 20)
    terms = {"general": [1, traffic, -(-rows // processors) * width]}
    for name, build in builds.items():
        family, _, threads = name.partition("-")
        if family in fitted and (blocks := model["resident"].get(storage, {}).get(build)):
            waves, warps = -(-rows // (processors * blocks)), int(threads) // 32
            steps = waves * -(-width // (8 * int(threads)))
            terms[name] = [1, traffic, 8 * steps, steps * warps] + [waves * warps] * (
                family == "sweep"
            )
    return {
        name: math.fsum(c * f for c, f in zip(fitted[name.partition("-")[0]], own, strict=True))
        for name, own in terms.items()
    }


# ==== verify.operations.scan.replay.recheck
# A scan's certificate against its witness.

def recheck_scan(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    settings, (passing, outer) = certificate["settings"], sum_depths(certificate, log)
    recheck_choice(certificate, witness["evidence"]["model"], log)
    columns = witness.get("columns") or list(range(int(settings["columns"])))
    bounds_of = _ScanBounds(settings)
    found = Recomputed({}, {}, {}, point(BEYOND), None if outer is None else {})
    for row, x in whole_rows(certificate, witness, log).items():
        moves = bounds_of.moves(x, GRIDS[witness["evidence"]["type"]])
        totals, (*masses, mass) = _running(x, columns), _running(list(map(abs, x)), [*columns, -1])
        sums = list(zip(columns, totals, masses, (moves[j] for j in columns), strict=True))
        found.truth[row] = list(map(point, totals))
        found.allowance[row] = [bounds_of.allowance(passing, *place) for place in sums]
        if found.outer is not None and outer is not None:
            found.outer[row] = [bounds_of.allowance(outer, *place) for place in sums]
        found.peak[row] = mass + bounds_of.allowance(len(x), len(x) - 1, mass, mass, moves[-1]).high
    return [found]


def _running(x: list[float], columns: list[int]) -> list[Fraction]:
    """Exact sums up to these columns."""
    ratios = [number.as_integer_ratio() for number in x]
    common = max(bottom for _, bottom in ratios)
    sums = list(itertools.accumulate(top * (common // bottom) for top, bottom in ratios))
    return [Fraction(sums[j], common) for j in columns]


class _ScanBounds:
    """The formulas of docs/scan.md."""

    def __init__(self, settings: Json) -> None:
        self.storage, self.sums = GRIDS[settings["storage"]], GRIDS[settings["accumulate"]]
        self.flush: bool = settings["flush"] == "true"
        self.settings = settings
        self.gammas: dict[int, Span] = {}

    def moves(self, x: list[float], given: Grid) -> list[Fraction]:
        """Running sums of how far terms move before they are added."""
        grids = list({self.storage, self.sums})
        if all(grid.contains(given) for grid in grids) and not self.flush:
            return [NOTHING] * len(x)
        relative = (1 + grids[0].unit) * (1 + grids[-1].unit * (len(grids) - 1)) - 1
        absolute = sum(grid.eta for grid in grids)
        normal = max(grid.underflow(True) for grid in grids) / 2 * self.flush

        def move(size: Fraction) -> Fraction:
            is_rounded = any(not grid.contains(given) and grid.miss(size) for grid in grids)
            return max((relative * size + absolute) * is_rounded, size * (size < normal))

        return list(itertools.accumulate(move(abs(Fraction(number))) for number in x))

    def allowance(
        self, depth: int, column: int, total: Fraction, mass: Fraction, moved: Fraction
    ) -> Span:
        sums, count = self.sums, min(depth, column)
        if count not in self.gammas:
            self.gammas[count] = gamma_span(sums.unit, count)
        lost, gamma = moved + column * sums.underflow(True) / 2 * self.flush, self.gammas[count]
        least = lost + gamma.low * (mass + lost)
        most = lost + (column + 1) * DUST
        most = (most + gamma.high * (mass + most)) * (1 + SUMMED)
        return once_stored(Span(least, most), point(abs(total)), self.settings)


# ==== verify.operations.softmax.replay.allowance
# The formulas of docs/softmax.md, in exact rationals.
#
# Each is monotonic, with steps. So it is evaluated twice: on the low ends, and on the high ends with
# every number that meets a step pushed up by what the prover's roundings could add.

_PUSH = 1 + TWO**-40


def _grown(t: Fraction) -> Fraction:
    return t + t * t if t <= 1 else TWO ** math.ceil(3 * t / 2) if t <= 682 else BEYOND


def _short(number: Fraction, is_high: bool) -> Fraction:
    """To 60 bits, so that the rationals stay small."""
    if not 0 < number < BEYOND:
        return min(number, BEYOND)
    unit = power_of_two(exponent_of(number) - 60)
    return (number * _PUSH // unit + 1) * unit if is_high else number // unit * unit


class SoftmaxRow(NamedTuple):
    """One end of each figure. The denominator has the other end, since the bound falls with it."""

    scale: Fraction
    maximum: Fraction
    denominator: Fraction
    is_high: bool


class SoftmaxBound:
    """One end of the allowance in one row, before the result is stored."""

    def __init__(
        self, settings: Json, is_stored: bool, row: SoftmaxRow, order: tuple[int, int]
    ) -> None:
        storage, sums = GRIDS[settings["storage"]], GRIDS[settings["accumulate"]]
        flush, width, grids = settings["flush"] == "true", int(settings["columns"]), {storage, sums}
        (depth, rescales), (s, maximum, denominator, self._is_high) = order, row
        one, underflow, tiny = (
            sums.unit / (1 - sums.unit),
            sums.underflow(flush),
            sums.underflow(True) / 2,
        )
        of_exp = 2 * rational(settings["exp_ulps"]) * sums.unit
        of_exp, is_held = of_exp / (1 - of_exp), is_stored and sums.contains(storage)
        moved = sum((g.unit / (1 - g.unit) for g in grids), NOTHING) * (not is_held)
        nudged = sum(g.underflow(flush) for g in grids) * (flush or not is_held)
        scale_error = NOTHING
        if "epsilon" in settings:
            scale_error = (Fraction(depth + 6, 2) + 8) * one + moved
            scale_error += 2 * s * nudged + 2 * (width + 2) * s * s * underflow
            moved += 5 * one
        self._slope = slope = self._grown(scale_error + 3 * one + 2 * moved)
        offset = 2 * (1 + slope) * s * (moved * abs(maximum) + nudged) + 4 * underflow
        again = min(rescales, 1)
        self._own = self._end(offset + (1 + again) * of_exp + (5 + again) * one)
        spread = Fraction(0.7) * (exponent_of(self._end(width / denominator)) + 1)
        shared = offset + slope * spread + (1 + rescales) * of_exp + (depth + rescales) * one
        lost = self._end(
            2 * (1 + rescales) * width * tiny / denominator * (1 + self._grown(shared)) ** 2
        )
        most = self._end(4 * width * max(1 / (s * s), Fraction(1)))
        self.may_overflow = most >= sums.largest
        self.is_bounded = 4 * slope <= 1 and 2 * lost <= 1 and not self.may_overflow
        self._shared = self._end(shared + 2 * lost)
        self._floor = self._end(4 * tiny / denominator + 2 * underflow)

    def _end(self, number: Fraction) -> Fraction:
        return _short(number, self._is_high)

    def _grown(self, t: Fraction) -> Fraction:
        return self._end(_grown(self._end(t)))

    def at(self, size: Fraction, distance: Fraction) -> tuple[Fraction, Fraction]:
        """The whole and the unshared, for a truth of this size and an argument this far below 0."""
        own = self._slope * min(distance, Fraction(1000)) + self._own
        relative = self._grown(own + self._shared)
        if not self.is_bounded or relative >= BEYOND:
            return BEYOND, BEYOND
        floor, factor = self._floor * (1 + relative), 1 + self._grown(self._shared)
        whole, unshared = size * relative + floor, size * self._grown(own) * factor + floor
        return self._end(whole), self._end(unshared)


# ==== verify.operations.softmax.replay.decay
# exp(-d) for whole rows, where `Decimal.exp` alone would be the replay's slowest step.

ROW_CONTEXT = decimal.Context(44)

_TICKS = 4096
_INVERSE_FACTORIALS = [ROW_CONTEXT.divide(1, math.factorial(k)) for k in range(9, -1, -1)]


@functools.cache
def _decay_at(ticks: int) -> Decimal:
    return ROW_CONTEXT.exp(ROW_CONTEXT.divide(-ticks, _TICKS))


def decay(distance: Decimal) -> Decimal:
    """exp(-distance) within a relative 1e-42, from 0 to 1,100. ROW_CONTEXT must be the current one.

    With u = 5e-44, the distance splits exactly into a whole number, ticks of 2^-12, and a rest r
    of at most a tick in size, if it has at most 44 digits. The first two have correctly rounded
    exponentials (2 u). Taylor's series of degree 9 drops under 1.01 r^10 / 10! < 5 u of the third.
    Horner's rule adds under 2 u, as r damps all but its last rounding, and the two products 2 u.
    """
    ticks = int(distance * _TICKS)
    step, series = Decimal(ticks) / _TICKS - distance, Decimal(0)
    for coefficient in _INVERSE_FACTORIALS:
        series = series * step + coefficient
    part = ticks % _TICKS
    return _decay_at(ticks - part) * _decay_at(part) * series


# ==== verify.operations.softmax.replay.recheck
# A softmax's certificate against its witness.

# Each operation of `decimal` errs by at most 5e-44, and `decay` by 1e-42. A sum has at most 2^17
# terms, and an argument is at most 1,100 in size, so a result errs by under 1e-34.
_DOUBT = Fraction(1, 10**34)
_FARTHEST, _FAINT = 1100, TWO**-1500


class _TrueRow(NamedTuple):
    truth: list[Span]
    distances: list[Span]
    scale: Span
    denominator: Span


def recheck_softmax(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    settings, evidence = certificate["settings"], witness["evidence"]
    orders, is_rms = _softmax_orders(certificate, log), certificate["operation"] == "rms-softmax"
    log.require(is_rms == ("epsilon" in settings), "epsilon is not its operation's")
    log.leave("the tiles, which change no bound")
    columns = witness.get("columns") or list(range(int(settings["columns"])))
    planes: list[dict[int, list[Span]]] = [{} for _ in orders]
    unshared: dict[int, list[Span]] = {}
    outer = planes[1] if len(orders) > 1 else None
    found = Recomputed({}, planes[0], {}, point(BEYOND), outer, True, None if is_rms else unshared)
    for row, x in whole_rows(certificate, witness, log).items():
        true = _true_row(x, columns, rational(settings["epsilon"]) if is_rms else None)
        ends = [
            SoftmaxRow(true.scale[n], Fraction(max(x)), true.denominator[1 - n], bool(n))
            for n in (0, 1)
        ]
        found.truth[row] = true.truth
        for plane, order in zip(planes, orders, strict=True):
            low, high = (
                SoftmaxBound(settings, evidence["type"] == settings["storage"], end, order)
                for end in ends
            )
            plane[row], unshared[row] = [], []
            for size, distance in zip(true.truth, true.distances, strict=True):
                pairs = low.at(size.low, distance.low), high.at(size.high, distance.high)
                whole, own = (Span(*pair) for pair in zip(*pairs, strict=True))
                step = stored_step(whole, size, settings)
                for target, span in ((plane, whole), (unshared, own)):
                    most = (span.high + step.high) * (1 + SUMMED)
                    target[row].append(Span(min(span.low + step.low, BEYOND), most))
            if plane is planes[0]:
                is_bounded = all(span.high < TWO**500 for span in plane[row])
                found.peak[row] = Fraction(1) if is_bounded else BEYOND
    return [found]


def _softmax_orders(certificate: Json, log: Log) -> list[tuple[int, int]]:
    """The depth and rescales within which an error passes; and any others, past which it fails."""
    (passing, outer), plan = sum_depths(certificate, log), certificate["plan"]
    deepest, declared = passing if outer is None else outer, certificate["settings"]["rescales"]
    fewest, most = (1, deepest + 64) if declared == "undeclared" else (int(declared),) * 2
    log.require(
        (plan["rescales"], plan["outer_rescales"]) == (fewest, None if most == fewest else most),
        "the plan's rescales are not the case's",
    )
    return list(dict.fromkeys([(passing, fewest), (deepest, most)]))


def _true_row(x: list[float], columns: list[int], epsilon: Fraction | None) -> _TrueRow:
    def around(number: Decimal) -> Span:
        return point(Fraction(number)).padded(_DOUBT)

    with decimal.localcontext(ROW_CONTEXT):
        numbers, scale = list(map(Decimal, x)), Decimal(1)
        if epsilon:
            mean = sum((number * number for number in numbers), Decimal(0)) / len(x)
            scale = 1 / (mean + Decimal(epsilon.numerator) / epsilon.denominator).sqrt()
        top, far = max(numbers), Decimal(_FARTHEST)
        distances = [min((top - number) * scale, far) for number in numbers]
        terms = [decay(distance) if distance < far else Decimal(0) for distance in distances]
        total = sum(terms, Decimal(0))
        truth = [
            around(terms[j] / total) if terms[j] else Span(NOTHING, _FAINT * (x[j] > -math.inf))
            for j in columns
        ]
        return _TrueRow(
            truth, [around(distances[j]) for j in columns], around(scale), around(total)
        )


if __name__ == "__main__":
    sys.exit(run_script({"filter": recheck_filter, "scan": recheck_scan, "softmax": recheck_softmax, "rms-softmax": recheck_softmax}))

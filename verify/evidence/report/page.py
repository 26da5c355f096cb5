"""Fills the templates. They escape everything but the style sheet and the script."""

import base64
import collections
import functools
import hashlib
import itertools
import json
import math
import zlib
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from verify import __version__
from verify.checking.certificate import SEVERITY, kernel_name
from verify.evidence.gate import record
from verify.evidence.report import canvas, changes
from verify.evidence.report.sections import Section, sections
from verify.evidence.report.source import Source
from verify.io.paths import text_without_home
from verify.progress import track
from verify.text import counted, percent, printable, upper

_TEMPLATES = Path(__file__).with_name("templates")
_STATES = ("damaged", *SEVERITY)
_MOST_OPEN = 3
# The others are compressed, and the script unpacks each when it is opened.
_MOST_UNPACKED = 30
_METER = canvas.Scale(-4, 2, 0, 100, is_logarithmic=True)  # The limit lies at two thirds of it.


class Page(NamedTuple):
    html: bytes
    state: str  # A verdict, or "damaged". A gate that is red fails, and any other passes.
    headline: str
    faults: list[str]


def page(source: Source, name: str) -> Page:
    ranked = sorted(sections(source), key=_rank)
    verdicts = collections.Counter(section.state for section in ranked if section.state)
    colours = collections.Counter(section.gated.state for section in ranked if section.gated)
    if source.files.faults or not ranked or verdicts["damaged"]:
        state = "damaged"
    elif source.gate:
        state = "fail" if source.gate.red else "pass"
    else:
        state = next(iter(verdicts))
    headline = _headline(source, state, colours or verdicts)
    opened = ranked if len(ranked) <= _MOST_OPEN else []
    opened = [section for section in opened if section.why] or opened
    style, script = ((_TEMPLATES / n).read_text("utf-8") for n in ("style.css", "script.js"))
    html = (
        _environment()
        .get_template("page.html")
        .render(
            name=name,
            source=source,
            sections=ranked,
            insides=list(map(_inside, track(ranked, "Drawing"), itertools.count())),
            opened={section.anchor for section in opened},
            counts=colours or verdicts,
            states=collections.Counter(own for section in ranked for own in section.states),
            has_growth=any(section.changes for section in ranked),
            state=state,
            headline=headline,
            is_confirmed=source.is_replayed and state != "damaged",
            left=dict.fromkeys(
                what
                for log in (source.files, *(item.log for item in source.items))
                for what in log.left
            ),
            style=Markup(style),
            script=Markup(script),
        )
    )
    faults = [f"{section.name}: {fault}" for section in ranked for fault in section.faults]
    return Page(text_without_home(html).encode(), state, headline, source.files.faults + faults)


def _rank(section: Section) -> tuple[bool, int, int]:
    colour = record.STATES.index(section.gated.state) if section.gated else 0
    return not section.faults, colour, _STATES.index(section.state or "undecided")


def _inside(section: Section, place: int) -> tuple[Markup, str]:
    """What an opened check shows: as it is, or else packed."""
    html = _environment().get_template("certificate.html").render(section=section)
    if place < _MOST_UNPACKED:
        return Markup(html), ""
    return Markup(), base64.b64encode(zlib.compress(text_without_home(html).encode())).decode()


def _headline(source: Source, state: str, counts: collections.Counter[str]) -> str:
    if state == "damaged":
        return f"DAMAGED: do not rely on this {source.kind}"
    total = counted(len(source.items), "certificate")
    truths = [item.certificate.truth for item in source.items if item.certificate]
    if estimated := truths.count("estimated"):
        total += f", {estimated:,} against an estimated truth"
    if source.gate:
        return f"RED: {counts['red']:,} of {total}" if source.gate.red else f"GREEN: {total}"
    if state != "pass":
        return f"{state.upper()}: {counts[state]:,} of {total}"
    return f"PASS{'' if source.is_replayed else ' as recorded'}: {total}"


def _visible(value: object) -> object:
    """Escape what HTML escaping leaves: characters that reorder or hide text, or have no UTF-8."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value)) if is_plain and not str(value).isprintable() else value


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        auto_reload=False,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "bound": upper,
        "counted": counted,
        "kernel_name": kernel_name,
        "share": percent,
        "meter": lambda ratio: f"{_METER(ratio):.1f}%",
        "sortable": json.dumps,
        "sha256": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    }
    environment.globals |= {
        "version": __version__,
        "box": f"0 0 {canvas.WIDTH} {canvas.HEIGHT}",
        "compared": changes.FIGURES,
        "infinity": math.inf,
    }
    return environment

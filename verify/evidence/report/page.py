"""Fills the templates. They escape everything but the style sheet."""

import base64
import collections
import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from verify import __version__
from verify.checking.certificate import SEVERITY
from verify.evidence.report import canvas
from verify.evidence.report.sections import sections
from verify.evidence.report.source import Source
from verify.io.paths import text_without_home
from verify.text import counted, percent, printable, upper

_TEMPLATES = Path(__file__).with_name("templates")
_STATES = ("damaged", *SEVERITY)
_MOST_OPEN = 8  # A browser lays out only the sections that are open.


class Page(NamedTuple):
    html: bytes
    state: str  # A verdict, or "damaged".
    headline: str
    faults: list[str]


def page(source: Source, name: str) -> Page:
    ranked = sorted(sections(source), key=lambda section: _STATES.index(section.state))
    counts = collections.Counter(section.state for section in ranked)
    state = "damaged" if source.files.faults or not ranked else ranked[0].state
    headline = _headline(source, state, counts)
    opened = [s for s in ranked if s.state != "pass"] or ranked[: 3 if len(ranked) <= 3 else 1]
    style = (_TEMPLATES / "style.css").read_text(encoding="utf-8")
    html = _template().render(
        name=name,
        source=source,
        sections=ranked,
        opened={section.anchor for section in opened[:_MOST_OPEN]},
        counts=counts,
        state=state,
        headline=headline,
        is_confirmed=source.is_replayed and state != "damaged",
        left=dict.fromkeys(
            what
            for log in (source.files, *(item.log for item in source.items))
            for what in log.left
        ),
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
    faults = [f"{s.certificate.case}: {fault}" for s in ranked for fault in s.faults]
    return Page(text_without_home(html).encode(), state, headline, source.files.faults + faults)


def _headline(source: Source, state: str, counts: collections.Counter[str]) -> str:
    if state == "damaged":
        return f"DAMAGED: do not rely on this {'packet' if source.is_packet else 'certificate'}"
    total = counted(counts.total(), "certificate")
    if estimated := sum(item.certificate.truth == "estimated" for item in source.items):
        total += f", {estimated:,} against an estimated truth"
    if state != "pass":
        return f"{state.upper()}: {counts[state]:,} of {total}"
    return f"PASS{'' if source.is_replayed else ' as recorded'}: {total}"


def _visible(value: object) -> object:
    """Escape what HTML escaping leaves: characters that reorder or hide text, or have no UTF-8."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value)) if is_plain and not str(value).isprintable() else value


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"bound": upper, "counted": counted, "share": percent}
    environment.globals |= {"version": __version__, "box": f"0 0 {canvas.WIDTH} {canvas.HEIGHT}"}
    return environment.get_template("page.html")

"""One certificate's part of the page."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec

from verify import operations
from verify.checking.certificate import (
    Certificate,
    Output,
    error_over_limit,
    limits_each_element,
    worst_first,
)
from verify.checking.protocol.plots import Facts
from verify.evidence.report import outputs
from verify.evidence.report.canvas import Plot, Scale
from verify.evidence.report.drawing import BarChart, drawn
from verify.evidence.report.source import Item, Source
from verify.evidence.report.timing import Benchmark, benchmark
from verify.numerics.outward import float_above
from verify.replay.log import MALFORMED, in_words
from verify.text import upper

_MOST_PLOTTED = 6  # So many outputs of one certificate get plots.
_METER = Scale(-4, 2, 0, 100, is_logarithmic=True)  # The limit lies at two thirds of it.


class Plotted(NamedTuple):
    output: Output
    plots: list[Plot]


class Section(NamedTuple):
    anchor: str
    certificate: Certificate[Any]
    faults: list[str]
    limit: str  # The word for an element's bound: "limit" or "allowance".
    plotted: list[Plotted]  # The worst output is the first.
    plot_data: list[Plot | BarChart | Facts]
    timed_in: str | None  # The anchor of the section that shows its benchmark.
    benchmark: Benchmark | None
    accept: Sequence[tuple[str, str]] = ()  # Its limits, in a few digits.
    ratios: Sequence[float] = ()  # Each output's error over its limit, unless it is malformed.

    @property
    def state(self) -> str:
        return "damaged" if self.faults else self.certificate.verdict

    @property
    def ratio(self) -> float:
        return _ratio(self.plotted[0].output, self.certificate.accept)

    @property
    def meter(self) -> str:
        return f"{_METER(self.ratio):.1f}%"


def sections(source: Source) -> list[Section]:
    shown_in: dict[str, str] = {}
    found = []
    for number, item in enumerate(source.items, 1):
        anchor = f"c{number}"
        timed_in = item.timing and shown_in.setdefault(item.timing, anchor)
        limit = "limit" if limits_each_element(item.certificate.accept) else "allowance"
        section = Section(anchor, item.certificate, item.log.faults, limit, [], [], timed_in, None)
        try:
            section = _drawn(section, item, source)
        except (*MALFORMED, msgspec.ValidationError) as error:
            item.log.faults.append(f"it is malformed: {in_words(error)}")
        found.append(section)
    return found


def _ratio(output: Output, accept: dict[str, str] | None) -> float:
    ratio = error_over_limit(output, accept)
    return float_above(ratio) if isinstance(ratio, Fraction) else ratio


def _drawn(section: Section, item: Item, source: Source) -> Section:
    certificate = item.certificate
    ranked = worst_first(certificate.outputs, lambda output: _ratio(output, certificate.accept))
    is_timed_here = section.timed_in == section.anchor
    return section._replace(
        accept=[(name, upper(Fraction(x))) for name, x in (certificate.accept or {}).items()],
        ratios=[_ratio(output, certificate.accept) for output in certificate.outputs],
        plotted=[
            Plotted(
                output, outputs.plots(output, section.limit, certificate.operation == "reference")
            )
            for output in ranked[:_MOST_PLOTTED]
        ],
        plot_data=list(map(drawn, operations.find(certificate.operation).plot_data(certificate))),
        benchmark=benchmark(source.timings[item.timing]) if item.timing and is_timed_here else None,
    )

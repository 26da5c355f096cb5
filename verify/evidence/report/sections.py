"""One check's part of the page."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from verify import operations
from verify.checking.certificate import (
    Certificate,
    Output,
    error_over_limit,
    limits_each_element,
    worst_first,
)
from verify.checking.protocol.plots import Facts
from verify.evidence.gate.record import Gated
from verify.evidence.packets.manifest import UNDECODABLE
from verify.evidence.report import outputs
from verify.evidence.report.canvas import Plot
from verify.evidence.report.changes import Change, changes
from verify.evidence.report.drawing import BarChart, drawn
from verify.evidence.report.source import Item, Source
from verify.evidence.report.timing import Benchmark, benchmark
from verify.numerics.outward import float_above
from verify.replay.log import in_words
from verify.text import upper

_MOST_INPUTS = 8
_MOST_PLOTTED = 6  # So many outputs of one certificate get plots.


class Plotted(NamedTuple):
    output: Output
    ratio: float  # Its error over the limit that is proved, or the user's own.
    plots: list[Plot]


class Section(NamedTuple):
    anchor: str
    certificate: Certificate[Any] | None  # None if a gate could not run the case.
    gated: Gated | None
    faults: list[str]
    limit: str  # The word for an element's bound: "limit" or "allowance".
    plotted: list[Plotted]  # The worst output is the first.
    plot_data: list[Plot | BarChart | Facts]
    timed_in: str | None  # The anchor of the section that shows its benchmark.
    benchmark: Benchmark | None
    accept: Sequence[tuple[str, str]] = ()  # Its limits, in a few digits.
    ratios: Sequence[float] = ()  # Each output's error over its limit, unless it is malformed.
    changes: Sequence[Change] = ()

    @property
    def name(self) -> str:
        stated = self.certificate
        return self.gated.case if self.gated else (stated.test or stated.case) if stated else ""

    @property
    def state(self) -> str | None:
        return "damaged" if self.faults else self.certificate.verdict if self.certificate else None

    @property
    def states(self) -> list[str]:
        """By which the page can be filtered."""
        found = [
            self.gated and self.gated.state,
            self.state,
            self.state != "pass" and "not passing",
        ]
        return [own for own in found if own]

    @property
    def why(self) -> str:
        if self.faults:
            return self.faults[0]
        if self.gated:
            return "; ".join(f"{own.cause}: {own.detail}" for own in self.gated.causes)
        return self.certificate.reason if self.certificate and self.state != "pass" else ""

    @property
    def outputs(self) -> list[Output]:
        return self.certificate.outputs if self.certificate else []

    @property
    def inputs(self) -> list[str]:
        """The types and shapes of the first few."""
        settings = self.certificate.settings if self.certificate else {}
        types = [
            f"{k.removesuffix('.type')} {v}" for k, v in settings.items() if k.endswith(".type")
        ]
        return [*types[:_MOST_INPUTS], *(["..."] if types[_MOST_INPUTS:] else [])]

    # The largest among its outputs.

    @property
    def ratio(self) -> float | None:
        return max(self.ratios, default=None)

    @property
    def expected(self) -> float | None:
        found = (own.error_over_expected for own in self.outputs)
        return max((own.most for own in found if own), default=None)

    @property
    def relative(self) -> float | None:
        ends = (own.relative[1] for own in self.outputs)
        return max((math.inf if high is None else high for high in ends), default=None)

    @property
    def growth(self) -> float | None:
        return max((own.growth for own in self.changes), default=None)


def sections(source: Source) -> list[Section]:
    shown_in: dict[str, str] = {}
    found = []
    for number, item in enumerate(source.items, 1):
        anchor, stated = f"c{number}", item.certificate
        timed_in = item.timing and shown_in.setdefault(item.timing, anchor)
        limit = "limit" if stated and limits_each_element(stated.accept) else "allowance"
        section = Section(
            anchor, stated, item.gated, item.log.faults, limit, [], [], timed_in, None
        )
        try:
            section = _drawn(section, stated, item, source) if stated else section
        except UNDECODABLE as error:
            item.log.faults.append(f"it is malformed: {in_words(error)}")
        found.append(section)
    return found


def _ratio(output: Output, accept: dict[str, str] | None) -> float:
    ratio = error_over_limit(output, accept)
    return float_above(ratio) if isinstance(ratio, Fraction) else ratio


def _drawn(section: Section, certificate: Certificate[Any], item: Item, source: Source) -> Section:
    ranked = worst_first(certificate.outputs, lambda output: _ratio(output, certificate.accept))
    is_timed_here = section.timed_in == section.anchor
    return section._replace(
        accept=[(name, upper(Fraction(x))) for name, x in (certificate.accept or {}).items()],
        ratios=[_ratio(output, certificate.accept) for output in certificate.outputs],
        changes=changes(item.gated) if item.gated else (),
        plotted=[
            Plotted(
                output,
                _ratio(output, certificate.accept),
                outputs.plots(output, section.limit, certificate.operation == "reference"),
            )
            for output in ranked[:_MOST_PLOTTED]
        ],
        plot_data=list(map(drawn, operations.find(certificate.operation).plot_data(certificate))),
        benchmark=benchmark(source.timings[item.timing]) if item.timing and is_timed_here else None,
    )

"""What a gate found, for case files and for tests alike."""

import json
from typing import Any, NamedTuple

from msgspec import convert

from verify.bench.report import Report
from verify.checking.certificate import Certificate, kernel_name, read_certificate
from verify.checking.checked import Checked
from verify.errors import DamagedError, first_status
from verify.evidence.gate.causes import Regression, Run
from verify.evidence.gate.record import Cause, Gated
from verify.evidence.packets.manifest import UNDECODABLE, Entry
from verify.evidence.packets.witness import Witness
from verify.io.paths import path_without_home, text_without_home
from verify.replay.files import Packet


class GatedCase(NamedTuple):
    case: str
    kernel: str  # These two are the baseline's, if there is one.
    backend: str
    red: list[Regression]
    allowed: list[Regression]
    certificate: Certificate[Any] | None
    baseline: Certificate[Any] | None

    @property
    def is_proved(self) -> bool:
        return self.certificate is not None and self.certificate.verdict == "pass"

    @property
    def record(self) -> Gated:
        causes = [Cause(s.cause, s.detail, s in self.red) for s in (*self.red, *self.allowed)]
        names = self.case, self.kernel, self.backend
        return Gated(*names, bool(self.red), causes, self.certificate, self.baseline)


class GateResult(NamedTuple):
    cases: list[GatedCase]
    uncertified: list[str]
    accept: str | None  # The command that makes today's results the baseline.

    @property
    def status(self) -> int:
        return first_status(s.status for case in self.cases for s in case.red)


def gated_case(
    case: str,
    kernel: str | None,
    backend: str,
    found: list[Regression],
    certificate: Certificate[Any] | None,
    red: set[str],
    baseline: Certificate[Any] | None = None,
) -> GatedCase:
    """Sort a case's regressions into the red and the allowed."""
    found = [s._replace(detail=text_without_home(s.detail)) for s in found]
    reds = [s for s in found if s.always_red or (s.status and s.cause in red)]
    names = path_without_home(case), text_without_home(kernel_name(kernel)), backend
    # An older packet may spell out the home folder.
    baseline = baseline and read_certificate(json.loads(text_without_home(baseline.to_json())))
    return GatedCase(*names, reds, [s for s in found if s not in reds], certificate, baseline)


def read_run(packet: Packet, entry: Entry) -> Run:
    try:
        certificate = read_certificate(packet.read(entry.certificate))
        each = zip(packet.read(entry.witness)["outputs"], certificate.outputs, strict=True)
        shares = [list(map(float, shown["error_shares"])) for shown, _ in each]
        timing = convert(packet.read(entry.timing), Report) if entry.timing else None
    except UNDECODABLE as error:
        raise DamagedError(f"{entry.case}: {error!r}") from None
    return Run(certificate, shares, entry.repeatable, timing)


def run_of(checked: Checked) -> Run:
    """As it would be read from a packet."""
    assert isinstance(checked.observer, Witness)
    certificate = read_certificate(json.loads(checked.certificate.to_json()))
    shares = [output["error_shares"] for output in checked.observer.outputs]
    return Run(certificate, shares, checked.repeatable, None)

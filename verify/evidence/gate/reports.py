"""A gate's outcome for a terminal, for JUnit, in Markdown and as JSON."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from verify.checking.certificate import kernel_name
from verify.errors import InputError, VerifyError
from verify.evidence.gate.causes import CAUSES
from verify.evidence.gate.outcomes import GatedCase, GateResult
from verify.evidence.gate.record import Gate
from verify.io.paths import text_without_home
from verify.text import columns, counted, printable

Writer = Callable[[GateResult | VerifyError], str]

_ACCEPT = "The baseline is unchanged. If this change is meant, accept it, and commit the packet:"
_ESTIMATED = "against an estimated truth"


def headline(gated: GateResult) -> str:
    total = counted(len(gated.cases), "certificate")
    if red := [case for case in gated.cases if case.red]:
        causes = dict.fromkeys(CAUSES[s.cause] for case in red for s in case.red)
        return f"RED: {len(red)} of {total} ({'; '.join(causes)})"
    allowed = sum(bool(case.allowed) for case in gated.cases)
    return f"GREEN: {total}, " + (f"{allowed} with allowed changes" if allowed else "no change")


def _state(case: GatedCase) -> str:
    return case.record.state.replace("red", "RED")


def _name(case: GatedCase) -> str:
    return f"{case.kernel} on {case.backend}"


def _ran(case: GatedCase) -> str:
    """The baseline's name, and what ran if that is another."""
    new = case.certificate
    ran = f"{kernel_name(new.kernel)} on {new.backend}" if new else _name(case)
    ran = ran if ran == _name(case) else f"{_name(case)}, now {ran}"
    return f"{ran}, {_ESTIMATED}" if _is_estimated(case) else ran


def _is_estimated(case: GatedCase) -> bool:
    return case.certificate is not None and case.certificate.truth == "estimated"


def _causes(case: GatedCase) -> list[str]:
    return [f"{own.label}: {own.detail}" for own in case.record.causes]


def _accept(gated: GateResult) -> str | None:
    """The command for a new baseline, if that helps. It mends no failure, and no missing run."""
    found = [s for case in gated.cases for s in (*case.red, *case.allowed)]
    helps = any(s.status == 1 and s.cause != "outside" for s in found)
    return gated.accept if helps else None


def lines(gated: GateResult, only_changes: bool = False) -> list[str]:
    cases = [case for case in gated.cases if case.red or case.allowed or not only_changes]
    found = [headline(gated), ""] if cases else [headline(gated)]
    rows = columns([[_state(case), case.case, _ran(case)] for case in cases])
    for case, row in zip(cases, rows, strict=True):
        found += [row, *(f"  {line}" for line in _causes(case))]
    return found + (["", _ACCEPT, command] if (command := _accept(gated)) else [])


def table(gated: GateResult) -> Gate:
    return Gate(
        red=bool(gated.status),
        cases=[case.record for case in gated.cases],
        uncertified=gated.uncertified,
        accept=_accept(gated),
    )


def require_outside(path: Path, packet: Path) -> None:
    if path.resolve().is_relative_to(packet.resolve()):
        raise InputError(f"{path} is inside the packet, where the gate never writes")


def writer_of(content: bytes) -> Writer | None:
    """The writer of the report that starts with these bytes, or None for any other file."""
    if content.startswith(b"<?xml") and b'<testsuites name="verify gate"' in content:
        return junit
    return markdown if content.startswith(b"## verify gate: ") else None


def junit(outcome: GateResult | VerifyError) -> str:
    """What was not proved, and is allowed, is skipped rather than passed."""
    suite = ElementTree.Element("testsuite", name="verify gate")

    def add(
        parent: ElementTree.Element, tag: str, text: str = "", **fields: str
    ) -> ElementTree.Element:
        child = ElementTree.SubElement(parent, tag, {k: printable(v) for k, v in fields.items()})
        child.text = text
        return child

    if isinstance(outcome, VerifyError):
        test = add(suite, "testcase", classname="verify gate", name="baseline")
        add(test, "error", message=text_without_home(str(outcome)))
    for case in outcome.cases if isinstance(outcome, GateResult) else ():
        test = add(suite, "testcase", classname=case.case, name=_name(case))
        found = _causes(case)
        text = "\n".join(map(printable, [*found, _ESTIMATED] if _is_estimated(case) else found))
        causes = list(dict.fromkeys(s.cause for s in case.red or case.allowed))
        message = "; ".join(CAUSES[cause] for cause in causes)
        if case.red:
            tag = "error" if case.red[0].status in (2, 4) else "failure"
            add(test, tag, text, message=message, type=",".join(causes))
        elif not case.is_proved:
            add(test, "skipped", text, message=message)
        elif text:
            add(test, "system-out", text)
    counts = {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    totals = {name: value for name, value in suite.attrib.items() if name != "skipped"}
    root = ElementTree.Element("testsuites", totals)  # The schema has no `skipped` here.
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def markdown(outcome: GateResult | VerifyError) -> str:
    if isinstance(outcome, VerifyError):
        return f"## verify gate: RED\n\n{_literal(text_without_home(str(outcome)))}\n"
    found = [f"## verify gate: {headline(outcome)}", ""]
    for case in sorted(outcome.cases, key=lambda case: (not case.red, not case.allowed)):
        found.append(f"- **{_state(case)}** {_literal(case.case)}, {_literal(_ran(case))}")
        found += [f"  - {own.label}: {_literal(own.detail)}" for own in case.record.causes]
    if command := _accept(outcome):
        found += ["", _ACCEPT, "", f"    {printable(command)}"]
    return "\n".join(found) + "\n"


def _literal(text: str) -> str:
    """Quote as a code span. Backslashes would not stop links, mentions and emoji."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"{fence}{text}{fence}"

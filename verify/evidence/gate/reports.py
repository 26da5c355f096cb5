"""A gate's outcome for a terminal, for JUnit, in Markdown and as JSON."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from verify.errors import InputError, VerifyError
from verify.evidence.gate.causes import CAUSES, Regression
from verify.evidence.gate.outcomes import GatedCase, GateResult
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
    return "RED" if case.red else "allowed" if case.allowed else "green"


def _name(case: GatedCase) -> str:
    return f"{case.kernel} on {case.backend}"


def _ran(case: GatedCase) -> str:
    """The baseline's name, and what ran if that is another."""
    new = case.certificate
    ran = f"{new.kernel or 'saved output'} on {new.backend}" if new else _name(case)
    ran = ran if ran == _name(case) else f"{_name(case)}, now {ran}"
    return f"{ran}, {_ESTIMATED}" if _is_estimated(case) else ran


def _is_estimated(case: GatedCase) -> bool:
    return case.certificate is not None and case.certificate.truth == "estimated"


def _regressions(case: GatedCase) -> Iterator[tuple[str, Regression]]:
    for kind, found in (("", case.red), (" (allowed)", case.allowed)):
        for regression in found:
            yield f"{regression.cause}{kind}", regression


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
        found += [row, *(f"  {label}: {s.detail}" for label, s in _regressions(case))]
    return found + (["", _ACCEPT, command] if (command := _accept(gated)) else [])


def table(gated: GateResult) -> dict[str, object]:
    def entry(case: GatedCase) -> dict[str, object]:
        found = [
            {"cause": s.cause, "detail": s.detail, "red": s in case.red}
            for _, s in _regressions(case)
        ]
        names = {"case": case.case, "kernel": case.kernel, "backend": case.backend}
        both = {"certificate": case.certificate, "baseline": case.baseline}
        return {**names, "red": bool(case.red), "causes": found, **both}

    cases = list(map(entry, gated.cases))
    return {
        "red": bool(gated.status),
        "cases": cases,
        "uncertified": gated.uncertified,
        "accept": _accept(gated),
    }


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
        found = [f"{label}: {s.detail}" for label, s in _regressions(case)]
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
        found += [f"  - {label}: {_literal(s.detail)}" for label, s in _regressions(case)]
    if command := _accept(outcome):
        found += ["", _ACCEPT, "", f"    {printable(command)}"]
    return "\n".join(found) + "\n"


def _literal(text: str) -> str:
    """Quote as a code span. Backslashes would not stop links, mentions and emoji."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"{fence}{text}{fence}"

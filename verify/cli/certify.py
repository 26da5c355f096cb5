"""`verify certify`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from verify.checking.certificate import kernel_name, largest_ratio, worst_verdict
from verify.cli.reply import STATUS, Reply, json_reply
from verify.errors import VerifyError, first_status
from verify.evidence.packets.certify import Row
from verify.text import columns, counted


def answer(rows: Sequence[Row], left_out: Mapping[str, str], folder: Path, json: bool) -> Reply:
    errors = [(row, row.result) for row in rows if isinstance(row.result, VerifyError)]
    made = [(row, row.result) for row in rows if not isinstance(row.result, VerifyError)]
    status = first_status(
        [*(e.exit_code for _, e in errors), *(STATUS[c.verdict] for _, c in made)]
    )
    problems = list(dict.fromkeys(_with_case(row, error) for row, error in errors))
    problems += [
        f"{row.case} ({kernel_name(c.kernel)}): {c.reason}" for row, c in made if STATUS[c.verdict]
    ]
    if errors:
        state = (
            f"the packet is unfinished, with {len(made)} of {counted(len(rows), 'certificate')}; "
            "fix that and run the command again, which keeps those of built-in kernels"
        )
        if json:
            return json_reply({"error": "; ".join([*problems, state])}, status)
        return Reply([f"error: {problems[0]}", *problems[1:], state], status, is_error=True)
    if json:
        listed = [
            {
                "case": r.case,
                "kernel": c.kernel,
                "verdict": c.verdict,
                "file": r.file,
                "kept": r.kept,
            }
            for r, c in made
        ]
        return json_reply(
            {"packet": str(folder), "certificates": listed, "left_out": left_out}, status
        )

    table = [["case", "kernel", "backend", "verdict", "error/allowance", ""]]
    for row, c in made:
        names = [row.case, kernel_name(c.kernel), c.backend]
        doubts = c.function.probes.doubts() if c.function else {}
        remarks = [f"{counted(len(own), 'probe')} {verdict}" for verdict, own in doubts.items()]
        if c.truth == "estimated":
            remarks.append("against an estimated truth")
        if row.kept:
            remarks.append("kept from an earlier run")
        table.append([*names, c.verdict, largest_ratio(c), "; ".join(remarks)])
    verdict = worst_verdict(c.verdict for _, c in made).upper()
    headline = f"{verdict}: {counted(len(rows), 'certificate')} in {folder}"
    if left_out:
        headline += f"; {counted(len(left_out), 'case')} left out"
    for why in dict.fromkeys(left_out.values()):
        problems.append(f"left out {', '.join(k for k in left_out if left_out[k] == why)}: {why}")
    return Reply([headline, "", *columns(table), *(["", *problems] if problems else [])], status)


def _with_case(row: Row, error: VerifyError) -> str:
    return str(error) if str(error).startswith(row.case) else f"{row.case}: {error}"

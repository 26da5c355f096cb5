"""Checks that spend little or nothing on the audit."""

import verify


def checked(problem, y, backend="cpu"):
    return verify.check(problem, y, backend=backend, rows="0", budget=1)


def unaudited_verdict(problem, y, **options):
    return verify.check(problem, y, audit=False, **options).verdict

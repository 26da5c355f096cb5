"""Builds a packet's `replay.py`: a Python zip application that holds `verify/replay/`."""

import io
import zipfile

from verify.resources import PACKAGE, own_source

# Every version's script starts with this, which tells it from a user's file of the same name.
FIRST_LINE = '"""Rechecks the packet of verify in this folder,'
_HEADER = f'''{FIRST_LINE} on Python 3.11 or later and nothing else.

    python replay.py [DIR]

Exit status: 0 whole and passed, 1 damaged or failed, 2 unreadable, 3 suspect or undecided.
It shares no arithmetic with the check. The rest of this file is a zip archive, so do not edit it.
To read its sources: python -m zipfile --extract replay.py sources
"""
'''
_MAIN = b"import sys\n\nfrom verify.replay.command import run_script\n\nsys.exit(run_script())\n"


def script() -> bytes:
    """The same sources give the same bytes on every system, so the archive is not compressed."""
    # With an __init__.py, the archive's `verify` is imported in place of an installed one.
    sources = {"__main__.py": _MAIN, "verify/__init__.py": b""}
    for path in (PACKAGE / "replay").rglob("*.py"):
        sources[f"verify/{path.relative_to(PACKAGE).as_posix()}"] = own_source(path)
    stream = io.BytesIO(_HEADER.encode())
    with zipfile.ZipFile(stream, "a") as archive:
        for name in sorted(sources):
            member = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            member.create_system, member.external_attr = 3, 0o100644 << 16  # A plain Unix file.
            archive.writestr(member, sources[name])
    return stream.getvalue()

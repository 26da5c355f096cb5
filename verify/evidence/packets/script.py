"""Joins the replay's modules into the one file that a packet carries."""

import ast
from pathlib import Path

from verify.resources import PACKAGE

FIRST_LINE = '"""Rechecks the packet of verify in this folder,'  # By which it is known.
_HEAD = f'''{FIRST_LINE} on Python 3.11 or later and nothing else.

    python replay.py [DIR]

Exit status: 0 whole and passed, 1 damaged or failed, 2 unreadable, 3 undecided.
This file shares no code with the prover. It is joined from the modules named below.
"""
'''


def script() -> bytes:
    imports: set[str] = set()
    bodies: dict[str, str] = {}
    _add("verify.replay.command", imports, bodies)
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    parts = [
        "\n".join([_HEAD, *ordered]),
        *bodies.values(),
        'if __name__ == "__main__":\n    sys.exit(run_script())\n',
    ]
    return "\n\n\n".join(parts).encode()


def _add(module: str, imports: set[str], bodies: dict[str, str]) -> None:
    """After the modules that it imports."""
    path = Path(PACKAGE.parent, *module.split(".")).with_suffix(".py")
    source = path.read_text(encoding="utf-8")
    tree, start = ast.parse(source), 0
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("verify."):
            if node.module not in bodies:
                _add(str(node.module), imports, bodies)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            imports.add(ast.unparse(node))
        else:
            continue
        start = node.end_lineno or 0
    title = [f"==== {module}", *str(ast.get_docstring(tree)).splitlines()]
    body = "\n".join(source.splitlines()[start:]).strip()
    bodies[module] = "".join(f"# {line}".rstrip() + "\n" for line in title) + f"\n{body}"

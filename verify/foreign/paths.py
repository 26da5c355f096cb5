"""A user's paths as packets and reports hold them, with `~` in place of the home folder."""

import os
import re
import shlex
from pathlib import Path

from verify.workers import mirror


def located(name: str) -> Path:
    """Where a recorded name leads. After `./`, a `~` is a folder of that name."""
    return Path(name) if name.startswith("./") else mirror.here(name)


def path_without_home(name: str, folder: Path = Path()) -> str:
    """The same file, from `~` if the name spells out the home folder, and otherwise as it is.

    A relative name starts at `folder`. One that only climbs to the home folder does not name it.
    """
    parts = Path(name).parts
    for end in range(len(parts), 0, -1):
        start = Path(*parts[:end])
        if start.name not in ("", "..", "~") and _is_home(folder / mirror.here(start)):
            return "/".join(["~", *parts[end:]])
    return name


def text_without_home(text: str) -> str:
    """For a note or a message, whose relative paths start at the working directory."""
    home = mirror.here("~")
    for spelling in dict.fromkeys(map(mirror.at_home, (home, os.path.realpath(home)))):
        if last := Path(spelling).name:
            paths = rf"{re.escape(spelling)}|[^\s'\"`<>=(]*[/\\]{re.escape(last)}"
            text = re.sub(
                rf"(?<![^\s'\"`<>=(:;,\[])(?:{paths})(?![\w.-])",
                lambda found: path_without_home(found[0]),
                text,
            )
    return text


def shell_word(name: str) -> str:
    """Quoted so that a shell still expands a leading `~`."""
    if name == "~":
        return name
    return f"~/{shlex.quote(name[2:])}" if name.startswith("~/") else shlex.quote(name)


def _is_home(path: Path) -> bool:
    return "\0" not in str(path) and os.path.realpath(path) == os.path.realpath(mirror.here("~"))

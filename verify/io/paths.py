"""A user's paths as packets and reports hold them, with `~` in place of the home folder."""

import os
import re
import shlex
from pathlib import Path

from verify.io import mirror

_BEFORE_A_PATH = " \n'\"`>=([:;,"
_LONGEST_HOME = 512  # In characters, as a message spells it.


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
        if start.name not in ("", "..", "~") and _is_home(str(start), folder):
            return "/".join(["~", *parts[end:]])
    return name


def text_without_home(text: str) -> str:
    """Put `~` for the home folder in a message. Relative paths start at the working directory."""
    home = mirror.here("~")
    names = "|".join(re.escape(path.name) for path in (home, Path(os.path.realpath(home))))
    ends = [found.end() for found in re.finditer(rf"(?<!<)[/\\](?:{names})(?![\w.-])", text)]
    for end in reversed(ends) if home.name else ():
        # A path may hold spaces, so try each word before its end as its start.
        for start in range(min(end, len(text)) - 1, max(end - _LONGEST_HOME, -1), -1):
            is_word = start == 0 or text[start - 1] in _BEFORE_A_PATH
            if is_word and _is_home(text[start:end]):
                text = f"{text[:start]}~{text[end:]}"
                break
    return text


def shell_word(name: str) -> str:
    """Quoted so that a shell still expands a leading `~`."""
    if name == "~":
        return name
    return f"~/{shlex.quote(name[2:])}" if name.startswith("~/") else shlex.quote(name)


def _is_home(name: str, folder: Path = Path()) -> bool:
    try:
        return os.path.realpath(folder / mirror.here(name)) == os.path.realpath(mirror.here("~"))
    except ValueError:  # No file has that name.
        return False

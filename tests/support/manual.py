"""Finds the examples in the manual and runs them. docs/contributing.md has the rules."""

import contextlib
import io
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.files import ROOT
from verify import cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
DASK_PORT = "8786"
EXIT_STATUS = re.compile(r"#.*\bexits (\d+)")


class Example(NamedTuple):
    place: str
    language: str
    code: str
    notes: dict  # From the HTML comment before it.
    output: str | None = None

    @property
    def file(self):
        named = re.match(r"(?:#|//) ([\w./-]+\.\w+)\n", self.code)
        return named and named[1]

    @property
    def needs(self):
        return self.notes.get("needs", "").split()


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def examples(page):
    """Every fenced block of the page. One that nothing would check is an error."""
    found, notes = [], {}
    for token in parse(page):
        if token.type == "fence":
            place = f"{page.name}:{token.map[0] + 1}"
            if token.info in ("", "text") and not notes:
                assert found and found[-1].output is None, f"{place}: output of no example"
                found[-1] = found[-1]._replace(output=token.content)
            else:
                found.append(Example(place, token.info, token.content, notes))
        comment = token.content if token.type == "html_block" else ""
        notes = dict(re.findall(r"<!-- (needs|tested by): (.*?) -->", comment))
    for example in found:
        if "tested by" in example.notes:
            assert (ROOT / example.notes["tested by"]).is_file(), f"{example.place}: no such test"
            assert example.output is None, f"{example.place}: its output would not be compared"
        elif example.file and example.file.startswith(("examples/", ".github/")):
            quoted = example.code.partition("\n")[2]
            assert quoted in (ROOT / example.file).read_text(), f"{example.place}: misquoted"
        elif example.language not in ("python", "sh", "toml"):
            commands = "".join(other.code for other in found if other.language == "sh")
            assert example.file and example.file in commands, f"{example.place}: nothing runs it"
    return [example for example in found if "tested by" not in example.notes]


def run(examples):
    """Run one page's examples in order, in the working directory."""
    names = {"__name__": "manual"}
    commands = "".join(example.code for example in examples if example.language == "sh")
    for example in examples:
        try:
            if example.file and not example.file.startswith("examples/"):
                Path(example.file).parent.mkdir(parents=True, exist_ok=True)
                Path(example.file).write_text(example.code)
            printed = ""
            if example.language == "python":
                printed = _python(example, names, call_tests="pytest" not in commands)
            elif example.language == "sh":
                printed = _shell(example.code)
            elif example.language == "toml":
                _toml(example, commands)
            compare(example.output or "", printed)
        except Exception as error:
            error.add_note(f"in the example at {example.place}")
            raise


def compare(shown, printed):
    """Each line shown was printed, in that order. Numbers and spacing may differ."""
    lines = map(_stable, printed.splitlines())
    for line in shown.splitlines():
        if line.strip() not in ("", "..."):
            pattern = ".*".join(re.escape(_stable(part)) for part in line.split("..."))
            is_found = any(re.fullmatch(pattern, other) for other in lines)
            assert is_found, f"the manual shows\n{line}\nbut the output is\n{printed}"


def _stable(text):
    return " ".join(re.sub(r"(?<!\w)[-+]?\d+([.,]\d+)*(e[-+]?\d+)?", "#", text).split())


def _python(example, names, call_tests):
    before = dict(names)
    source = Path(example.file or re.sub(r"\W", "_", example.place) + ".py").resolve()
    if not example.file:
        source.write_text(example.code)  # Triton reads a kernel's source from its file.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(source.read_text(), source, "exec"), names)
            for name, test in list(names.items()):
                if call_tests and name.startswith("test_") and test is not before.get(name):
                    test()
        except Exception as error:
            if f"{type(error).__name__}: " not in (example.output or ""):
                raise
            print(f"{type(error).__name__}: {error}")
    return printed.getvalue()


def _toml(example, commands):
    if "operation" not in tomllib.loads(example.code):
        assert example.file, "a case needs its `operation`, and any other file a name"
    elif not example.file:
        Path("unnamed.toml").write_text(example.code)
        _shell("verify plan unnamed.toml")
    elif example.file not in commands:
        _shell(f"verify plan {example.file}")


def _shell(code):
    lines = [line for line in code.replace("\\\n", " ").splitlines() if line.strip()]
    if not all(re.fullmatch(r"verify [^|&;<>$`]*(#.*)?", line) for line in lines):
        return _bash(lines)
    # In this process, which saves each command its imports.
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    for line in lines:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = cli.run(shlex.split(line, comments=True)[1:])
        text = printed.buffer.getvalue().decode()
        assert status == _status(line), f"`{line}` exits {status}\n{text}"
    return text


def _status(line):
    stated = EXIT_STATUS.search(line)
    return int(stated[1]) if stated else 0


def _bash(lines):
    script = "\n".join(
        f"status=0; {{ {line}\n}} || status=$?; [ $status = {_status(line)} ]"
        if _status(line)
        else line
        for line in lines
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = script.replace(DASK_PORT, str(free.getsockname()[1]))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryFile("w+") as log:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            env=os.environ | {"PATH": path},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = shell.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # What it left in the background.
        log.seek(0)
        printed = log.read()
    assert status == 0, f"{script}\nexits {status}\n{printed}"
    return printed

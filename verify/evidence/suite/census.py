"""Which of a packet's tests still exist, as pytest's collection shows."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pytest

from verify.io.paths import text_without_home


def root_of(config: "pytest.Config") -> Path:
    """Where ids start. With no configuration file, `rootdir` would move with the arguments."""
    return config.rootpath if config.inipath else config.invocation_params.dir


def id_of(node: Any) -> str:
    """As pytest prints it, but for what xdist adds. Before 7.0 it has `fspath`, and nodes `()`."""
    chain = node.listchain()
    at = max(
        (n for n, above in enumerate(chain) if isinstance(above, pytest.File)), default=len(chain)
    )
    path = getattr(node, "path", None) or node.fspath
    file = Path(os.path.relpath(path, root_of(node.config))).as_posix()
    names = [below.name for below in chain[at + 1 :] if below.name != "()"]
    # A `~` of the test's own is escaped, or two ids could become one.
    names = [re.sub(r"~(?![\w.-])", r"\\x7e", name) for name in names]
    return text_without_home("::".join([file, *names]))


def file_of(test: str) -> str:
    return test.partition("::")[0]


class Census:
    """A plug-in. It sees each test before `-k`, `-m` or another plug-in deselects it."""

    def __init__(self, config: "pytest.Config") -> None:
        self._root = root_of(config)
        self._is_filtered = config.getoption("lf", False)  # That hides tests from the collection.
        self._collectors, self._outcomes = dict[str, str](), dict[str, str]()
        self._tests = set[str]()

    def pytest_collectstart(self, collector: "pytest.Collector") -> None:
        self._collectors[collector.nodeid] = id_of(collector)

    def pytest_collectreport(self, report: "pytest.CollectReport") -> None:
        """Of a folder, a file or a class. A file is reported to pass only if all was asked for."""
        if report.nodeid in self._collectors:
            self._outcomes[self._collectors[report.nodeid]] = report.outcome

    def pytest_itemcollected(self, item: "pytest.Item") -> None:
        self._tests.add(id_of(item))

    def has_file(self, test: str) -> bool:
        return os.path.lexists(self._root / file_of(test))

    def fates(self, tests: Collection[str], selected: Iterable["pytest.Item"]) -> dict[str, str]:
        """Of each test if it never reports: `gone`, `skipped` or `unfinished`. A deselected one
        has none."""
        found = dict.fromkeys({*tests} & {*map(id_of, selected)}, "unfinished")
        stopped = {name: own for name, own in self._outcomes.items() if own != "passed"}
        for test in {*tests} - self._tests:
            above = (own for name, own in stopped.items() if _is_within(test, name))
            is_whole = self._outcomes.get(file_of(test)) == "passed" and not self._is_filtered
            if outcome := next(above, None):
                found[test] = "skipped" if outcome == "skipped" else "unfinished"
            elif is_whole or not self.has_file(test):
                found[test] = "gone"
        return found


def _is_within(test: str, collector: str) -> bool:
    return collector == "." or test.startswith((f"{collector}/", f"{collector}::"))

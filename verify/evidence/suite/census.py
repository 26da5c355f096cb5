"""Which of a packet's tests still exist, as pytest's collection shows."""

import os
from collections.abc import Collection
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
    at = max((n for n, above in enumerate(chain) if isinstance(above, pytest.File)), default=0)
    path = getattr(node, "path", None) or node.fspath
    file = Path(os.path.relpath(path, root_of(node.config))).as_posix()
    names = [below.name for below in chain[at + 1 :] if below.name != "()"]
    return text_without_home("::".join([file, *names]))


def file_of(test: str) -> str:
    return test.partition("::")[0]


class Census:
    """A plug-in. It sees each test before `-k`, `-m` or another plug-in deselects it."""

    def __init__(self, config: "pytest.Config") -> None:
        self._root, self._has_errors = root_of(config), False
        self._is_filtered = config.getoption("lf", False)  # That hides tests from the collection.
        self._files, self._outcomes = dict[str, str](), dict[str, str]()
        self._tests = set[str]()

    def pytest_collectstart(self, collector: "pytest.Collector") -> None:
        if isinstance(collector, pytest.File):
            self._files[collector.nodeid] = id_of(collector)

    def pytest_collectreport(self, report: "pytest.CollectReport") -> None:
        """A file passes only if all of it was asked for."""
        self._has_errors |= report.failed
        if report.nodeid in self._files:
            self._outcomes[self._files[report.nodeid]] = report.outcome

    def pytest_itemcollected(self, item: "pytest.Item") -> None:
        self._tests.add(id_of(item))

    def has_file(self, test: str) -> bool:
        return os.path.lexists(self._root / file_of(test))

    def absent(self, tests: Collection[str]) -> dict[str, str]:
        """Those that are `gone`, or whose whole file was `skipped`."""
        found = {}
        for test in set(tests) - self._tests:
            outcome = self._outcomes.get(file_of(test))
            is_whole = outcome == "passed" and not (self._has_errors or self._is_filtered)
            if outcome == "skipped":
                found[test] = "skipped"
            elif is_whole or not self.has_file(test):
                found[test] = "gone"
        return found

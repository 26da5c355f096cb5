"""`pytest --verify-certify`: puts the run's checks into a packet, beside those that did not run."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from msgspec.structs import replace

from verify import limits
from verify.checking.case import Case
from verify.checking.checked import Checked
from verify.evidence.packets.folder import drafting, writing
from verify.evidence.packets.jobs import Certified
from verify.evidence.packets.manifest import Entry, Manifest, Settings
from verify.evidence.packets.origin import origin
from verify.evidence.packets.packing import packed
from verify.evidence.suite.census import Census
from verify.evidence.suite.plugin import PacketPlugin
from verify.text import counted

# Each test passes its own options, and the gate runs the test.
_SETTINGS = Settings(None, True, limits.AUDIT_BUDGET, False)


class Certifying(PacketPlugin[Certified]):
    option, kind = "--verify-certify", list[Certified]

    def __init__(self, config: "pytest.Config", folder: Path, census: Census) -> None:
        super().__init__(config, folder, census)
        self._new, self._passed = dict[str, list[Entry]](), set[str]()
        if self.is_worker:
            self.earlier = {test: [] for test in vars(config)["workerinput"][self.option]}
            return
        config.add_cleanup((stack := ExitStack()).close)
        with writing(folder):
            self._draft = stack.enter_context(drafting(folder, self.require_ours))
            if manifest := self._draft.earlier:
                self.adopt(filter(self._draft.holds, manifest.entries))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: object) -> None:
        vars(node)["workerinput"][self.option] = list(self.earlier)

    def finding(self, test: str, case: Case, checked: Checked) -> Certified:
        name, backend = str(checked.certificate.test), checked.certificate.backend
        certificate, witness = files = packed(name, checked)
        facts = (backend, checked.repeatable, certificate, witness, dict[str, str](), None)
        return Certified(Entry(name, None, *facts, test=test), files)

    def receive(self, test: str, found: list[Certified], has_passed: bool) -> None:
        with writing(self.folder):
            for made in found:
                self._draft.keep(made)
        self._new[test] = [made.entry for made in found]
        if has_passed:
            self._passed.add(test)

    def finish(self, session: "pytest.Session") -> list[str]:
        """A check goes only if its test passed without it, or a whole run finds no such test."""
        gone = [test for test, fate in self.absent.items() if fate == "gone"]
        is_whole = not (self.unselected() or "unfinished" in self.absent.values())
        over = self._passed.union(gone if is_whole else ())
        rest = {test: own[len(self._new.get(test, ())) :] for test, own in self.earlier.items()}
        kept = {test: own for test, own in rest.items() if own and test not in over}
        tests = sorted(self._new.keys() | kept.keys())
        entries = [e for test in tests for e in (*self._new.get(test, ()), *kept.get(test, ()))]
        if not (count := sum(map(len, self._new.values()))):
            self._draft.abandon()
            return [f"No test made a check, so {self.folder} is as it was."]
        self._publish(entries, is_mixed=bool(kept))

        lines = [f"{counted(len(entries), 'certificate')} in {self.folder}"]
        if kept:
            lines[0] += f": {count:,} from this run, and {len(entries) - count:,} kept"
        before, after = self._draft.earlier, {entry.case for entry in entries}
        lost = [e.case for e in (before.entries if before else ()) if e.case not in after]
        lines += [f"dropped, since it is gone or its files are damaged: {name}" for name in lost]
        stale = [] if is_whole else sorted(gone)
        return lines + [f"gone, but kept until all tests are run: {test}" for test in stale]

    def _publish(self, entries: list[Entry], is_mixed: bool) -> None:
        provenance, before = origin(self.folder), self._draft.earlier
        if is_mixed and before and before.provenance != provenance:  # No one commit made them all.
            provenance = replace(provenance, commit=None, modified=None)
        manifest = Manifest(
            provenance=provenance,
            cases=[],
            kernels=[],
            backend="auto",
            settings=_SETTINGS,
            entries=entries,
            files={},
        )
        with writing(self.folder):
            self._draft.finish(manifest)

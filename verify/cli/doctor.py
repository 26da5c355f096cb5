"""`verify doctor`."""

from verify.backends import open_cuda
from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.selftest import FEATURES, failures
from verify.checking.pipeline import versions
from verify.choices import BackendChoice
from verify.cli.reply import Reply, json_reply
from verify.errors import CannotRunError
from verify.text import columns


def examine(choice: BackendChoice, json: bool) -> Reply:
    """A missing GPU is a fault only if it was asked for. A failed self-test always is."""
    backends: list[Backend] = [Cpu()]
    absent = {}
    if choice != "cpu":
        try:
            backends.append(open_cuda())
        except CannotRunError as error:
            if choice == "cuda":
                raise
            absent["cuda"] = str(error)
    failed = {backend.name: failures(backend) for backend in backends}
    faults = [f"the {name} fails {', '.join(wrong)}" for name, wrong in failed.items() if wrong]
    if faults:
        raise CannotRunError(f"no proof holds here: in the self-tests {'; '.join(faults)}")
    found = versions(backends[-1])
    devices = {backend.name: backend.device for backend in backends}
    if json:
        report = {"devices": devices, "absent": absent, "passed": FEATURES, "versions": found}
        return json_reply(report)
    passed = f"self-tests passed: {', '.join(FEATURES)}"
    rows = [row for name, device in devices.items() for row in ((name, device), ("", passed))]
    return Reply([*columns([*rows, *absent.items()]), "", *columns(list(found.items()))])

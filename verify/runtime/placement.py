"""Which executor a command's options ask for."""

from pathlib import Path
from typing import NamedTuple

from verify.errors import CannotRunError, InputError
from verify.runtime import Executor
from verify.runtime.local import Local


class Placement(NamedTuple):
    timeout: float
    scheduler: str | None
    send: list[Path]
    jobs: int

    def flags(self) -> tuple[str, ...]:
        sent = (f"--send={path}" for path in self.send)
        local = (f"--jobs={self.jobs}",) if self.jobs > 1 else ()
        return local if self.scheduler is None else (f"--scheduler={self.scheduler}", *sent)

    def executor(self, use_gpus: bool, is_timed: bool) -> Executor:
        if self.jobs > 1 and is_timed:
            raise InputError("--jobs would disturb the timings, so leave it out")
        if self.jobs > 1 and self.scheduler is not None:
            raise InputError("--jobs is for this machine; a cluster runs one case on each device")
        if self.scheduler is None:
            if self.send:
                raise InputError("--send needs --scheduler")
            return Local(use_gpus, self.timeout, self.jobs)
        if missing := next((path for path in self.send if not path.exists()), None):
            raise InputError(f"--send {missing}: there is no such file or folder")
        try:
            from verify.runtime.cluster import Cluster
        except ModuleNotFoundError:
            raise CannotRunError(
                "--scheduler needs Dask: install verify's extra 'cluster'"
            ) from None
        return Cluster(self.scheduler, use_gpus, self.timeout, self.send)

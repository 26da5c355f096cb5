"""Which executor a command's options ask for."""

from pathlib import Path
from typing import NamedTuple

from verify.errors import CannotRunError, InputError
from verify.workers import Executor
from verify.workers.local import Local


class Placement(NamedTuple):
    timeout: float
    scheduler: str | None
    send: list[Path]

    def flags(self) -> tuple[str, ...]:
        sent = (f"--send={path}" for path in self.send)
        return () if self.scheduler is None else (f"--scheduler={self.scheduler}", *sent)

    def executor(self, use_gpus: bool) -> Executor:
        if self.scheduler is None:
            if self.send:
                raise InputError("--send needs --scheduler")
            return Local(use_gpus, self.timeout)
        if missing := next((path for path in self.send if not path.exists()), None):
            raise InputError(f"--send {missing}: there is no such file or folder")
        try:
            from verify.workers.cluster import Cluster
        except ModuleNotFoundError:
            raise CannotRunError(
                "--scheduler needs Dask: install verify's extra 'cluster'"
            ) from None
        return Cluster(self.scheduler, use_gpus, self.timeout, self.send)

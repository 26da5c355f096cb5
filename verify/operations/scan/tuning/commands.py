"""The scan's cost models, behind `protocol.Models`. Planning imports none of the timing."""

from pathlib import Path

from verify.backends.base import Backend, Gpu
from verify.checking.protocol.kernels import Findings
from verify.errors import CannotRunError, within
from verify.operations.scan.plan.model import read_model, shipped
from verify.text import columns

__all__ = ["calibrate", "examine", "shipped", "trial"]


def _gpu(backend: Backend) -> Gpu:
    if not isinstance(backend, Gpu):
        raise CannotRunError("a cost model is timed on a GPU")
    return backend


def calibrate(backend: Backend, name: str) -> bytes:
    from verify.operations.scan.tuning import calibration

    return calibration.calibrate(_gpu(backend), name).frozen()


def trial(path: Path, backend: Backend) -> Findings:
    from verify.operations.scan.tuning import gates, trial

    found = trial.trial(read_model(path), _gpu(backend))
    return Findings(gates.lines(found), found)


def examine(path: Path) -> Findings:
    from verify.operations.scan.plan.fit import fit, leave_one_shape_out

    model = read_model(path)
    with within(path):
        refit, left_out = fit(model, model.times), leave_one_shape_out(model)
    fits = [["family", "", "coefficients"]]
    for family, frozen in model.coefficients.items():
        for name, own in (("frozen", frozen), ("refitted", refit.get(family, []))):
            fits.append([family, name, "  ".join(f"{c:.6g}" for c in own)])
    predictions = [["left out", "chosen", "fastest", "over fastest", "over general", "worst miss"]]
    for row in left_out:
        ratios = f"{row.regret:.3f}", f"{row.over_general:.3f}", f"{row.worst_miss:.0%}"
        predictions.append(
            [f"{row.rows}x{row.width} {row.storage}", row.chosen, row.fastest, *ratios]
        )
    lines = [
        f"{model.name}: {model.device.name}, {model.device.multiprocessors} multiprocessors",
        f"sha256 {model.sha256}",
        f"times: {model.source}",
        "",
        *columns(fits),
        "",
        *columns(predictions),
    ]
    return Findings(lines, {"model": model, "refit": refit, "left_out": left_out})

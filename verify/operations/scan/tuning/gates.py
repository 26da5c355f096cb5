"""What a trial records, and the gates of the LuisaCompute study. Times are in microseconds."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean, median

from msgspec import Struct

from verify.text import columns

_GAIN, _LOSS, _DRIFT = 0.95, 1.03, 0.03

Samples = list[float]


class Timed(Struct, frozen=True):
    case: str
    is_held_out: bool
    dispatch: str
    before: Samples  # Of the general kernel.
    chosen: Samples  # Of `auto`.
    after: Samples
    unoverlapped: Samples
    recipes: dict[str, Samples]
    compiled: dict[str, Samples]  # The modes of torch.compile whose results pass.
    unavailable: dict[str, str]
    plain_pass: Samples
    overlapped_pass: Samples
    preparation: dict[str, float]  # In seconds. What is cached is not compiled again.
    planning: float  # On the host: scoring and choosing, once for a shape.
    guarding: float  # On the host: the guards of each call.


class Spread(Struct, frozen=True):
    """Geometric means, in which shapes count equally."""

    held_out: float
    every_case: float
    worst: float


class Summary(Struct, frozen=True):
    ratios: dict[str, Spread]
    gates: dict[str, bool]


class Trial(Struct, frozen=True):
    model: str
    sha256: str
    fitted_on: str
    device: str
    versions: dict[str, str]
    summaries: list[Summary]  # One for each run.
    runs: list[list[Timed]]


def _best(samples: dict[str, Samples]) -> Samples:
    return min(samples.values(), key=median, default=[])


_RATIOS: dict[str, Callable[[Timed], tuple[Samples, Samples]]] = {
    "auto / general, before": lambda t: (t.chosen, t.before),
    "auto / general, after": lambda t: (t.chosen, t.after),
    "auto / fastest recipe": lambda t: (t.chosen, _best(t.recipes)),
    "auto / best torch.compile": lambda t: (t.chosen, _best(t.compiled)),
    "auto / elementwise pass": lambda t: (t.chosen, t.plain_pass),
    "auto / overlapped pass": lambda t: (t.chosen, t.overlapped_pass),
    "not overlapped / best torch.compile": lambda t: (t.unoverlapped, _best(t.compiled)),
    "not overlapped / elementwise pass": lambda t: (t.unoverlapped, t.plain_pass),
}


def summarised(runs: Sequence[Sequence[Timed]]) -> list[Summary]:
    found = []
    for run in runs:
        ratios = {}
        for name, pair in _RATIOS.items():
            if all(pair(timed)[1] for timed in run):
                each = [median(top) / median(bottom) for top, bottom in map(pair, run)]
                held = [ratio for ratio, timed in zip(each, run, strict=True) if timed.is_held_out]
                ratios[name] = Spread(
                    *(round(r, 4) for r in (geometric_mean(held), geometric_mean(each), max(each)))
                )
        controls = [(t, control) for t in run for control in (t.before, t.after)]
        gains = (
            geometric_mean(
                median(t.chosen) / median(getattr(t, side)) for t in run if t.is_held_out
            )
            for side in ("before", "after")
        )
        gates = {
            f"held out, the mean is at most {_GAIN} of each control": max(gains) <= _GAIN,
            f"no case is above {_LOSS} of a control": all(
                median(t.chosen) <= _LOSS * median(c) for t, c in controls
            ),
            "nor do the extremes of its samples straddle that": not any(
                min(t.chosen) / max(c) <= _LOSS < max(t.chosen) / min(c) for t, c in controls
            ),
            f"the control drifts by at most {_DRIFT:.0%}": all(
                abs(median(t.after) / median(t.before) - 1) <= _DRIFT for t in run
            ),
            "the repeat chooses the same": all(
                [t.dispatch for t in other] == [t.dispatch for t in run] for other in runs
            ),
        }
        found.append(Summary(ratios, gates))
    return found


def lines(trial: Trial) -> list[str]:
    elsewhere = f"; it was fitted on {trial.fitted_on}, and NOT ON THIS DEVICE"
    found = [
        f"the model {trial.model} on {trial.device}" + elsewhere * (trial.fitted_on != trial.device)
    ]
    for number, (run, summary) in enumerate(zip(trial.runs, trial.summaries, strict=True), 1):
        table = [
            [
                "case",
                "",
                "auto",
                "not overlapped",
                "general",
                "torch.compile",
                "pass",
                "overlapped",
                "chosen",
            ]
        ]
        for t in run:
            each = (
                t.chosen,
                t.unoverlapped,
                t.before,
                _best(t.compiled),
                t.plain_pass,
                t.overlapped_pass,
            )
            times = [f"{median(samples):.2f}" if samples else "" for samples in each]
            table.append([t.case, "held out" * t.is_held_out, *times, t.dispatch])
        means = [["geometric means", "held out", "all", "worst case"]]
        means += [
            [n, f"{s.held_out:.3f}", f"{s.every_case:.3f}", f"{s.worst:.3f}"]
            for n, s in summary.ratios.items()
        ]
        found += [
            "",
            f"run {number} of {len(trial.runs)}, in microseconds",
            *columns(table),
            "",
            *columns(means),
            "",
        ]
        found += [
            f"{'met' if holds else 'MISSED'}: {gate}" for gate, holds in summary.gates.items()
        ]
        planning, guarding = median(t.planning for t in run), median(t.guarding for t in run)
        found.append(
            f"on the host, choosing takes {planning:.0f} us once, "
            f"and the guards {guarding:.1f} us a call"
        )
        found += dict.fromkeys(
            f"not timed: {k}: {why}" for t in run for k, why in t.unavailable.items()
        )
    return found

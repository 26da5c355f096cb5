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
                means = geometric_mean(held), geometric_mean(each), max(each)
                ratios[name] = Spread(*(round(mean, 4) for mean in means))
        controls = [(t, control) for t in run for control in (t.before, t.after)]
        held_out = [t for t in run if t.is_held_out]
        gains = (
            geometric_mean(median(t.chosen) / median(t.before) for t in held_out),
            geometric_mean(median(t.chosen) / median(t.after) for t in held_out),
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


def _times_table(run: Sequence[Timed]) -> list[str]:
    timed = ["auto", "not overlapped", "general", "torch.compile", "pass", "overlapped"]
    table = [["case", "", *timed, "chosen"]]
    for t in run:
        scans = (t.chosen, t.unoverlapped, t.before, _best(t.compiled))
        times = [f"{median(s):.2f}" if s else "" for s in (*scans, t.plain_pass, t.overlapped_pass)]
        table.append([t.case, "held out" if t.is_held_out else "", *times, t.dispatch])
    return columns(table)


def lines(trial: Trial) -> list[str]:
    found = [f"the model {trial.model} on {trial.device}"]
    if trial.fitted_on != trial.device:
        found[0] += f"; it was fitted on {trial.fitted_on}, and NOT ON THIS DEVICE"
    for number, (run, summary) in enumerate(zip(trial.runs, trial.summaries, strict=True), 1):
        means = [["geometric means", "held out", "all", "worst case"]]
        means += [
            [n, f"{s.held_out:.3f}", f"{s.every_case:.3f}", f"{s.worst:.3f}"]
            for n, s in summary.ratios.items()
        ]
        found += ["", f"run {number} of {len(trial.runs)}, in microseconds", *_times_table(run)]
        found += ["", *columns(means), ""]
        found += [f"{'met' if met else 'MISSED'}: {gate}" for gate, met in summary.gates.items()]
        planning, guarding = median(t.planning for t in run), median(t.guarding for t in run)
        found.append(
            f"on the host, choosing takes {planning:.0f} us once, "
            f"and the guards {guarding:.1f} us a call"
        )
        found += dict.fromkeys(
            f"not timed: {k}: {why}" for t in run for k, why in t.unavailable.items()
        )
    return found

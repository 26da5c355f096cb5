"""Fits a model's coefficients to its times, and tells how well it would do on an unseen shape."""

import collections
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.optimize import nnls

from verify.errors import InputError
from verify.operations.scan.plan.model import Model, Time, choose
from verify.operations.scan.plan.recipes import BY_NAME, GENERAL, RECIPES


class LeftOut(Struct, frozen=True):
    """One shape and type, under a fit that saw neither type of that shape."""

    rows: int
    width: int
    storage: str
    chosen: str
    fastest: str
    regret: float  # The time of the chosen kernel over the fastest's.
    over_general: float
    worst_miss: float  # The largest |score / time - 1|.


def fit(model: Model, times: Sequence[Time]) -> dict[str, list[float]]:
    """Non-negative least squares for each family, as in the LuisaCompute study.

    Weights are equal by shape, then by type, then by recipe. A residual counts over the general
    kernel's time at its shape, averaged over the types.
    """
    general: dict[tuple[int, int], list[float]] = {(t.rows, t.width): [] for t in times}
    for time in times:
        if time.recipe == GENERAL.name:
            general[time.rows, time.width].append(time.microseconds)
    if not general or not all(general.values()):
        raise InputError("a fit needs the general kernel's time at each shape")
    found = {}
    for family in dict.fromkeys(BY_NAME[time.recipe].family for time in times):
        own = [time for time in times if BY_NAME[time.recipe].family == family]
        recipes = collections.Counter((t.rows, t.width, t.storage) for t in own)
        types = collections.Counter(key[:2] for key in recipes)
        shares = [types[t.rows, t.width] * recipes[t.rows, t.width, t.storage] for t in own]
        scale = 1 / np.sqrt(shares) / [np.mean(general[t.rows, t.width]) for t in own]
        design = [model.features(BY_NAME[t.recipe], t.rows, t.width, t.storage) for t in own]
        wanted = scale * [time.microseconds for time in own]
        found[family] = nnls(scale[:, None] * design, wanted)[0].tolist()
    return found


def leave_one_shape_out(model: Model) -> list[LeftOut]:
    found = []
    for case in dict.fromkeys((t.rows, t.width, t.storage) for t in model.times):
        others = [t for t in model.times if (t.rows, t.width) != case[:2]]
        refitted = replace(model, coefficients=fit(model, others))
        own = {
            t.recipe: t.microseconds for t in model.times if (t.rows, t.width, t.storage) == case
        }
        if GENERAL.name not in own:
            raise InputError("a fit needs the general kernel's time at each shape")
        known = (r for r in RECIPES if r.name in own and r.family in refitted.coefficients)
        scores = {recipe: refitted.score(recipe, *case) for recipe in known}
        chosen, fastest = choose(scores).name, min(own, key=own.__getitem__)
        ratios = own[chosen] / own[fastest], own[chosen] / own[GENERAL.name]
        miss = max(abs(score / own[recipe.name] - 1) for recipe, score in scores.items())
        found.append(LeftOut(*case, chosen, fastest, *ratios, miss))
    return found

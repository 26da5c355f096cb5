"""The scores and the choice of a scan's plan, recomputed from the model in its witness."""

import json
import math

from verify.replay.files import sealed
from verify.replay.log import Json, Log

_ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}
_TILE_GROUPS = {32: 8, 128: 8, 256: 8, 512: 4, 1024: 2}  # The most in a sweep's thread.


def recheck_choice(certificate: Json, model: Json, log: Log) -> None:
    plan, settings = certificate["plan"], certificate["settings"]
    builds, scores, used = _allowed_builds(settings), {}, None
    if model is None:
        width = int(settings["columns"])
        usual = f"sweep-{next((t for t in (32, 128, 256) if width <= 16 * t), 512)}"
        chosen = usual if usual in builds else "general"
    else:
        content = {key: value for key, value in model.items() if key != "sha256"}
        log.require(json.loads(sealed(content)) == model, "the model's hash is not its content's")
        device = model["device"]["name"]
        used = {"name": model["name"], "sha256": model["sha256"], "device": device}
        used["is_this_device"] = device == certificate["provenance"]["device"]
        scores = _model_scores(settings, model, builds)
        chosen = min(scores, key=scores.__getitem__)
        chosen = chosen if scores[chosen] < 0.95 * scores["general"] else "general"
        log.leave("the model's times and its fit, which `verify model` repeats")
    log.require(plan["model"] == used, "the plan's model is not the witness's")
    keyed = {name.removeprefix("cub-"): score for name, score in scores.items()}
    log.require(plan["scores"] == keyed, "the plan's scores are not the model's")
    threads = None if chosen == "general" else int(chosen.partition("-")[2])
    stated = plan["kernel"], plan["threads"]
    log.require(stated == (chosen, threads), f"the choice is {chosen}, and not the plan's")
    if (certificate["kernel"], certificate["backend"]) == ("auto", "cuda"):
        ran = certificate["dispatch"].removeprefix("general in place of ")
        kernel = ran.replace(":", ";").split(";")[0]
        log.require(kernel == chosen, "the dispatch is not of the choice")


def _allowed_builds(settings: Json) -> dict[str, str]:
    """For each recipe that the guards allow, its key in a model. Ties go to the earlier."""
    width, offset, step = (int(settings[key]) for key in ("columns", "offset", "step"))
    if step != 1 or offset * _ITEM_BYTES[settings["storage"]] % 16 or width % 8:
        return {}
    found, padded = {}, 1 << (width // 8 - 1).bit_length()
    for threads, most in _TILE_GROUPS.items():
        if threads > 32 and width % (8 * threads) == 0:
            found[f"cub-{threads}"] = f"recipe-{threads}"
        groups = padded // threads
        if groups <= most if threads == 32 else 2 * width > 8 * threads:
            tile = f"{min(max(groups, 1), most)}{'+' if groups > most else ''}"
            found[f"sweep-{threads}"] = f"sweep-{threads}x{tile}"
    return found


def _model_scores(settings: Json, model: Json, builds: dict[str, str]) -> dict[str, float]:
    """The formulas of docs/cost-model.md. Each product is rounded, and each sum once."""
    rows, width, storage = int(settings["rows"]), int(settings["columns"]), settings["storage"]
    processors, fitted = model["device"]["multiprocessors"], model["coefficients"]
    traffic = 2 * _ITEM_BYTES[storage] * rows * width / (processors << 20)
    terms = {"general": [1, traffic, -(-rows // processors) * width]}
    for name, build in builds.items():
        family, _, threads = name.partition("-")
        if family in fitted and (blocks := model["resident"].get(storage, {}).get(build)):
            waves, warps = -(-rows // (processors * blocks)), int(threads) // 32
            steps = waves * -(-width // (8 * int(threads)))
            terms[name] = [1, traffic, 8 * steps, steps * warps]
            if family == "sweep":
                terms[name].append(waves * warps)
    return {
        name: math.fsum(c * f for c, f in zip(fitted[name.partition("-")[0]], own, strict=True))
        for name, own in terms.items()
    }

"""`verify replay --full`: rebuilds each case, and repeats its proof on the CPU.

No user's code runs, so a case with a `reference` is not rebuilt. Nothing comes from the cache.
"""

import functools
import itertools
import json
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, cast

import msgspec

from verify.backends import open_backend
from verify.checking import checks, pipeline
from verify.checking.case import Case
from verify.checking.certificate import Verdict, worst_verdict
from verify.checking.checked import Options
from verify.checking.judge.criteria import narrowed
from verify.evidence.definitions import changed, definition
from verify.evidence.packets.differences import differences, has_another_proof, without_its_proof
from verify.evidence.packets.manifest import Stored
from verify.evidence.packets.witness import Witness, problem_table, reference_table
from verify.numerics.formats import FORMATS
from verify.operations import cases, catalogue
from verify.progress import track
from verify.replay.log import Log
from verify.replay.timings import UNTIMED
from verify.replay.verdicts import NEVER_RECHECKED
from verify.resources import code_hash

_NOT_REBUILT = (
    "that today's reference and inputs are the certified ones, and the whole proof: a replay "
    "never runs a reference, but `verify gate` does"
)
_OF_A_TEST = "the whole proof: a replay never runs a test, but `pytest --verify-gate` does"


def replay_fully(stored: Stored, logs: list[Log]) -> None:
    """Adds to each entry's log. A difference that other code may explain leaves it undecided."""
    same_code = stored.manifest.provenance.verify_sha256 == code_hash()
    load = functools.lru_cache(1)(
        lambda name: cases.load(name, stored.manifest.settings.model, True)
    )
    for index, log in enumerate(track(logs, "Repeating the proofs")):
        entry, certificate = stored.manifest.entries[index], stored.certificates[index]
        if entry.test:
            log.leave(_OF_A_TEST)
            continue
        if catalogue.runs_reference(entry.case):
            log.require(
                certificate.operation == "reference",
                f"today's case is not the certified one, which is a {certificate.operation}",
            )
            log.repeated = "nothing"
            log.leave(_NOT_REBUILT)
            continue
        case = load(entry.case)
        then = definition(certificate.inputs, certificate.settings, certificate.accept)
        now = definition(case.problem.hashes(), case.settings(), case.accept_table())
        then["saved outputs"] = str(certificate.kernel is None)
        now["saved outputs"] = str(entry.kernel is None and bool(case.outputs))
        if changes := changed(then, now):
            log.faults.append(f"today's case is not the certified one: {'; '.join(changes)}")
            continue
        case = (checks.as_handed(case) if certificate.kernel else case).on(
            certificate.provenance.device
        )
        differing = list(itertools.islice(_repeat(stored, index, case, log), 5))
        if differing and same_code:
            log.faults.append(f"the repeated proof differs in {', '.join(differing)}")
        elif differing:
            log.verdict = worst_verdict((cast(Verdict, log.verdict), "undecided"))
            log.leave(
                f"the proof, which differs in {', '.join(differing)}; it was made by other "
                "sources than these, so install the version or the commit in the manifest"
            )


def _repeat(stored: Stored, index: int, case: Case, log: Log) -> Iterator[str]:
    """The places in which the proof differs."""
    certificate, witness = stored.certificates[index], stored.witnesses[index]
    stated = stored.packet.read(stored.manifest.entries[index].certificate)
    differing = functools.partial(differences, case.operation)
    options = Options("cpu", budget=stored.manifest.settings.budget, observer=Witness)
    kernel = case.operation.kernels.get(certificate.kernel or "")
    again, left = None, log.left
    log.left = [what for what in left if what in (*NEVER_RECHECKED, UNTIMED)]
    if certificate.kernel is None and case.outputs:
        again = checks.check_outputs(case, case.outputs, case.folder, options)
    elif kernel and (kernel.has_twin or certificate.backend == "cpu") and "cpu" in kernel.backends:
        again = checks.check_kernel(case, str(certificate.kernel), options)
    hashes = [output.sha256 for output in certificate.outputs]
    same_bits = again and hashes == [output.sha256 for output in again.certificate.outputs]

    if again and same_bits and has_another_proof(stated):
        log.repeated, log.left = "the verdict and the errors, with the same bits", left
        found = without_its_proof(json.loads(again.certificate.to_json()))
        yield from differing(without_its_proof(stated), found, "certificate")
        return
    if again and (same_bits or kernel is None or kernel.has_twin):
        assert isinstance(again.observer, Witness)
        log.repeated = "the whole proof, with the same bits" if same_bits else ""
        if not same_bits:
            yield "the outputs' sha256"
        yield from differing(stated, json.loads(again.certificate.to_json()), "certificate")
        yield from differing(witness, again.observer.table(again.results.faults), "witness")
        return

    log.repeated = "the plan and the truth"
    log.leave("outputs outside the witnessed rows, and the audit, of kernels that are not run")
    yield from differing(stated["plan"], msgspec.to_builtins(case.plan().record), "plan")
    due = problem_table(case, witness["wanted"], witness.get("columns"))
    yield from differing({key: witness[key] for key in due}, due, "witness")
    truths = (group.truth for group in pipeline.groups(case, open_backend("cpu")))
    truths = (truth if kernel else truth.for_users() for truth in truths)
    references = (reference for truth in truths for reference in list(truth.references))
    each = zip(
        certificate.outputs, witness["outputs"], case.problem.outputs, references, strict=False
    )
    for claims, shown, spec, reference in each:
        reference = narrowed(reference, spec, FORMATS[claims.dtype])
        due = reference_table(
            reference, shown["rows"], shown.get("columns", witness.get("columns"))
        )
        if claims.refined_rows:
            if not all(map(_meet, _balls(shown), _balls(due))):
                yield "the enclosure"
            due = {key: value for key, value in due.items() if key not in ("high", "low", "radius")}
        yield from differing({key: shown[key] for key in due}, due, "witness")


def _balls(table: dict[str, Any]) -> Iterator[tuple[float, ...]]:
    planes = (itertools.chain(*table[name]) for name in ("high", "low", "radius"))
    return (tuple(map(float, ball)) for ball in zip(*planes, strict=True))


def _meet(stated: tuple[float, ...], found: tuple[float, ...]) -> bool:
    """Of a ball that Arb may have narrowed, and the enclosure's."""
    if not all(map(math.isfinite, stated + found)):
        return False
    a, b = (list(map(Fraction, ball)) for ball in (stated, found))
    return abs(a[0] + a[1] - b[0] - b[1]) <= a[2] + b[2]

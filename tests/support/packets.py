"""Packets and witnesses, made in this process; and a forger's tools."""

import gzip
import json
from pathlib import Path

import numpy as np

from tests.support.problems import as_case
from verify.checking import checks
from verify.checking.checked import Options
from verify.checking.judge.criteria import Accept
from verify.evidence.packets.witness import Witness
from verify.evidence.report.consistency import contradictions
from verify.replay.files import MANIFEST, content_hash, sealed
from verify.replay.log import MALFORMED, Log
from verify.replay.verdicts import recheck_certificate
from verify.runtime.process import attempt

LIMITS = [{"max_ulp": "1/2"}, {"max_abs": 0}, {"frobenius": "1e-16"}, {"relative": "1e-3"}]


def in_this_process(_executor, tasks):
    """In place of `Local.run`, which takes a second to start a worker."""
    for index, task in enumerate(tasks):
        yield index, attempt(task)


def witnessed(problem, result="fma", accept=None, backend="cpu"):
    """A certificate and its witness as JSON, of a kernel's name or of a list of outputs."""
    case = as_case(problem, accept and Accept.read(accept))
    options = Options(backend, observer=Witness)
    if isinstance(result, str):
        checked = checks.check_kernel(case, result, options)
    else:
        outputs = [np.reshape(y, problem.shape) for y in result]
        checked = checks.check_outputs(case, outputs, Path(), options)
    assert not list(contradictions(checked.certificate))
    return as_tables(checked)


def as_tables(checked):
    """The certificate and the witness, as a replay reads them."""
    witness = json.dumps(checked.observer.table(checked.results.faults), allow_nan=False)
    return json.loads(checked.certificate.to_json()), json.loads(witness)


def spoilt(outputs, seed, excess, pick):
    """By turns: as they are, too large by that share, in float16, or with one wild element."""
    outputs = [np.array(y) for y in outputs]
    with np.errstate(all="ignore"):
        if seed % 4 == 1:
            return [y * (1 + excess) for y in outputs]
        if seed % 4 == 2:
            return [y.astype(np.float16) for y in outputs]
    if seed % 4 == 3:
        outputs[0].flat[0] = pick([np.nan, -np.inf, 1e308, 0.0])
    return outputs


def rechecked(certificate, witness):
    log = Log("test", verdict=certificate["verdict"])
    try:
        recheck_certificate(certificate, witness, log)
    except MALFORMED as error:
        log.faults.append(repr(error))
    return log


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def manifest_of(folder):
    return json.loads(Path(folder, MANIFEST).read_bytes())


def certificate_of(folder):
    """Of the first entry."""
    return json.loads(Path(folder, manifest_of(folder)["entries"][0]["certificate"]).read_text())


def reseal(folder, change=lambda manifest: None):
    """Make the manifest agree with whatever the files now hold."""
    manifest = manifest_of(folder)
    del manifest["sha256"]
    manifest["files"] = {n: content_hash(Path(folder, n).read_bytes()) for n in manifest["files"]}
    change(manifest)
    Path(folder, MANIFEST).write_bytes(sealed(manifest))


def forge(folder, kind, change):
    """Edit the first entry's "certificate", "witness" or "timing", and cover the tracks."""
    path = Path(folder, manifest_of(folder)["entries"][0][kind])
    unpack, pack = (gzip.decompress, gzip.compress) if kind != "certificate" else (bytes, bytes)
    change(table := json.loads(unpack(path.read_bytes())))
    path.write_bytes(pack(json.dumps(table).encode()))
    reseal(folder)


TWO_TESTS = "\ndef test_one(): check(); check(2)\ndef test_two(): check(3)\n"  # For pytester.

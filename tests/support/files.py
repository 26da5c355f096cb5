"""The files that tests read and write."""

import json
from pathlib import Path

from verify.io.sources import Sources
from verify.resources import PACKAGE

ROOT = PACKAGE.parent
INPUT_HASHES = json.loads((ROOT / "references/inputs.json").read_text())
BANNER = "%%MatrixMarket matrix coordinate real general\n"

# From the SuiteSparse Matrix Collection, in the folder that VERIFY_DATA names.
PUBLIC_MATRICES = ["494_bus", "arc130", "bcsstk01", "cryg2500", "jagmesh7", "karate"]
PUBLIC_MATRICES += ["netscience", "olm1000", "rajat01", "west0067", "west0479"]


def read_matrix(path, **options):
    return Sources(Path()).matrix({"file": str(path), **options}).canonical


def read_array(path, **options):
    return Sources(Path()).array({"file": str(path), **options})


def write_matrix_case(path, coefficients, more=""):
    Path("case.toml").write_text(
        f"operation = 'filter'\noperator = '{path}'\ninput = {{ channels = 3, seed = 1 }}\n"
        f"coefficients = {list(map(str, coefficients))}\ntruncation = '1e-16'\n{more}"
    )
    return "case.toml"

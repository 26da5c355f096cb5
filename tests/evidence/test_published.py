"""The published schema of a certificate, and the release packet."""

import json
from pathlib import Path

import jsonschema

from tests.support.files import ROOT
from tests.support.packets import contents, manifest_of
from verify.evidence.schema import schema
from verify.operations import catalogue
from verify.replay.files import Packet

PUBLISHED = json.loads((ROOT / "docs/certificate.schema.json").read_text())


def test_the_release_packet_is_of_bundled_cases_on_a_gpu():
    folder = ROOT / "reports/packet"
    found = {entry["case"]: entry["backend"] for entry in manifest_of(folder)["entries"]}
    assert found and found.items() <= dict.fromkeys(catalogue.bundled(), "cuda").items()
    assert sum(map(len, contents(folder).values())) <= 10**7


def test_the_published_schema_is_the_generated_one():
    jsonschema.Draft202012Validator.check_schema(PUBLISHED)

    def in_one_order(table):
        """Versions of msgspec list the alternatives of a union in different orders."""
        return table | {"anyOf": sorted(table["anyOf"], key=repr)} if "anyOf" in table else table

    made, kept = (
        json.loads(json.dumps(s), object_hook=in_one_order) for s in (schema(), PUBLISHED)
    )
    assert made == kept, "run `make schema`"


def test_stored_and_new_certificates_meet_the_schema(verify, case):
    patterns = (
        "tests/stored/*/*/certificates/*",
        "reports/**/certificates/*",
        "reports/examples/*",
    )
    files = {str(path): path.read_bytes() for pattern in patterns for path in ROOT.glob(pattern)}
    found = [Packet(None, files).read(name) | {"format": 2} for name in files]
    Path("y.csv").write_text("nan,1\n2,inf\n")
    found.append(verify("case", case(), "--output=y.csv", "--json").json)
    validator = jsonschema.Draft202012Validator(PUBLISHED)
    assert len(found) > 30
    for certificate in found:
        validator.validate(certificate)
    for change in ({"verdict": "fine"}, {"format": 3}, {"plan": {}}, {"outputs": [{}]}):
        assert not validator.is_valid(found[0] | change)

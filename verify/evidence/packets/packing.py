"""A check as the files of a packet."""

import json
import zlib

from verify.checking.checked import Checked
from verify.evidence.packets.folder import member_name
from verify.evidence.packets.witness import Witness


def gzipped(text: bytes) -> bytes:
    """Short matches among digits cost more than they save, and this strategy skips them."""
    packer = zlib.compressobj(9, wbits=31, strategy=zlib.Z_FILTERED)
    return packer.compress(text) + packer.flush()


def packed(name: str, checked: Checked) -> dict[str, bytes]:
    """A check's certificate and then its witness, by their names in a packet."""
    certificate, witness = checked.certificate, checked.observer
    assert isinstance(witness, Witness)
    text = json.dumps(witness.table(checked.results.faults), allow_nan=False, separators=(",", ":"))
    contents = {
        "certificates": f"{certificate.to_json()}\n".encode(),
        "witnesses": gzipped(text.encode()),
    }
    label = certificate.kernel or "saved"
    return {member_name(kind, name, label, c): c for kind, c in contents.items()}

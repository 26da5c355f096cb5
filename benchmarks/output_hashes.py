"""Prints the input and output hashes of a packet's GPU certificates, by case and kernel.

    python benchmarks/output_hashes.py PACKET

tests/operations/filter/test_ring_cases.py requires the same bits of the CPU.
"""

import json
import sys
from pathlib import Path
from typing import Any


def main(packet: Path) -> None:
    found: dict[str, Any] = {}
    for entry in json.loads((packet / "manifest.json").read_text())["entries"]:
        certificate = json.loads((packet / entry["certificate"]).read_text())
        if (certificate["backend"], certificate["verdict"]) != ("cuda", "pass"):
            sys.exit(f"{entry['certificate']} is not a pass on a GPU")
        case = found.setdefault(entry["case"], {"outputs": {}})
        case["device"] = certificate["provenance"]["device"]
        case["inputs"], case["degree"] = certificate["inputs"], certificate["plan"]["degree"]
        case["outputs"][certificate["kernel"]] = [o["sha256"] for o in certificate["outputs"]]
    print(json.dumps(found, indent=1, sort_keys=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""The certificate's JSON Schema, generated from its types. `make schema` publishes it."""

from typing import Any

import msgspec

from verify import operations
from verify.certificate import FORMAT, Certificate, as_json

_OPTIONAL = ("dispatch",)  # Not every version writes these.


def schema() -> dict[str, Any]:
    generic: Any = Certificate
    kinds = [generic[operations.find(name).RECORD] for name in operations.NAMES]
    each, shared = msgspec.json.schema_components(kinds)
    for reference, name in zip(each, operations.NAMES, strict=True):
        own = shared[reference["$ref"].rpartition("/")[2]]
        own["properties"] |= {"format": {"const": FORMAT}, "operation": {"const": name}}
        own["required"] = [key for key in own["properties"] if key not in _OPTIONAL]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A certificate of verify, format {FORMAT}",
        "oneOf": list(each),
        "$defs": shared,
    }


if __name__ == "__main__":
    print(as_json(schema()))

"""The certificate's JSON Schema, generated from its types. `make schema` publishes it."""

from typing import Any

import msgspec

from verify import operations
from verify.checking.certificate import FORMAT, Certificate, as_json


def schema() -> dict[str, Any]:
    generic: Any = Certificate
    records = {name: operations.find(name).records for name in operations.BUILT_IN}
    kinds = list(dict.fromkeys(kind for own in records.values() for kind in own))
    each, shared = msgspec.json.schema_components([generic[kind] for kind in kinds])
    for reference, kind in zip(each, kinds, strict=True):
        own = shared[reference["$ref"].rpartition("/")[2]]
        names = [name for name in records if kind in records[name]]
        own["properties"] |= {"format": {"const": FORMAT}, "operation": {"enum": names}}
        own["required"] = list(own["properties"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A certificate of verify, format {FORMAT}",
        "anyOf": list(each),  # A series has every field of a filter, so it may meet both.
        "$defs": shared,
    }


if __name__ == "__main__":
    print(as_json(schema()))

"""Brings what format 1 stored up to today's format. Witnesses and manifests need no change."""

from verify.replay.log import Json


def upgraded(table: Json) -> Json:
    """Its `format` and its verdicts stay as they were stored, so none becomes `suspect`."""
    if "settings" in table and "outputs" in table:
        for output in table["outputs"]:
            _output(output, table)
        if table["function"]:
            probes = table["function"]["probes"]
            probes["suspect"], probes["untried"] = [], []
            probes["failure"] = probes["failure"] and probes["failure"] | {"verdict": "fail"}
        return {"dispatch": None, "test": None} | table | {"truth": "proved"}
    for run in table.get("runs", ()):
        for candidate in run["candidates"]:
            if candidate["role"] == "yardstick":
                candidate["role"] = "bandwidth"
    return table


def _output(output: Json, certificate: Json) -> None:
    """Every output was a matrix, and had a theta and a cone whether or not it was a filter's."""
    if "error_over_expected" in output:
        raise ValueError("it claims format 1, but has the fields of a later one")
    shape = [int(certificate["settings"][key]) for key in ("rows", "columns")]
    output |= {"shape": shape, "axes": [], "error_over_expected": None}
    for element in [output["worst"], *(output["diagnosis"] or {}).get("worst", ())]:
        element["index"] = [element["row"], element["column"]]
    if certificate["operation"] != "filter":
        output["theta"] = None
        if output["audit"]:
            output["audit"]["cone"] = None

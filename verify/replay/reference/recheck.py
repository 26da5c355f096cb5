"""Rechecks a reference's certificate against its witness.

See docs/error-analysis/reference-audit.md.
"""

import math

from verify.replay.elements import Recomputed
from verify.replay.figures import floats_hash
from verify.replay.intervals import Interval
from verify.replay.log import Json, Log
from verify.replay.reference.choice import Choice
from verify.replay.reference.stored import StoredGraph
from verify.replay.shapes import matrix_of


def recheck_reference(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    outputs, evidence, found = certificate["outputs"], witness["evidence"], []
    graph = StoredGraph(evidence)
    if len(outputs) != len(nodes := evidence["outputs"] if outputs else []):
        raise ValueError("its outputs are not the graph's")
    if "input" in witness or "columns" in witness:
        raise ValueError("the witness holds an aligned input, which no reference has")
    counts = certificate["plan"]["primitives"]
    holds = all(count <= counts.get(name, 0) for name, count in graph.primitives.items())
    log.require(holds, "the witness holds nodes that the plan does not count")
    each = zip(outputs, witness["outputs"], witness["wanted"], nodes, strict=True)
    for claims, shown, wanted, output in each:
        height, width = matrix_of(claims["shape"])
        if matrix_of(graph.node(output).shape) != (height, width):
            raise ValueError("an output's shape is not the graph's")
        _require_wanted(claims, shown, wanted, width)
        allowances = {float(allowance) for row in shown["allowance"] for allowance in row}
        if certificate["truth"] == "estimated":  # Zero is for an infinity or a NaN.
            log.require(allowances <= {0, math.inf}, "an estimated truth has a finite allowance")
        truths = Choice(graph.node, graph.read, output, wanted, len(outputs)).truths()
        known = {divmod(flat, width): Interval(*span) for flat, span in truths.items() if span}
        if not truths:
            log.leave("the truth of a whole output, as not even its worst element's cone fits")
        elif len(truths) < len(wanted):
            log.leave("the truth of witnessed elements whose cones do not fit in the witness")
        if len(known) < len(truths):
            log.leave("the truth of elements on which the replay's own intervals grew too wide")
        if claims["audit"] and claims["audit"]["cone"]:
            log.leave("the enclosure's balls at which the audit cut its cones")
        is_softmax = "unshared" in shown
        found.append(
            Recomputed(
                {}, {}, {}, None, None, is_softmax, {} if is_softmax else None, elements=known
            )
        )
    _recheck_inputs(certificate, graph, log)
    log.leave("a reference's allowance and expected error, which are taken as stated")
    log.leave("that the stored graph is the one that the reference's code gives")
    return found


def _require_wanted(claims: Json, shown: Json, wanted: Json, width: int) -> None:
    """They are the witnessed elements, with the worst one first."""
    columns = shown.get("columns") or range(width)
    if sorted(wanted) != [row * width + column for row in shown["rows"] for column in columns]:
        raise ValueError("the wanted elements are not the witnessed ones")
    if wanted and wanted[0] != claims["worst"]["row"] * width + claims["worst"]["column"]:
        raise ValueError("the worst element is not the most wanted")


def _recheck_inputs(certificate: Json, graph: StoredGraph, log: Log) -> None:
    for number, held in graph.leaves.items():
        if (node := graph.node(number)).primitive != "input":
            continue
        (name,), size = node.options, math.prod(node.shape)
        if len(held) == size:
            holds = certificate["inputs"][name] == floats_hash([held[n] for n in range(size)])
            log.require(holds, f"inputs.{name} is not the hash of the witness's")
        else:
            log.leave("the hashes of inputs that the witness holds only in part")

"""The problem that a reference's case file describes."""

from verify.checking.functions.address import Address
from verify.errors import InputError, within
from verify.io.arithmetic import read_format
from verify.io.sources import Sources
from verify.operations.reference.inputs import Given, read_inputs, tensors_of
from verify.operations.reference.keys import CaseFileKeys
from verify.operations.reference.probes.fixed import read_fixed
from verify.operations.reference.problem import TracedProblem, require_pytorch


def load(keys: CaseFileKeys, sources: Sources) -> TracedProblem:
    """This runs the user's code, once all else has been read."""
    declared, result = keys.arithmetic.declared(), read_format("result", keys.result)
    with within("reference"):
        address = Address.parse(keys.reference, sources.folder, "function")
    require_pytorch()
    if isinstance(keys.backward, str) and keys.backward.lower() in ("true", "false"):
        raise InputError("backward: write true or false without quotes")
    inputs, backward = read_inputs(
        {"inputs": keys.inputs, "backward": keys.backward}, sources
    ).values()
    cotangents = backward if isinstance(backward, list) else [backward]
    if not isinstance(backward, bool) and not all(isinstance(own, Given) for own in cotangents):
        raise InputError("backward: expected true, false, or a tensor for each output")
    if backward is False and any(own.requires_grad for own in tensors_of(inputs)):
        raise InputError("an input requires a gradient; set backward = true to judge it")
    if address.file:
        sources.path(address.place)
    from verify.operations.reference.pytorch.loading import imported_and_traced

    reference, trace, source = imported_and_traced(address, inputs, backward, result)
    fixed = read_fixed(keys.fixed, source.shapes)
    problem = TracedProblem(address.attribute, trace, declared, source, fixed)
    problem.reference = reference
    return problem

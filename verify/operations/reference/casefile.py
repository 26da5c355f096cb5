"""The problem that a reference's case file describes."""

from verify.backends.modes import Modes
from verify.checking.functions.address import Address, source_file
from verify.checking.functions.running import users_code
from verify.errors import InputError, VerifyError, within
from verify.io.arithmetic import read_format
from verify.io.sources import Sources
from verify.operations.reference import libraries
from verify.operations.reference.inputs import Given, read_inputs, tensors_of
from verify.operations.reference.keys import CaseFileKeys
from verify.operations.reference.probes.fixed import read_fixed
from verify.operations.reference.problem import TracedProblem


def load(keys: CaseFileKeys, sources: Sources) -> TracedProblem:
    """This runs the user's code, once all else has been read."""
    declared, result = keys.arithmetic.declared(), read_format("result", keys.result)
    with within("reference"):
        address = Address.parse(keys.reference, sources.folder, "function")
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
    name = f"the reference {address}"
    with libraries.importing(keys.arrays), Modes().entered():
        with users_code(f"{name} while it was imported", address.file, (InputError,)):
            imported = address.load()
        if isinstance(function := imported.function, type):
            raise InputError(f"{address} is a class; name an instance of it")
        file = address.file or source_file(getattr(function, "forward", function))
        with users_code(name, file, (VerifyError,)):
            library = keys.arrays or libraries.library_of(imported)
            function, trace, source = libraries.from_case_file(
                library, function, address, inputs, backward, result
            )
    fixed = read_fixed(keys.fixed, source.shapes)
    problem = TracedProblem(address.attribute, trace, declared, source, fixed)
    problem.reference = imported._replace(function=function)
    return problem

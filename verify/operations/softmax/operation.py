"""The registry's entries for `softmax` and `rms-softmax`."""

from dataclasses import replace

from verify.checking.protocol.kernels import Batch
from verify.checking.protocol.operation import Operation
from verify.operations.softmax.casefile import SoftmaxKeys, load
from verify.operations.softmax.kernels.controls import CONTROLS
from verify.operations.softmax.plan import record
from verify.operations.softmax.planned import OURS, Planned

OPERATION = Operation(
    "softmax",
    SoftmaxKeys,
    load,
    Planned,
    kernels={**OURS, **CONTROLS},
    records=(record.SoftmaxPlan,),
    batches=(Batch(32, in_one_graph=False), Batch(100, in_one_graph=True)),
    rows_share_errors=True,
    labels=lambda _: ["value"],
    plot_data=record.plot_data,
)
WITH_RMS = replace(OPERATION, name="rms-softmax")

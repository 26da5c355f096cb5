"""The registry's entry for scans."""

from verify.checking.protocol.kernels import Batch
from verify.checking.protocol.operation import Operation
from verify.operations.scan.plan import planner, presentation
from verify.operations.scan.planned import CONTROLS, OURS, Planned
from verify.operations.scan.problem import ScanKeys, load
from verify.operations.scan.tuning import commands

OPERATION = Operation(
    "scan",
    ScanKeys,
    load,
    Planned,
    kernels={**OURS, **CONTROLS},
    records=(planner.ScanPlan,),
    batches=(Batch(100, in_one_graph=True),),
    models=commands,
    rows_share_errors=True,
    labels=lambda _: ["value"],
    plot_data=presentation.plot_data,
)

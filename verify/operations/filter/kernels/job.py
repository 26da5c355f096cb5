"""What a kernel is prepared from."""

from collections.abc import Callable
from typing import NamedTuple

from verify.arrays import Resident
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.schedule import Schedule
from verify.operations.filter.problem import Filter

# From a resident X to new arrays, in the order of the problem's labels.
Apply = Callable[[Resident], list[Resident]]


class Job(NamedTuple):
    problem: Filter
    decision: Decision
    degree: int
    schedule: Schedule

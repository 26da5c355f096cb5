"""Limits on input. Each is checked before the memory for it is taken."""

from verify.errors import InputError
from verify.replay import shapes

ROWS = 100_000_000
# With a direction the truth works on three copies of the entries, under 32-bit indices.
ENTRIES = 300_000_000
ELEMENTS = 1_000_000_000
PROBLEM_OUTPUTS = 1 << 29  # Elements that a KernelBench problem returns.
AXES = 32  # Of a seeded tensor.
REFERENCE_OPERATORS = 500_000  # With gradients: a loop of 4,096 steps may have 120 in each.
GRAPH_NODES = 2_000_000  # In its graph.
GRAPH_ELEMENTS = 1 << 32  # In any one of them.
SENT_FILES = 10_000  # To a cluster, from one folder.
SENT_BYTES = 1_000_000_000  # To a cluster, from the folder of a user's function.
# Of one exact number: its characters, and the size of its decimal exponent.
DIGITS = 4000
AUDITED_ROWS = 10_000
CASE_FILE_BYTES = 1 << 25
REPORTED_BYTES = 1 << 28  # Of a certificate or a gate's outcome, that a report reads.
MODEL_BYTES = 1 << 20

# Of rows with more columns than this, an audit and a witness take a sample.
UNSAMPLED_COLUMNS = shapes.UNSAMPLED_COLUMNS

# The default work of an audit, in millions of Arb multiply-adds: about a second each.
AUDIT_BUDGET = 10


def require(count: int, limit: int, what: str) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise InputError(f"{count:,} {what}: the limit is {limit:,}")

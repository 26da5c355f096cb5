"""Edge lists: a line `u v` or `u v weight` adds to the entry in u's row and v's column."""

import re
import reprlib
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from verify import limits
from verify.errors import InputError
from verify.io.entries import Entries, require_size
from verify.io.headings import columns_named, headings_of, require_plain
from verify.io.tables import Table
from verify.io.text import Block
from verify.numerics.arrays import Floats, Indices

Numbering: TypeAlias = Literal["sorted", "from-0", "from-1"]

_OPEN_QUOTE = re.compile(r'^[^"\n]*+("[^"\n]*+"[^"\n]*+)*+"[^"\n]*+$', re.MULTILINE)
_COMMENTED = re.compile(r"^[#%].*[,;\s]\d+[,;\s]+\d.*", re.MULTILINE)
_TOTAL = re.compile(r"^.*\b(totals?|sum)\b.*\s*\Z", re.MULTILINE | re.IGNORECASE)
_LAST_LINES = 1000  # In characters.
_MAY_BE_AN_EDGE = "could be a comment, or an edge whose first cell begins with # or %; remove that"


class Edges(NamedTuple):
    pairs: Indices  # The source's id and the target's, for each edge.
    weights: Floats


def read_edges(table: Table, is_declared: bool, note: Callable[[str], None]) -> Edges:
    """Unless the user has declared it an edge list, refuse a table that could be something else."""
    ids, ignored, is_known = (0, 1), tuple[int, ...](), is_declared
    if names := headings_of(table):
        ids, ignored = columns_named(names)
        is_known |= len(names[ids[0]]) > 1 or table.columns > 3
        if ignored:
            note(f"ignored {', '.join(reprlib.repr(names[at]) for at in ignored)}")
    else:
        require_plain(table)
    lines, width = len(table.sample), table.columns
    advice = 'set { file = "...", format = "edges" }'
    if not is_known and lines == width:
        raise InputError(
            f'this could be {lines} edges or a {lines} by {lines} matrix; {advice} or "dense"'
        )
    if not is_known and lines == width + 1 and table.starts_numbered:
        raise InputError(
            "the first line could be an edge or the columns' numbers of a "
            f'{width} by {width} matrix; {advice} or "dense"'
        )
    parts, count = [], 0
    if 0 in ignored and table.names and len(table.comment) == width:
        raise InputError(f"the line above the first edge {_MAY_BE_AN_EDGE}")
    for block in table.blocks:
        if ignored:
            _require_edges(block, 0 in ignored)
        parts.append(block._replace(ignored=ignored).entries(width, "the first edge", ids=ids))
        count += len(parts[-1][1])
        limits.require(count, limits.ENTRIES, "entries")
    edges = Edges(*map(np.concatenate, zip(*parts, strict=True)))
    if not is_declared and (other := _other_reading(edges, table)):
        raise InputError(f"the first line could be an edge or {other}; remove it, or {advice}")
    return edges


def _require_edges(block: Block, starts_with_text: bool) -> None:
    """Text in a column that is not read must not hide edges, or make one."""
    if '"' in block.text:
        block.refuse_match(_OPEN_QUOTE, "a quote is not closed")
    if starts_with_text:
        block.refuse_match(_COMMENTED, f"this {_MAY_BE_AN_EDGE}")
    block.refuse_match(_TOTAL, "this looks like a row of totals; remove it", -_LAST_LINES)


def _other_reading(edges: Edges, table: Table) -> str | None:
    """What the first line could be, other than an edge. None if it is clearly an edge."""
    count, (first, second), weight = len(edges.pairs), edges.pairs[0].tolist(), edges.weights[0]
    counts_the_rest = second == count - 1 or (first == second and weight == count - 1)
    if count > 2 and first >= edges.pairs[1:].max() and counts_the_rest:
        return "the sizes of the graph"
    # Many graphs begin with the edge 0 1, so with two columns the user only gets a note.
    return "the columns' numbers" if table.columns == 3 and table.starts_numbered else None


def numbered(
    edges: Edges, numbering: Numbering, undirected: bool, known: Indices | None
) -> tuple[Entries, Indices]:
    """The entries, and the id of each row. `known` gives the ids, if another file has set them."""
    pairs, weights = edges
    least, most = int(pairs.min()), int(pairs.max())
    if known is not None:
        ids = known
    elif numbering == "sorted" and most - least > 4 * pairs.size:
        ids = np.unique(pairs)
    elif numbering == "sorted":  # The ids are dense, so counting them is faster than sorting.
        ids = np.flatnonzero(np.bincount((pairs - least).reshape(-1))) + least
    else:
        start = int(numbering == "from-1")
        require_size((most + 1 - start,), len(pairs))
        ids = np.arange(start, max(most, start) + 1)
    positions = _positions(ids, pairs, least, most)
    if (unknown_ids := ids[positions] != pairs).any():
        raise InputError(
            f"the id {pairs[unknown_ids][0]} is not among the rows' ids, "
            f"which run from {ids[0]} to {ids[-1]}"
        )
    entries = Entries((len(ids), len(ids)), positions[:, 0], positions[:, 1], weights)
    if undirected:
        if pair := entries.first_with_mirror(entries.rows != entries.columns):
            u, v = ids[list(pair)]
            raise InputError(
                f"'undirected' adds each edge's reverse, but {u} {v} and {v} {u} are both here"
            )
        entries = entries.mirrored(1)
    require_size(entries.shape, len(entries.values))
    return entries, ids


def _positions(ids: Indices, pairs: Indices, least: int, most: int) -> Indices:
    """Each id's position in the sorted `ids`. For dense ids, a lookup table is faster."""
    if most - least > 4 * pairs.size:
        return np.minimum(np.searchsorted(ids, pairs), len(ids) - 1).astype(np.int32)
    table = np.minimum(np.searchsorted(ids, np.arange(most - least + 1) + least), len(ids) - 1)
    return table.astype(np.int32)[pairs - least]


def describe(ids: Indices, undirected: bool) -> str:
    has_gaps = int(ids[-1]) - int(ids[0]) >= len(ids)
    gaps = ", in increasing order, closing the gaps" if has_gaps else ""
    kind = "an undirected" if undirected else "a directed"
    return f"{kind} edge list; ids {ids[0]} to {ids[-1]} became rows 0 to {len(ids) - 1}{gaps}"

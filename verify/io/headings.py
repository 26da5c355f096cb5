"""Which columns of an edge list hold the source, the target and the weight."""

import re
import reprlib

from verify.errors import InputError
from verify.io.tables import Table

_SOURCE = ("source", "src", "from", "u", "row", "fromnodeid")
_TARGET = ("target", "dst", "to", "v", "col", "column", "tonodeid")
_WEIGHT = ("weight", "value", "val", "w")
_ROLES = {"source": _SOURCE, "target": _TARGET, "weight": _WEIGHT}
_NEVER_READ = ("time", "timestamp", "date", "index")
_NEVER_A_WEIGHT = (*_NEVER_READ, "id", "key", "type", "label", "unnamed: 0", "")


def headings_of(table: Table) -> list[str]:
    """The columns' names, if they include a source and a target."""
    names = table.names or table.caption
    if len(names) != table.columns or not ({*names} & {*_SOURCE} and {*names} & {*_TARGET}):
        return []
    if {*names} <= {*_SOURCE, *_TARGET, *_WEIGHT, *_NEVER_A_WEIGHT}:
        return names
    # A comment may be prose, and a matrix whose columns are lettered may have a u and a v.
    may_be_other = not table.names or (table.columns > 3 and {"u", "v"} <= {*names})
    return [] if may_be_other and "weight" not in names else names


def columns_named(names: list[str]) -> tuple[tuple[int, int], tuple[int, ...]]:
    """The columns of the source and of the target, and those that are not read."""
    places = [[at for at, name in enumerate(names) if name in own] for own in _ROLES.values()]
    for role, found in zip(_ROLES, places, strict=True):
        if len(found) > 1:
            first, second = (names[at] for at in found[:2])
            raise InputError(f"both {first!r} and {second!r} could be the {role}; rename one")
    (source,), (target,), weight = places
    rest = [at for at in range(len(names)) if at not in (source, target, *weight)]
    unknown = [at for at in rest if names[at] not in _NEVER_A_WEIGHT]
    if unknown and not weight:
        if (source, target, rest) != (0, 1, [2]):
            raise InputError(
                f"the column {reprlib.repr(names[unknown[0]])} could be the weight; "
                "name the weights' column 'weight', or remove this one"
            )
        rest = []
    return (source, target), tuple(rest)


def require_plain(table: Table) -> None:
    """Without such headings, the columns are source, target and weight, in that order."""
    table.require_no_index()
    ends = re.findall(r"\b(source|src|target|dst)\b", " ".join(table.caption))
    if not table.names and ends and ends[0] in _TARGET and ends[-1] in _SOURCE:
        raise InputError("the heading has the target first, but does not name each column once")
    if table.columns not in (2, 3):
        raise InputError(
            f"an edge list has 2 or 3 columns (source, target, weight), not {table.columns}, "
            "unless headings name its source and its target"
        )
    for place, name in enumerate(table.names):
        roles = [name in own for own in _ROLES.values()]
        if (any(roles) and not roles[place]) or name in _NEVER_READ:
            raise InputError(
                f"column {place + 1} is named {name!r}, but an edge list's columns are source, "
                "target and weight, in that order, unless headings name the first two"
            )

"""What a user declares that probes must leave as it is."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from verify.errors import InputError, unknown, within
from verify.graph.nodes import Shape

_ENTRY = re.compile(r"(?:(?P<name>.+)\.)?(?P<part>values|strides|shape)(?:\[(?P<axis>-?\d+)\])?")


class Fixed(NamedTuple):
    entries: tuple[str, ...] = ()  # As the user wrote them.
    values: frozenset[str] = frozenset()
    strides: frozenset[str] = frozenset()
    axes: frozenset[tuple[str, int]] = frozenset()


def read_fixed(given: str | Sequence[str], shapes: Mapping[str, Shape]) -> Fixed:
    """`shapes` are those of the tensors among the arguments."""
    entries = (given,) if isinstance(given, str) else tuple(given)
    whole: dict[str, set[str]] = {"values": set(), "strides": set()}
    axes = set[tuple[str, int]]()
    with within("fixed"):
        for entry in entries:
            found = _ENTRY.fullmatch(entry)
            if not found or (found["axis"] and not (found["name"] and found["part"] == "shape")):
                raise InputError(
                    'expected "shape", "strides" or "values", or that of one argument, as in '
                    f'"x.strides" or "x.shape[-1]"; found {entry!r}'
                )
            if (name := found["name"]) and name not in shapes:
                raise unknown("tensor", name, shapes)
            names = [name] if name else list(shapes)
            if found["axis"]:
                axis, rank = int(found["axis"]), len(shapes[name])
                if not -rank <= axis < rank:
                    raise InputError(f"{entry}: {name} has the shape {shapes[name]}")
                axes.add((name, axis % rank))
            elif found["part"] == "shape":
                axes.update((own, axis) for own in names for axis in range(len(shapes[own])))
            else:
                whole[found["part"]].update(names)
    return Fixed(entries, frozenset(whole["values"]), frozenset(whole["strides"]), frozenset(axes))

"""The tile of each variant. benchmarks/softmax_pilot.py freezes them, in tiles.json."""

import functools
import json
import math
from pathlib import Path
from typing import NamedTuple

from verify.operations.softmax.plan.variants import VARIANTS

FROZEN = Path(__file__).with_name("tiles.json")
PACK = 4
MOST_BLOCKS = 16  # In a cluster.
_MOST_THREADS = 1024


class Tile(NamedTuple):
    threads: int
    packs: int  # For each thread.

    @property
    def size(self) -> int:
        return self.threads * self.packs * PACK

    def count(self, width: int) -> int:
        return -(-width // self.size)

    def __str__(self) -> str:
        return f"{self.threads} threads x {self.packs * PACK}"


@functools.cache
def _frozen() -> dict[str, dict[str, list[int]]]:
    """The tuned tiles, by variant and by the number of elements that they were timed on."""
    found: dict[str, dict[str, list[int]]] = json.loads(FROZEN.read_bytes())
    return found


def tile_for(variant: str, rows: int, width: int, is_wide: bool, is_packed: bool) -> Tile:
    """The tuned tile of the nearest size, fitted to this width and to the registers."""
    piloted = _frozen()[VARIANTS[variant].pilot]
    threads, packs = piloted[min(piloted, key=lambda n: abs(math.log(int(n) / (rows * width))))]
    tile = Tile(threads, min(packs, 4 if is_wide or not is_packed else 8))
    while tile.size >= 2 * width and tile != (32, 1):
        is_long = tile.packs > 2 or tile.threads == 32
        threads, packs = tile
        tile = Tile(threads, packs // 2) if is_long else Tile(threads // 2, packs)
    return enlarged(tile, width, MOST_BLOCKS, is_wide) if variant == "cluster" else tile


def enlarged(tile: Tile, width: int, blocks: int, is_wide: bool) -> Tile:
    """Double the tile until `blocks` of them cover the width, or a block can hold no more."""
    while tile.count(width) > blocks and tile != (_MOST_THREADS, 4 if is_wide else 8):
        threads, packs = tile
        tile = Tile(2 * threads, packs) if threads < _MOST_THREADS else Tile(threads, 2 * packs)
    return tile

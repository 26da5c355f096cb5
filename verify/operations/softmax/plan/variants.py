"""The forms that our softmax takes on a GPU. docs/softmax-kernels.md describes them."""

from typing import NamedTuple

# The megakernel's switches, as in kernels/softmax/mega.cu.
GRID_WIDE, RELOAD, SPILL = 1, 2, 4


class Step(NamedTuple):
    """A launch."""

    function: str
    is_of_rows: bool = False  # It has a block for each row, and not for each tile.
    is_of_rms: bool = False  # A plain softmax skips it.


class Variant(NamedTuple):
    source: str  # In kernels/softmax/.
    steps: tuple[Step, ...]
    pilot: str  # The variant whose tuned tiles it uses.
    stores_exponentials: bool = False  # Whether its exponentials pass through global memory.
    switches: int = 0
    is_graph: bool = False
    redoes: int = 0  # The reductions of a whole row that each tile does for itself.

    @property
    def is_cooperative(self) -> bool:
        return self.source == "mega"


def _fused(name: str, *functions: str) -> Variant:
    return Variant("fused", tuple(map(Step, functions)), name)


def _megakernels(name: str, scope: int) -> dict[str, Variant]:
    switches = {"": 0, "-reload": RELOAD, "-spill": SPILL, "-both": RELOAD | SPILL}
    return {
        name + suffix: Variant("mega", (Step("mega"),), name, bool(on & SPILL), scope | on)
        for suffix, on in switches.items()
    }


_NINE = (
    Step("tile_maxima"),
    Step("maxima", is_of_rows=True),
    Step("tile_squares", is_of_rms=True),
    Step("scales", is_of_rows=True, is_of_rms=True),
    Step("arguments"),
    Step("exponentials"),
    Step("tile_sums"),
    Step("denominators", is_of_rows=True),
    Step("quotients"),
)
_UNFUSED = Variant("unfused", _NINE, "unfused", stores_exponentials=True)

VARIANTS = {
    "unfused": _UNFUSED,
    "graph": _UNFUSED._replace(is_graph=True),
    "materialise": _fused(
        "materialise", "extents", "sums_and_exponentials", "quotients_loaded"
    )._replace(stores_exponentials=True),
    "recompute": _fused("recompute", "extents", "sums", "quotients_recomputed"),
    "two-kernel": _fused("two-kernel", "extents", "rest")._replace(redoes=1),
    "one-kernel": _fused("one-kernel", "whole")._replace(redoes=2),
    **_megakernels("mega-grid", GRID_WIDE),
    **_megakernels("mega-row", 0),
    "cluster": Variant("cluster", (Step("cluster"),), "cluster"),
}
FALLBACK = "recompute"  # It runs on any GPU, at any shape.

"""The kernels that a scan can run on a GPU, and the guards of each."""

from typing import NamedTuple

from verify.backends.layout import ALIGNMENT, Layout
from verify.numerics.formats import Arithmetic

GROUP = 8  # Neighbours that a thread loads together.
# Of sweep.cu, by its threads. A tile is then whole chunks, except with 32.
_MOST_GROUPS = {32: 8, 128: 8, 256: 8, 512: 4, 1024: 2}
_GENERAL_THREADS, _GENERAL_GROUPS = 512, 2


class Operand(NamedTuple):
    """The position of an array's rows in memory, in bytes."""

    address: int
    pitch: int  # 0 for a single row.
    step: int
    itemsize: int

    @classmethod
    def laid_out(cls, layout: Layout, rows: int, width: int, itemsize: int) -> "Operand":
        """The position that this layout gives in a newly allocated buffer."""
        pitch = layout.pitch(width) * itemsize if rows > 1 else 0
        return cls(layout.offset * itemsize, pitch, layout.step * itemsize, itemsize)

    def refusal(self, name: str) -> str | None:
        if self.step != self.itemsize:
            return f"the {name}'s elements lie {self.step // self.itemsize} apart"
        if self.address % ALIGNMENT or self.pitch % ALIGNMENT:
            return f"the {name}'s rows are not {ALIGNMENT}-byte aligned"
        return None


class Build(NamedTuple):
    """The parameters of one compilation, apart from the number types."""

    function: str  # In the file of that name in kernels/scan/.
    threads: int
    groups: int = 1
    loops: bool = False
    general: bool = False

    def __str__(self) -> str:
        tile = f"x{self.groups}{'+' if self.loops else ''}" if self.function == "sweep" else ""
        return f"{self.function}-{self.threads}{tile}"

    def macros(self, arithmetic: Arithmetic) -> dict[str, int]:
        types = {"precision": arithmetic.storage.precision, "wide": arithmetic.is_wide}
        return types | {"groups": self.groups, "loops": self.loops, "general": self.general}


class Recipe(NamedTuple):
    family: str  # general, cub or sweep.
    threads: int = 0

    @property
    def name(self) -> str:
        return f"{self.family}-{self.threads}" if self.threads else self.family

    @property
    def key(self) -> str:
        """Its key in a plan's scores. A CUB recipe's key is its number of threads."""
        return self.name.removeprefix("cub-")

    def refusal(self, width: int) -> str | None:
        """Why it cannot take this width."""
        chunk = GROUP * self.threads
        multiple = {"general": 1, "cub": chunk, "sweep": GROUP}[self.family]
        if width % multiple:
            return f"the width is not a multiple of {multiple:,}"
        if self.family == "sweep" and self.threads > 32 and 2 * width <= chunk:
            return "half of its threads would have no element"
        if self.family == "sweep" and self.threads == 32 and self.build(width).loops:
            return f"it takes widths up to {chunk * _MOST_GROUPS[32]:,}"
        return None

    def build(self, width: int) -> Build:
        if self.family == "cub":
            return Build("recipe", self.threads)
        needed = 1 << (-(-width // GROUP) - 1).bit_length()  # Groups, up to a power of two.
        threads = self.threads or min(max(needed, 32), _GENERAL_THREADS)
        most = _MOST_GROUPS[threads] if self.threads else _GENERAL_GROUPS
        groups = min(max(needed // threads, 1), most)
        return Build("sweep", threads, groups, needed > threads * groups, not self.threads)


GENERAL = Recipe("general")
CUB = tuple(Recipe("cub", threads) for threads in (128, 256, 512, 1024))
SWEEPS = tuple(Recipe("sweep", threads) for threads in _MOST_GROUPS)
# Ties go to the earlier.
RECIPES = (GENERAL, *sorted(CUB + SWEEPS, key=lambda recipe: recipe.threads))
BY_NAME = {recipe.name: recipe for recipe in RECIPES}


def builds() -> list[Build]:
    """Every build that a recipe other than the general kernel can need."""
    widths = [GROUP << n for n in range(14)]
    return list(dict.fromkeys(r.build(w) for r in RECIPES[1:] for w in widths if not r.refusal(w)))


def usual_sweep(width: int) -> Recipe:
    """With no cost model: about two groups for each thread, which was best on an H100."""
    return Recipe("sweep", next((t for t in (32, 128, 256) if width <= 2 * GROUP * t), 512))

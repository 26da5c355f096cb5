"""The cache of references returns what was computed, whatever happens to its files."""

import random
from fractions import Fraction
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from verify.checking import cache
from verify.checking.cache import DiskCache

ARRAYS = [np.arange(24.0).reshape(2, 3, 4) / 7, np.array(True), *np.eye(11, dtype=np.int32)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def computations(folder, name="a", identity="case"):
    """Ask for ARRAYS, check what comes back, and count how often they were computed."""
    compute = Mock(return_value=ARRAYS)
    found = DiskCache(folder, identity).arrays(name, compute)
    for got, expected in zip(found, ARRAYS, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
        assert got.flags.writeable
    return compute.call_count


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_each_name_of_each_case_is_computed_once(folder):
    keys = [("a", "case"), ("b", "case"), ("a", "other")]
    assert [computations(folder, *key) for key in keys * 2] == [1, 1, 1, 0, 0, 0]
    compute = Mock(return_value=[Fraction(1, 3)])
    found = [DiskCache(folder, "case").value("c", list[Fraction], compute) for _ in range(2)]
    assert found == [[Fraction(1, 3)]] * 2 and compute.call_count == 1


@pytest.mark.parametrize("files", ["*.val", "cache.db"])
@pytest.mark.parametrize(
    "damage", [lambda c: b"", lambda c: c[: len(c) // 2], lambda c: c[::-1]], ids=range(3)
)
def test_a_damaged_cache_is_computed_again_and_then_works(folder, files, damage):
    computations(folder)
    (path,) = folder.rglob(files)
    path.write_bytes(damage(path.read_bytes()))
    assert [computations(folder), computations(folder)] == [1, 0]


def test_no_changed_byte_of_the_index_changes_a_result(folder):
    draw = random.Random(0)
    for number in range(60):
        computations(own := folder / str(number))
        content = bytearray((own / "cache.db").read_bytes())
        content[draw.choice([n for n, byte in enumerate(content) if byte])] ^= 4
        (own / "cache.db").write_bytes(content)
        assert computations(own) <= 1


def test_a_cache_that_cannot_be_written_is_skipped(folder, monkeypatch):
    Path("file").touch()
    assert [computations(Path("file/cache")) for _ in range(2)] == [1, 1]
    monkeypatch.setattr(cache, "_SPARE_DISK", 1 << 62)
    assert [computations(folder) for _ in range(2)] == [1, 1]


def test_an_error_of_the_computation_is_not_hidden(folder):
    with pytest.raises(OSError, match="ours"):
        DiskCache(folder, "case").arrays("a", Mock(side_effect=OSError("ours")))


def test_the_size_is_bounded_and_what_is_in_use_stays(folder, monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY", 1 << 20)
    folder.mkdir()
    (folder / "left by a killed write").write_bytes(bytes(1 << 20))
    computations(folder)
    for number, length in enumerate([1 << 12] * 80 + [1 << 18]):
        DiskCache(folder, "case").arrays(str(number), Mock(return_value=[np.ones(length)]))
        assert size(folder) <= 1 << 20 and computations(folder) == 0

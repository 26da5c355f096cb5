"""The table [inputs], which needs no PyTorch."""

import hashlib
import json
import struct
import tomllib
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from verify.errors import InputError
from verify.io.sources import Sources
from verify.operations.reference.inputs import read_inputs


def read(text):
    return read_inputs({"inputs": tomllib.loads(text)}, Sources(Path()))["inputs"]


def array(entry):
    return read(f"x = {entry}")["x"].array


def assert_same(found, wanted):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    assert found.tobytes() == wanted.tobytes()


def test_seeded_numbers_are_numpys_rounded_once():
    def generator():
        return np.random.default_rng(7)

    normal = generator().standard_normal((2, 3))
    assert_same(array("{ shape = [2, 3], seed = 7 }"), normal.astype(np.float32))
    assert_same(
        array('{ shape = [2, 3], seed = 7, dtype = "float16", mean = 1, scale = 0.5 }'),
        (normal * 0.5 + 1).astype(np.float16),
    )
    assert_same(
        array('{ shape = [4], seed = 7, dtype = "float64", low = -1, high = 3 }'),
        generator().random(4) * 4 - 1,
    )
    assert_same(
        array('{ shape = [9], seed = 7, dtype = "int32", low = -2, high = 5 }'),
        generator().integers(-2, 5, 9).astype(np.int32),
    )
    assert set(array('{ shape = [40], dtype = "bool" }').tolist()) == {False, True}
    assert array("{ shape = [] }").shape == ()


def test_the_bits_of_seeded_inputs_are_frozen():
    found = read(
        'a = { shape = [999], dtype = "bfloat16", seed = 1, scale = 0.3 }\n'
        'b = { shape = [999], distribution = "uniform" }\n'
        'c = { shape = [999], dtype = "int64", high = 50257 }'
    )
    content = b"".join(given.array.tobytes() for given in found.values())
    assert hashlib.sha256(content).hexdigest()[:16] == "ed4f9c640f410477"


def test_tensors_with_no_seed_differ_by_name_and_not_by_order():
    first, second = (
        read(f"{a} = {{ shape = [8] }}\n{b} = {{ shape = [8] }}") for a, b in ("qk", "kq")
    )
    assert_same(first["q"].array, second["q"].array)
    assert not (first["q"].array == first["k"].array).any()


def test_plain_values_and_lists_stay_as_they_are():
    found = read(
        'eps = 1e-6\ncausal = true\ndims = [0, -1]\nhow = "mean"\nrule = "...ij->...ji"\n'
        'dotted = { text = "a.b" }\nends = [{ values = [0, 3], dtype = "int32" }, 2]'
    )
    ends = found.pop("ends")
    assert_same(ends[0].array, np.array([0, 3], np.int32))
    assert [ends[1], *found.values()] == [2, 1e-6, True, [0, -1], "mean", "...ij->...ji", "a.b"]


def test_files_keep_their_type_or_are_rounded_to_dtype():
    x = np.array([[1 + 2.0**-8 + 2.0**-40, -np.inf], [3, 4]])
    near = np.array([[1 + 2.0**-7, -np.inf], [3, 4]], ml_dtypes.bfloat16)
    np.save("x.npy", np.asfortranarray(x.astype(">f8")))
    np.save("void.npy", near)
    np.save("bits.npy", near.view(np.uint16).astype(">u2"))
    assert_same(array('"x.npy"'), x)
    for name in ("x", "void", "bits"):
        assert_same(array(f'{{ file = "{name}.npy", dtype = "bfloat16" }}'), near)
    assert array('{ file = "x.npy", dtype = "float32" }').flags.f_contiguous


def test_of_several_tensors_the_arguments_own_is_the_default():
    tensors = {"x": np.ones((2, 1, 3), ml_dtypes.bfloat16), "w.0": np.arange(3, dtype=np.int16)}
    save_file(tensors, "all.safetensors")
    np.savez("all.npz", x=np.ones(2), y=np.zeros(2))
    assert_same(array('"all.safetensors"'), tensors["x"])
    assert_same(array('{ file = "all.safetensors", variable = "w.0" }'), tensors["w.0"])
    assert_same(array('"all.npz"'), np.ones(2))
    with pytest.raises(InputError, match=r"inputs.y: all.safetensors: the file holds w.0, x; name"):
        read('y = "all.safetensors"')


def test_8_bit_floats_are_read_from_safetensors():
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    save_file({"x": torch.tensor([0.5, -448]).to(torch.float8_e4m3fn)}, "x.safetensors")
    assert_same(array('"x.safetensors"'), np.array([0.5, -448], ml_dtypes.float8_e4m3fn))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('"absent.npy"', "absent.npy: No such file"),
        ('"absent.safetensors"', "absent.safetensors: No such file"),
        ('"cut.safetensors"', "not a whole .safetensors file"),
        ('"x.pt"', "pickles are never loaded"),
        ('"complex.npy"', "the type complex128 is not covered"),
        ('"void.npy"', 'set dtype = "bfloat16"'),
        ('{ file = "x.npy", dtype = "float16" }', "element [1] is 70000.0, which float16 does not"),
        ('{ file = "x.npy", dtype = "int64" }', "element [0] is 0.5, which int64 does not hold"),
        ('{ file = "x.npy", shape = [2] }', "unknown key 'shape'"),
        ('"1e-6"', "write a number or a flag without quotes"),
        ('"False"', "'False' would be passed as text"),
        ("1979-05-27", "expected a tensor, a number, a flag or text"),
        ("{ shpae = [2] }", "did you mean 'shape'?"),
        ("{ seed = 1 }", 'needs "file", "shape"'),
        ("{ shape = 4 }", "shape: expected a list"),
        ("{ shape = [-1] }", "shape: "),
        (f"{{ shape = {[1] * 70} }}", "70 axes: the limit is 32"),
        ('{ shape = [2], dtype = "bf16" }', "unknown dtype 'bf16'; choose from float64"),
        ('{ shape = [2], dtype = "int64" }', "'high' is missing"),
        ('{ shape = [2], dtype = "int8", high = 129 }', "integers from -128 to 128"),
        ('{ shape = [2], dtype = "int8", high = 9, requires_grad = true }', "cannot require"),
        ("{ shape = [2], low = 1 }", "'low' must be below 'high'"),
        ("{ shape = [2], high = 2, scale = 3 }", "'scale' is not for a uniform"),
        ("{ shape = [2], scale = nan }", "scale: nan is not a finite"),
        (f"{{ shape = [2], high = {10**400} }}", "high: "),
        ('{ shape = [2], dtype = "float16", scale = 1e9 }', "which float16 does not hold"),
        ("{ values = [[1], [2, 3]] }", "lists of one length"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_names_the_argument_and_the_cause(entry, cause):
    for name, values in {"x": [0.5, 7e4], "complex": [1j], "void": np.zeros(2, "V2")}.items():
        np.save(name, values)
    save_file({"x": np.ones(9)}, "whole.safetensors")
    Path("cut.safetensors").write_bytes(Path("whole.safetensors").read_bytes()[:-1])
    with pytest.raises(InputError) as raised:
        array(entry)
    assert str(raised.value).startswith("inputs.x: ") and cause in str(raised.value)


def test_too_many_elements_are_refused_before_any_is_made():
    size = 10**9 + 1
    header = json.dumps({"x": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    with Path("x.safetensors").open("wb") as stream:
        stream.write(struct.pack("<Q", len(header)) + header.encode())
        stream.truncate(8 + len(header) + size)
    two = "a = { shape = [600000000] }\nb = { shape = [600000000] }"
    tracemalloc.start()
    try:
        for text in ('x = "x.safetensors"', two, f"x = {{ shape = [0, {2**62}] }}"):
            with pytest.raises(InputError, match="the limit is 1,000,000,000"):
                read(text)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()

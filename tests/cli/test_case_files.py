from pathlib import Path

import numpy as np
import pytest

from tests.support.files import BANNER

PLAIN = [[3.5, 6.0], [7.5, 10.0]]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, PLAIN),
        ({"coefficients": '[1, " 5e-1 "]'}, PLAIN),
        ({"coefficients": "[1.0, 0.5, 0, 0]"}, PLAIN),
        ({"coefficients": "[[[0, 1], [0, 0]]]"}, [[2, 0], [4, 0]]),
        ({"coefficients": "[1, [[0, 1], [0, 0]]]"}, [[9, 2], [15, 4]]),
        (
            {"coefficients": None, "stages": "[[[[0, 1], [0, 0]]], [0, [[0, 0], [2, 0]]]]"},
            [[0, 16], [0, 24]],
        ),
    ],
)
def test_means_what_the_manual_says(verify, case, changes, expected):
    assert verify("case", case(**changes), "--save", "y.npy").status == 0
    assert np.load("y.npy").tolist() == expected


def test_outputs_run_over_theta_with_the_value_first(verify, case):
    file = case(direction='"e.mtx"', theta='["2", 0]')
    ran = verify("case", file, "--json", *(f"--save={n}.npy" for n in range(4)))
    labels = [(output["name"], output["theta"]) for output in ran.json["outputs"]]
    assert labels == [("value", "2"), ("derivative", "2"), ("value", "0"), ("derivative", "0")]
    slope = [[0, 0], [0.5, 1]]
    assert [np.load(f"{n}.npy").tolist() for n in range(4)] == [
        [[3.5, 6], [8.5, 12]],
        slope,
        PLAIN,
        slope,
    ]


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "i2"])
def test_arrays_of_any_type_and_order(verify, case, dtype):
    np.save("x.npy", np.asfortranarray([[1, 2], [3, 4]], dtype=dtype))
    np.save("c.npy", [1, 0.5])
    assert verify("case", case(coefficients='"c.npy"'), "--save", "y.npy").status == 0
    assert np.load("y.npy").tolist() == PLAIN


def test_a_vector_gives_a_vector(verify, case):
    np.save("x.npy", [1.0, 3.0])
    assert verify("case", case(), "--save", "y.npy").status == 0
    assert np.load("y.npy").tolist() == [3.5, 7.5]
    assert verify("case", case(), "--output", "y.npy").status == 0


def test_a_seeded_input(verify, case):
    verify("case", case(input="{ channels = 3, seed = 5 }", coefficients="[1]"), "--save", "y.npy")
    assert np.array_equal(np.load("y.npy"), np.random.default_rng(5).normal(size=(2, 3)))


def test_quotes_make_a_number_exact(verify, case):
    def encoding(number):
        return verify("plan", case(coefficients=f"[{number}]"), "--json").json["plan"]["encoding"]

    assert encoding("0.1") == 0
    assert 5.55e-18 < encoding('"0.1"') < 5.56e-18


def test_paths_start_at_the_case_file_however_windows_saved_it(verify, case, monkeypatch):
    file = Path(case()).resolve()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir(file.parent.parent)
    assert verify("case", file).status == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"operator": '"gone.mtx"'}, "operator: gone.mtx: No such file"),
        ({"operator": '"long.npy"'}, "3 by 2, which is not square"),
        ({"operator": '"."'}, "directory"),
        ({"operator": '"wide.mtx"'}, "not square"),
        ({"operator": '"nan.mtx"'}, "nan.mtx: line 3: not a finite"),
        ({"operator": None}, "'operator' is missing"),
        ({"operation": '"filtre"'}, "did you mean 'filter'"),
        ({"coefficents": "[1]"}, "did you mean 'coefficients'"),
        ({"input": '"long.npy"'}, "the shape is (3, 2), but the operator needs (2, channels)"),
        ({"input": '"inf.npy"'}, "element [1] is inf"),
        ({"input": '"complex.npy"'}, "complex128"),
        ({"input": '"pickle.npy"'}, "pickled Python objects"),
        ({"input": '"three.mtx"'}, "three.mtx: the shape is (3, 3)"),
        ({"input": "{ channels = 4097 }"}, "the limit is 4,096"),
        ({"coefficients": "[]"}, "not empty"),
        ({"coefficients": "[[[1, 2, 3]]]"}, "C_0: expected a number or a 1 by 2 matrix"),
        ({"coefficients": '[1, "1,5"]'}, "C_1: expected a number"),
        ({"coefficients": '["1/0"]'}, "divides by zero"),
        ({"coefficients": '["1e999999999"]'}, "exponent"),
        ({"coefficients": '["1e400"]'}, "larger than binary64"),
        ({"coefficients": "[nan]"}, "not a finite"),
        ({"coefficients": str([1] * 3000)}, "the limit is 2,048"),
        ({"coefficients": "[1/2]"}, 'like "1/2" or ".5" in quotes'),
        ({"operator": r'"C:\Users\a.mtx"'}, "in single quotes"),
        ({"operator": "a.mtx"}, "put text in quotes"),
        ({"coefficients": "[" + "9" * 5000 + "]"}, "the limit is 4,000"),
        ({"order": '"horner"'}, "belongs under [arithmetic]"),
        ({"arithmetic": '{ storage = "float32" }'}, "belongs above [arithmetic]"),
        ({"storage": '"half"'}, "unknown storage"),
        ({"storage": '"float16"', "coefficients": "[1e5]"}, "more than float16 holds"),
        ({"accept": "{}"}, "at least one"),
        ({"accept": "{ max_ulps = 1 }"}, "did you mean 'max_ulp'"),
        ({"accept": "{ relative = -1 }"}, "at least 0"),
        ({"arrays": '"pytorch"'}, "did you mean 'torch'"),
        ({"kernel": '"mine.py"'}, "file.py:function"),
        ({"stages": "[[1]]"}, "exactly one"),
        ({"truncation": "-1"}, "at least 0"),
        ({"theta": "[1]"}, "needs a 'direction'"),
        ({"direction": '"three.mtx"'}, "the direction has 3 rows"),
        ({"arithmetic": '{ order = "horners" }'}, "did you mean 'horner'"),
        ({"kernel": '"fmaa"'}, "did you mean 'fma'"),
        ({"operation": None, "operaton": '"filter"'}, "did you mean 'operation'"),
        ({"accept": '{ relative = 1, storage = "float32" }'}, "belongs above [accept]"),
        ({"arithmetic": "{ flush = 1 }"}, "arithmetic: flush: expected true or false, found 1"),
        ({"input": '{ fille = "x.npy" }'}, "input: unknown key 'fille'; did you mean 'file'"),
        ({"input": "{ channels = 2, seed = -1 }"}, "seed: expected an integer of at least 0"),
        ({"operator": '{ file = "a.mtx", ids = "from1" }'}, "did you mean 'from-1'"),
        ({"operator": '{ file = "a.mtx", undirected = false }'}, "is for a table in a CSV"),
        ({"output": '{ variable = "Y" }'}, "output: the key 'file' is missing"),
    ],
)
def test_bad_input_exits_2_with_one_message_that_names_the_cause(verify, case, changes, cause):
    for name, body in {"wide": "2 3 0", "nan": "2 2 1\n1 1 nan", "three": "3 3 0"}.items():
        Path(f"{name}.mtx").write_text(f"{BANNER}{body}\n")
    arrays = {"long": np.ones((3, 2)), "inf": [1, np.inf], "complex": [1j, 1], "pickle": [{}, {}]}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    ran = verify("case", case(**changes))
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert ran.err.startswith("error: case.toml: ")
    assert cause in ran.err

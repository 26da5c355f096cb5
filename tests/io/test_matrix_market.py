import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support.files import BANNER, read_matrix
from verify.errors import InputError
from verify.io import text

AWKWARD = Path(__file__).with_name("awkward")
EXPECTED = json.loads((AWKWARD / "expected.json").read_text())
CLEAN = BANNER + "2 2 2\n1 2 1.5\n2 1 -3\n"


@pytest.fixture
def read(tmp_path):
    def run(content, name="a.mtx"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(tmp_path / name).toarray().tolist()

    return run


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_files_are_read_rightly_or_refused(name):
    try:
        matrix = read_matrix(AWKWARD / name)
    except InputError:
        assert EXPECTED[name]["may_refuse"]
    else:
        assert matrix.toarray().tolist() == EXPECTED[name]["matrix"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", ";"),
        CLEAN.upper(),
        CLEAN.rstrip(),
        "My graph, 2 rows\n" + CLEAN,
        CLEAN.replace("2 2 2", "2.0000000e+00 2.0000000e+00 2.0000000e+00"),
        CLEAN.replace("\n1 2", "\n1.0 2e0"),
        CLEAN.replace("1.5", "+.15D1 % a remark"),
        CLEAN.replace("2 2 2", "% caf\xe9\n2 2 2").encode("latin-1"),
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == [[0, 1.5], [-3, 0]]


def test_gzip(read):
    packed = gzip.compress(CLEAN.encode())
    assert read(packed, "a.mtx.gz") == [[0, 1.5], [-3, 0]]
    with pytest.raises(InputError, match="damaged"):
        read(packed[:-9], "a.mtx.gz")


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
def test_what_scipy_writes_comes_back_bit_for_bit(tmp_path, monkeypatch, symmetry, layout):
    monkeypatch.setattr(text, "_BLOCK", 50)
    a = np.random.default_rng(0).normal(size=(7, 7))
    a = a + {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * a.T
    scipy.io.mmwrite(tmp_path / "a.mtx", layout(a), symmetry=symmetry, precision=17)
    assert np.array_equal(read_matrix(tmp_path / "a.mtx").toarray(), a)


def test_repeated_entries_are_summed_exactly(read):
    assert read(BANNER + "1 1 3\n1 1 1e30\n1 1 1\n1 1 -1e30\n") == [[1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "banner"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (BANNER, "ends before"),
        (BANNER + "2 3 0\n", "not square"),
        (BANNER + "0 0 0\n", "no rows"),
        (BANNER + "10000000000 10000000000 1\n", "limit"),
        (CLEAN.replace("1.5", "nan"), "line 3: not a finite"),
        (CLEAN.replace("1.5", "1,5"), "line 3: a comma"),
        (CLEAN.replace("1.5", "1_5"), "line 3: not a number"),
        (CLEAN.replace("2 1 -3", "3 1 -3"), "line 4: an index above 2"),
        (CLEAN.replace("2 1 -3", "0 1 -3"), "line 4: an index below 1"),
        (CLEAN.replace("2 1 -3\n", ""), "ends after 1 of its 2"),
        (CLEAN + "1 1 1\n", "line 5: more entries"),
        (CLEAN.replace("general", "symmetric"), "one triangle"),
        (CLEAN.replace("general", "genral"), "did you mean 'general'"),
        (CLEAN.replace("real", "integer"), "line 3: a fraction"),
        (BANNER + "1 1 2\n1 1 1e308\n1 1 1e308\n", "more than binary64"),
    ],
)
def test_a_refusal_names_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_public_files_agree_with_scipy_or_are_refused(data):
    refused = ("invalid_", "az88.", "c.", "skew_fp64.", "Ragusa16.")
    paths = [*data.glob("formats/*"), *data.glob("matrices/*.mtx")]
    assert len(paths) > 20
    for path in paths:
        if path.name.startswith(refused):
            with pytest.raises(InputError):
                read_matrix(path)
        elif path.name == "fullrsa.mtx":  # SciPy stops at the comment in its body.
            assert read_matrix(path).toarray().tolist() == [[1.3, 3.4], [3.4, 7.7]]
        else:
            assert (read_matrix(path) != scipy.sparse.csr_array(scipy.io.mmread(path))).nnz == 0


@given(
    arrays(
        float,
        (4, 4),
        elements=st.one_of(st.just(0.0), st.floats(allow_nan=False, allow_infinity=False)),
    ),
    st.sampled_from(["general", "symmetric", "skew-symmetric"]),
    st.booleans(),
)
def test_any_finite_numbers_come_back(a, symmetry, listed):
    if symmetry != "general":
        a = np.tril(a, -1) + np.tril(a, -1).T * (1 if symmetry == "symmetric" else -1)
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(a) if listed else a, symmetry=symmetry)
    assert np.array_equal(read_matrix("a.mtx").toarray(), a)

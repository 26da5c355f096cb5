"""Every format, written as users' tools write it and then roughened, gives the same matrix."""

import gzip
import io
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support.files import read_array, read_matrix
from verify.errors import InputError
from verify.io.npy import real_floats
from verify.io.sources import Sources
from verify.numerics.formats import BFLOAT16

finite = st.floats(allow_nan=False, allow_infinity=False)
A = np.array([[0, 1.5, 0, 0], [-2, 0, 0, 1e-300], [0, 3, 4, 0], [7, 0, 0, 0.1]])


def text(content, name="a.txt"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@st.composite
def roughened(draw):
    """A function from rows of numbers to a file's bytes."""
    separator = draw(st.sampled_from([" ", "\t", "  ", ",", ", ", ";", " ; "]))
    end = draw(
        st.sampled_from(
            ["\n", "\r\n", "\r", "\n\n", " \n", f"{separator}\n", "\n# a remark, or; two\n"]
        )
    )
    head = draw(
        st.sampled_from(["", "\ufeff", "My data (run 2)\n", "% made in 2026\n \n", "Title\n\n"])
    )
    spell = draw(
        st.sampled_from([repr, "{:.17E}".format, lambda v: f"{v:+.17e}".replace("e", "D")])
    )
    last, packed = draw(st.booleans()), draw(st.booleans())

    def write(rows):
        content = head + end.join(separator.join(map(spell, row)) for row in rows) + end * last
        return text(gzip.compress(content.encode()), "A.CSV.gz") if packed else text(content)

    return write


@given(arrays(float, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=finite), roughened())
def test_tables(table, write):
    assert read_array(write(table.tolist())).tobytes() == table.tobytes()


ids = st.sampled_from([0, 1, 2, 7, 40, 10**6, -3])


@given(
    st.lists(st.tuples(ids, ids, st.floats(-1e300, 1e300)), min_size=1, max_size=30), roughened()
)
def test_edge_lists_with_gaps_and_repeats(edges, write):
    names = sorted({name for edge in edges for name in edge[:2]})
    sums = np.zeros((len(names), len(names)), dtype=object)
    for u, v, weight in edges:
        sums[names.index(u), names.index(v)] += Fraction(weight)
    assert np.array_equal(read_matrix(write(edges), format="edges").toarray(), sums.astype(float))


SAVERS = {
    "csr.npz": lambda f: scipy.sparse.save_npz(f, scipy.sparse.csr_array(A)),
    "csc.npz": lambda f: scipy.sparse.save_npz(f, scipy.sparse.csc_matrix(A), compressed=False),
    "coo.npz": lambda f: scipy.sparse.save_npz(f, scipy.sparse.coo_array(A)),
    "dia.npz": lambda f: scipy.sparse.save_npz(f, scipy.sparse.dia_array(A)),
    "bsr.npz": lambda f: scipy.sparse.save_npz(f, scipy.sparse.bsr_array(A, blocksize=(2, 2))),
    "dense.npz": lambda f: np.savez(f, A),
    "dense.npy": lambda f: np.save(f, np.asfortranarray(A)),
    "dense.csv": lambda f: np.savetxt(f, A, delimiter=",", header="a,b,c,d", comments=""),
    "banner.txt": lambda f: scipy.io.mmwrite(Path(f).open("wb"), A),  # noqa: SIM115
    "dense.mat": lambda f: scipy.io.savemat(f, {"W": A, "n": 4, "xy": A[:, :2], "name": "w"}),
    "v4.mat": lambda f: scipy.io.savemat(f, {"W": scipy.sparse.csc_array(A)}, format="4"),
    "problem.mat": lambda f: scipy.io.savemat(
        f, {"Problem": {"id": 1, "A": scipy.sparse.csc_array(A)}}
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_formats(name):
    SAVERS[name](name)
    assert np.array_equal(read_matrix(name).toarray(), A)


@pytest.mark.parametrize("name", ["csc.npz", "dense.npy", "dense.csv", "problem.mat"])
@pytest.mark.long
def test_a_damaged_file_is_read_or_refused_and_never_crashes(name):
    SAVERS[name](name)
    clean, random, refusals = Path(name).read_bytes(), np.random.default_rng(0), 0
    for _ in range(12 if name.endswith(".mat") else 300):
        damaged = bytearray(clean[: len(clean) - random.choice([0, 0, 0, 9])])
        damaged[random.integers(128 * name.endswith(".mat"), len(damaged))] = random.integers(256)
        try:
            read_matrix(text(bytes(damaged), name))
        except InputError:
            refusals += 1
    assert refusals > 3


def test_indices_in_an_archive_are_not_trusted():
    np.savez("a.npz", format="csr", shape=[2, 2], data=[1.0], indices=[10**9], indptr=[0, 1, 1])
    with pytest.raises(InputError, match="damaged"):
        read_matrix("a.npz")


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_nothing_is_unpickled(name, save):
    save(name, np.array([Trap()]))
    with pytest.raises(InputError, match="pickle"):
        read_matrix(name)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("name", "save"), [("a.mat", scipy.io.savemat), ("a.npz", lambda f, v: np.savez(f, **v))]
)
def test_one_of_several_variables_must_be_named(name, save):
    save(name, {"W": A, "L": -A})
    with pytest.raises(InputError, match='variable = "W"'):
        read_matrix(name)
    assert np.array_equal(read_matrix(name, variable="L").toarray(), -A)


def test_ids_become_rows_as_the_note_says_and_a_direction_shares_them():
    sources = Sources(Path())
    a, _ = sources.matrix(
        text("source,target\n30,10\n10,9007199254740993\n30,9007199254740992\n10,10")
    )
    assert np.argwhere(a.toarray()).tolist() == [[0, 0], [0, 3], [1, 0], [1, 2]]
    assert "ids 10 to 9007199254740993 became rows 0 to 3, in increasing order" in sources.notes[0]
    assert np.argwhere(sources.matrix(text("30 30 2"), a).canonical.toarray()).tolist() == [[1, 1]]
    with pytest.raises(InputError, match="the id 20 is not among"):
        sources.matrix(text("20 30 2"), a)


def test_options_of_an_edge_list():
    name = text("1 3 2\n3 3 5")
    assert read_matrix(name, ids="from-1", undirected=True).toarray().tolist() == [
        [0, 0, 2],
        [0, 0, 0],
        [2, 0, 5],
    ]
    assert read_matrix(name, ids="from-0").shape == (4, 4)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("1 2\n2 1\n", {}, "2 edges or a 2 by 2 matrix"),
        ("9 9 3\n1 2 1\n2 3 1\n4 5 1\n", {}, "sizes of the graph"),
        ("1;2;0,5\n", {}, "line 1: a comma"),
        ("1 2 0,5\n", {}, "line 1: a comma"),
        ("1,2,x\n2,3,1\n", {}, "line 1: not a number"),
        ("NA,2,1\n2,3,1\n", {}, "line 1: not a number"),
        ("1,,1\n2,3,1\n", {}, "line 1: an empty cell"),
        ("1 2 1\n2 3\n", {}, "line 2: 2 columns where the first edge has 3"),
        ("1.5 2 1\n", {}, "line 1: an index is not an integer"),
        ("1 99999999999999999999 1\n", {}, "line 1: an index is too large"),
        ("1 2 inf\n", {}, "line 1: not a finite"),
        (",a,b\n0,1,2\n", {}, "index=False"),
        ("1 2 3 4\n", {}, "not square"),
        ("# nothing\n", {}, "no line of numbers"),
        ("1 2\n".encode("utf-16"), {}, "UTF-16"),
        ("0 1 1\n", {"ids": "from-1"}, "the id 0"),
        ("0 1 1\n1 0 1\n", {"undirected": True}, "both here"),
    ],
)
def test_what_is_ambiguous_or_wrong_gets_a_message(content, options, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(text(content), **options)


def test_a_column_with_decimal_commas_is_not_two_channels():
    with pytest.raises(InputError, match="decimal comma"):
        read_array(text("1,5\n3,05\n"))


def test_bfloat16_comes_back_from_its_raw_bits():
    x = np.array([1.5, -3e38], ml_dtypes.bfloat16)
    for saved in (x, x.view(np.uint16), x.view(np.uint16).astype(">u2")):
        np.save("x.npy", saved)
        assert real_floats(Sources(Path()).array("x.npy", storage=BFLOAT16)).tolist() == x.tolist()


def test_a_second_array_in_one_file_is_not_ignored():
    stream = io.BytesIO()
    np.save(stream, A), np.save(stream, A)
    with pytest.raises(InputError, match="second array"):
        read_array(text(stream.getvalue(), "a.npy"))


@pytest.mark.parametrize(
    ("name", "rows", "entries", "longest"),
    [
        ("ca-GrQc.csv", 5242, 28734, 81),
        ("email-Eu-core.csv", 1005, 25571, 334),
        ("fs_183_3.mat", 183, 1069, 72),
        ("minnesota.mat", 2642, 6606, 5),
    ],
)
def test_public_graphs(data, name, rows, entries, longest):
    a = read_matrix(data / "matrices" / name)
    assert (a.shape[0], a.nnz, np.diff(a.indptr).max()) == (rows, entries, longest)

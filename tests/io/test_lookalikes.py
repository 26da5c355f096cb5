"""Data that could be taken for a comment, and headings or an index that could be taken for data."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from tests.support.files import BANNER
from verify import Filter, Scan, check
from verify.errors import InputError
from verify.io.sources import Sources


@pytest.fixture
def sources(tmp_path):
    def holding(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return Sources(tmp_path)

    return holding


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n#N/A\n0.25\n", "line 2: a spreadsheet's error cell"),
        ("#DIV/0!\n0.25\n", "line 1: a spreadsheet's error cell"),
        ("a,b,c\n1.25,2.5,#VALUE!\n", "line 2: a spreadsheet's error cell"),
        ("2\n1.#INF\n", "line 2: # is joined to a number"),
        ("100%\n50%\n", "line 1: % is joined to a number"),
        ('"a" "b"\n"7" 1.5 2\n"9" 2 3\n', "looks like an index"),
        ("a b\n1 1.5 2\n2 2 3\n", "looks like an index"),
        ("\ta\tb\n5\t1\t2\n9\t2\t3\n", "looks like an index"),
        ("Unnamed: 0,a\n0,1.5\n", "looks like an index"),
        ("a,b,c\n1.5,2,\n2,3,\n", "line 2: the column 'c' is empty"),
        ("0\n1.0\n0.5\n", "could be data or the columns' numbers"),
        ("x\n1,25\n5,0\n", "decimal comma"),
        ("1.5,2\n\u22123.5,4\n", "line 2: .*u2212' is not ASCII"),
        ("1.5,2\n\uff13.5,4\n", "line 2: .*uff13' is not ASCII"),
        ("%%MatrixMarket matrix real\n1 1\n", "expected a banner .* its words are 'matrix real'"),
    ],
)
def test_a_dense_table_is_refused(sources, text, cause):
    with pytest.raises(InputError, match=cause):
        sources(text).array("t.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\t2\n#REF!\t2\n2\t3\n", "error cell"),
        ('"a" "b"\n"1" 1 2\n"2" 2 3\n', "looks like an index"),
        ("source\ttarget\tweight\n1\t2\t\n", "the column 'weight' is empty"),
        ("0,1,2\n4,5,1.0\n5,6,0.5\n6,4,2.0\n", "an edge or the columns' numbers"),
        ("4 5\n1 2\n2 3\n3 4\n4 1\n1 3\n", "an edge or the sizes"),
    ],
)
def test_an_edge_list_is_refused(sources, text, cause):
    with pytest.raises(InputError, match=cause):
        sources(text).matrix("t.csv")


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("0,1\n1.5,2.0\n3.0,4.0\n", 2, [[1.5, 2], [3, 4]]),
        ("0,1\n1.5,2.0\n3.0,4.0\n", 3, [[0, 1], [1.5, 2], [3, 4]]),
        ("Results\n1 2\n2 3\n", 0, [[1, 2], [2, 3]]),
        ("0\n1\n0.5\n", 0, [[0], [1], [0.5]]),
        ("# 50% of #N/A\n1.5 # top 10%\n2,\n", 0, [[1.5], [2]]),
    ],
)
def test_what_can_be_told_apart_is_read(sources, text, rows, expected):
    np.testing.assert_array_equal(sources(text).array("t.csv", rows), expected)


@pytest.mark.parametrize(
    "text", ["0,1,2\n5,6,7\n8,9,4\n", "0\t1\n5\t6\n", "0,1\n0.5,1\n2,0.25\n", "0\n1\n2\n"]
)
def test_pandas_heading_is_refused_where_no_count_of_rows_settles_it(sources, tmp_path, text):
    sources(text)
    for make in (Scan, lambda file: Filter([[2]], [1], file)):
        with pytest.raises(InputError, match=r"could be data or the columns' .* its 0 as 0\.0"):
            make(tmp_path / "t.csv")
    mended = sources("0.0" + text[1:])
    assert (len(mended.array("t.csv")), mended.notes) == (text.count("\n"), [])


@pytest.mark.parametrize(
    ("text", "rows", "shape", "note"),
    [
        ("0,1,2\n5,6,7\n8,9,4\n", 3, (3, 3), "the first row, 0,1,2, was read as data"),
        ("0,1,2\n5,6,7\n8,9,4\n", 2, (2, 3), "skipped 1 heading"),
        ("0,1,2\n5,6,7\n", 3, (3, 1), "skipped 1 heading"),
        ("0\n1\n0.5\n", 0, (3, 1), "the first row, 0, was read as data"),
    ],
)
def test_a_note_says_how_a_numbered_row_was_taken(sources, text, rows, shape, note):
    read = sources(text)
    assert read.array("t.csv", rows).shape == shape
    assert len(read.notes) == 1 and note in read.notes[0]


@pytest.mark.parametrize("text", ["0,1,2\n", "a,b,c\n0,1,2\n3,4,5\n"])
def test_a_numbered_row_alone_or_under_names_is_plain_data(sources, text):
    read = sources(text)
    assert read.array("t.csv")[0].tolist() == [0, 1, 2]
    assert not any("first row" in note for note in read.notes)


@pytest.mark.parametrize(
    ("text", "cause", "form", "entries"),
    [
        ("0,1,2\n4,5,1\n", "an edge or the columns' numbers", "edges", 2),
        ("0,1,2\n4,5,1\n5,6,3\n6,4,2\n6,5,2\n", "an edge or the columns' numbers", "edges", 5),
        ("0,1\n0,1\n1,0\n", "columns' numbers of a 2 by 2 matrix", "dense", 2),
        ("0,1,2\n0,1,1\n1,0,1\n1,1,0\n", "columns' numbers of a 3 by 3 matrix", "dense", 6),
    ],
)
def test_an_operator_under_a_numbered_row_needs_its_format(sources, text, cause, form, entries):
    with pytest.raises(InputError, match=cause):
        sources(text).matrix("t.csv")
    assert sources(text).matrix({"file": "t.csv", "format": form}).canonical.nnz == entries


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0,1\n1,2\n2,3\n3,0\n", {}),
        ("0,1,2\n1,2,5\n", {"ids": "from-0"}),
        ("0,1,2,3\n1,0,0,0\n2,0,0,0\n3,0,0,0\n", {}),
    ],
)
def test_an_operator_that_keeps_a_numbered_row_says_so(sources, text, options):
    read = sources(text)
    assert read.matrix({"file": "t.csv", **options}).canonical[0, 1]
    assert "was read as data" in read.notes[-1]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("0\n1\n3\n", "was read as data"),
        ("0\n0\n1\n3\n", "skipped 1 heading"),
        ("0,1,2\n0,1,3\n", "skipped 1 heading"),
    ],
)
def test_the_length_of_a_scanned_vector_settles_the_first_row_of_its_result(sources, text, note):
    sources(text)
    certificate = check(Scan(np.arange(3.0)), "t.csv", backend="cpu")
    assert certificate.verdict == "pass"
    assert note in certificate.notes[-1]


@pytest.mark.parametrize("name", ["a.rua", "a.rb", "a.mtx"])
def test_a_harwell_boeing_file_is_called_that(tmp_path, name):
    path = tmp_path / name
    scipy.io.hb_write(path, scipy.sparse.csc_matrix(np.eye(4)))
    if name == "a.rb":
        path.write_text(path.read_text().replace("RUA", "psa"))
    for read in (Sources(tmp_path).matrix, Sources(tmp_path).array):
        with pytest.raises(InputError, match="is a Harwell-Boeing or Rutherford-Boeing file"):
            read(name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"1,234.5",2\n3,4\n', "line 1: a thousands separator"),
        ('a,b\n"1,234.5",2\n', "line 2: a thousands separator"),
        ("about 1234.5,2\n", "line 1: not a number"),
        ("1,234.5\t2\n3\t4\n", "line 1: a thousands separator"),
        ("12.5\n-1,234,567\n", "line 2: a thousands separator"),
        ("1.234,5;2\n", "line 1: a thousands separator"),
        ("1 234.5;2\n", "line 1: a thousands separator"),
        ("1'234.5\n", "line 1: a thousands separator"),
        (BANNER + "2 2 1\n1 1 1,234.5\n", "line 3: a thousands separator"),
        ("2\n1,234\n", "line 2: a comma, which could be a decimal mark or a thousands separator"),
        ('"1,5",2\n', "line 1: a comma, which could be a decimal mark"),
        ("1,234.5\n12.5\n", r"line 2: 1 column .* \(a thousands separator may split"),
        ("1.5,2\n1,234.5,3\n", r"line 2: 3 columns .* \(a thousands separator may split"),
        ("2.5\n1\xa0234.5\n", r"line 2: 2 columns .* \(a thousands separator may split"),
        ("2,345.5\n1,034.5\n", "'1,034.5' looks like one number with .* a thousands separator"),
        ("1.234 2\n1 234 5\n", "line 2: 3 columns where the first row has 2, in"),
    ],
)
def test_a_thousands_separator_is_named_where_it_could_be_the_cause(sources, text, cause):
    with pytest.raises(InputError, match=cause):
        sources(text).array("t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nb,c\nc,a\n",
        "source,target\n" + "alice,bob\n" * 9,
        "alice bob 1.5\n" * 9,
        "a b {'weight': 1}\n" * 9,
        "New York\tLos Angeles\t3\n" * 9,
        "u1,5,1\n" * 9,
        "1,2\n2,x7\n3,4\n",
        "10.0.0.1 10.0.0.2\n" * 4,
    ],
)
def test_an_edge_list_of_names_is_called_that(sources, text):
    with pytest.raises(InputError, match="ids must be integers, not names"):
        sources(text).matrix("t.csv")


def test_lines_that_an_edge_list_skips_are_counted(sources):
    read = sources("a,b,1\nb,c,1\n1,2,1\n2,3,1\n")
    assert read.matrix("t.csv").canonical.nnz == 2
    assert read.notes[-1].endswith("skipped 2 headings")

"""Data that could be taken for a comment, and headings or an index that could be taken for data."""

import numpy as np
import pytest

from verify.errors import InputError
from verify.readers.sources import Sources


@pytest.fixture
def sources(tmp_path):
    def holding(text):
        (tmp_path / "t.csv").write_text(text)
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
    ],
)
def test_a_dense_table_is_refused(sources, text, cause):
    with pytest.raises(InputError, match=cause):
        sources(text).array("t.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\t2\n#REF!\t2\n2\t3\n", "error cell"),
        ('"from" "to"\n"1" 1 2\n"2" 2 3\n', "looks like an index"),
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

"""An edge list is read by its headings."""

import pytest

from verify.errors import InputError
from verify.io.sources import Sources

WEIGHTED, PLAIN = [[0, 0.5, 0], [0, 0, 2], [0, 0, 0]], [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def read(folder, text):
    (folder / "edges.csv").write_text(text)
    sources = Sources(folder)
    return sources.matrix("edges.csv")[0].toarray().tolist(), sources.notes


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("source,target,weight,time\n4,5,0.5,17\n5,6,2,18\n", WEIGHTED),
        ("time,Weight,Target,Source\n2020-01-02 10:00,0.5,5,4\n2020-01-03 11:30,2,6,5\n", WEIGHTED),
        ("target,source\n5,4\n6,5\n", PLAIN),
        ("# target source weight\n5 4 0.5\n6 5 2\n", WEIGHTED),
        (",source,target,weight\n0,4,5,0.5\n1,5,6,2.0\n", WEIGHTED),
        ('"from" "to" "weight"\n"1" 4 5 0.5\n"2" 5 6 2\n', WEIGHTED),
        (
            'Source,Target,Type,Id,Label,Weight\n4,5,Directed,0,"a, b",0.5\n5,6,Directed,1,,2\n',
            WEIGHTED,
        ),
        ("dst;note;src;w\n5.0;é;4.0;0.5\n6.0;b;5.0;2\n", WEIGHTED),
        ("u,v,timestamp\n4,5,17\n5,6,18\n", PLAIN),
        ("id,source,target\n0,4,5\n1,5,6\n", PLAIN),
        ("# source -> target\n4 5 0.5\n5 6 2\n", WEIGHTED),
        ("label,type,source,target,weight\nx,D,4,5,0.5\ny,D,5,6,2\n", WEIGHTED),
        ("target\tsource\tweight\ttime\n5\t4\t0.5\tat noon\n6\t5\t2\tat one\n", WEIGHTED),
        ("source,target,rating\n4,5,0.5\n5,6,2\n", WEIGHTED),
    ],
)
def test_columns_are_found_by_name(tmp_path, text, due):
    assert read(tmp_path, text)[0] == due


def test_what_is_ignored_is_noted(tmp_path):
    assert "ignored 'time'" in str(read(tmp_path, "source,target,time\n4,5,17\n")[1])


def test_a_matrix_with_lettered_columns_stays_a_matrix(tmp_path):
    assert read(tmp_path, "u,v,w,x\n" + "1,2,3,4\n" * 4)[0] == [[1, 2, 3, 4]] * 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source,target,rating,time\n4,5,1,17\n", "'rating' could be the weight"),
        ("edge,source,target\n0,4,5\n", "'edge' could be the weight"),
        ("source,target,weight,value\n4,5,1,2\n", "both 'weight' and 'value' could be the weight"),
        ("time,source,target\n17,4,5\n1,018,5,6\n", "line 3: 4 columns"),
        ("time,source,target\nnoon,4,5\nnoon,five,6\n", "line 3: .*ids must be integers"),
        ("% row col value\n4 4 3\n1 2 1\n2 3 1\n3 4 1\n", "sizes of the graph"),
        ("time,source,target\nnoon,4,5\nTotal,4,5\n", "line 3: .* totals"),
        ('source,target,label\n4,5,a\n5,6,"b\n6,7,c\n', "line 3: a quote is not closed"),
        ("label,source,target\na,4,5\n#b,5,6\n", "line 3: this could be a comment"),
        ("label,source,target\n#a,4,5\nb,5,6\n", "above the first edge could be a comment"),
        ("source,target,label,weight\n4,5,C#,1\n", "follows a #"),
        ("target\tsource\tedge weight\n4\t5\t1\n", "'edge weight' could be the weight"),
        ("# columns: target source weight\n4 5 1\n", "has the target first"),
        ("target,source\n4,5,1\n", "has the target first"),
        ("weight,a,b\n1,4,5\n", "column 1 is named 'weight'"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)

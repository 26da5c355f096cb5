import pytest

from tests.support.files import write_matrix_case
from verify.checking.functions.faults import _ASSERT_CLOSE

REQUIRED = {
    "a dropped last term",
    "float32 coefficients",
    "one wrong row far from the start",
    "ignored strides",
    "transposed coefficients",
    "a derivative that assumes A and E commute",
    "a lost entry in the longest row",
}


def survey(verify, file, *options):
    ran = verify("faults", file, "--json", *options)
    assert ran.status == 0
    rows = {row["fault"]: row for row in ran.json["faults"]}
    for row in rows.values():
        assert (row["verdict"] == "fail") >= (row["error_over_allowance"][0] > 1)
    return rows.pop("no fault"), rows


@pytest.fixture
def ring(case):
    recipe = '{ family = "ring", rows = 500, channels = 4, derivative = true }'
    return lambda **more: case(
        operator=None, input=None, coefficients=None, generate=recipe, **more
    )


def test_every_fault_is_caught_by_the_verdict_or_a_probe(verify, ring):
    control, rows = survey(verify, ring(truncation='"1e-16"', theta='["1/64"]'))
    assert (control["verdict"], control["probes"], control["allclose"]) == ("pass", "pass", False)
    assert rows.keys() >= REQUIRED
    assert {row["probes"] for row in rows.values()} == {"fail"}
    missed = {name: row["verdict"] for name, row in rows.items() if row["verdict"] != "fail"}
    assert missed == {"a dropped last term": "pass"}
    assert rows["a dropped last term"]["error_over_allowance"][1] < 1
    assert not rows["float32 coefficients"]["assert_close"]
    assert not rows["one wrong row far from the start"]["sample"]
    assert rows["ignored strides"]["allclose"] and rows["ignored strides"]["sample"]


def test_in_float32_a_fixed_threshold_rejects_the_correct_result(verify, ring):
    control, rows = survey(verify, ring(storage='"float32"', truncation='"1e-7"'), "--no-probes")
    assert (control["verdict"], control["sample"]) == ("pass", True)
    assert "float32 coefficients" not in rows
    assert rows["TF32 products"]["verdict"] == "fail"


def test_on_a_real_matrix(verify, data):
    path = data / "matrices/west0067.mtx"
    _, rows = survey(verify, write_matrix_case(path, ["1", "1/7", "1/49", "1/343"]), "--no-probes")
    missed = {name: row["verdict"] for name, row in rows.items() if row["verdict"] != "fail"}
    assert missed == {"transposed coefficients": "pass"}


def test_the_table_counts_what_each_rule_caught(verify, case):
    lines = verify("faults", case(), "--no-probes").out.splitlines()
    end = next(n for n, line in enumerate(lines) if line.startswith("caught"))
    assert lines[end].split()[3] == str(sum(line.split()[-4] == "fail" for line in lines[2:end]))
    assert [line.split() for line in lines[end + 1 : end + 3]] == [
        ["suspect", "0"],
        ["undecided", "0"],
    ]


def test_the_tolerances_are_those_of_pytorch():
    torch = pytest.importorskip("torch")
    for name, (rtol, atol) in _ASSERT_CLOSE.items():
        assert torch.testing._comparison.default_tolerances(getattr(torch, name)) == (rtol, atol)

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from tests.support.files import ROOT
from tests.support.scans import scan
from verify.operations import cases
from verify.operations.scan.plan import planner
from verify.operations.scan.plan.fit import fit
from verify.operations.scan.plan.model import choose, read_model, shipped
from verify.operations.scan.plan.recipes import BY_NAME, builds
from verify.operations.scan.tuning import gates
from verify.operations.scan.tuning.stopwatch import CALIBRATION

LAPTOP = read_model(shipped()["rtx4060-laptop"])
STORED = ROOT / "tests/stored/format-1/model.json"


def test_the_published_scores(verify):
    plan = verify("plan", "scan-4x8192-f16", "--model", "rtx4060-laptop", "--json").json["plan"]
    due = {"general": 2.910867, "128": 3.182634, "256": 2.291291, "512": 1.845619, "1024": 1.622783}
    assert plan["scores"] == pytest.approx(due, abs=5e-7) and plan["threads"] == 1024
    assert "NOT ON THIS DEVICE" in plan["reason"] and not plan["model"]["is_this_device"]


@pytest.mark.parametrize("name", shipped())
def test_a_refit_gives_the_frozen_coefficients(verify, name):
    found = verify("model", name, "--json").json
    for family, frozen in found["model"]["coefficients"].items():
        assert found["refit"][family] == pytest.approx(frozen, rel=1e-4, abs=1e-12)
    assert {tuple(time[:2]) for time in found["model"]["times"]} == set(CALIBRATION)
    assert len(found["left_out"]) == 12 and min(row["regret"] for row in found["left_out"]) == 1


def test_a_shape_that_is_left_out_is_not_seen(verify):
    """Its times are made absurd, and what is chosen for it does not move."""
    times = [
        replace(t, microseconds=1e4) if (t.rows, t.recipe) == (4, "cub-1024") else t
        for t in LAPTOP.times
    ]
    Path("odd.json").write_bytes(replace(LAPTOP, times=times).frozen())
    assert fit(LAPTOP, times) != fit(LAPTOP, LAPTOP.times)
    rows = [
        row for row in verify("model", "odd.json", "--json").json["left_out"] if row["rows"] == 4
    ]
    assert [row["chosen"] for row in rows] == ["cub-1024"] * 2 and rows[0]["regret"] > 1000


def test_the_margin_and_ties():
    def chosen(*scores):
        return choose(
            dict(zip(map(BY_NAME.get, ("general", "cub-128", "cub-256")), scores, strict=True))
        ).name

    assert [chosen(1, 0.95, 2), chosen(1, 0.9, 0.9), chosen(1, 0.9, 0.8)] == [
        "general",
        "cub-128",
        "cub-256",
    ]


def test_a_recipe_that_spills_is_excluded_and_not_free():
    resident = {"float16": LAPTOP.resident["float16"] | {"recipe-1024": 0}}
    Path("m.json").write_bytes(replace(LAPTOP, resident=resident, times=[]).frozen())
    plan = planner.decide(scan(np.ones((4, 8192), "f2"), model="m.json"), "")
    assert plan.threads == 512 and "spills" in plan.excluded["1024"] and "1024" not in plan.scores


def test_a_model_is_used_unasked_only_on_its_device():
    problem, h100 = cases.load("scan-129x8192-bf16").problem, read_model(shipped()["h100"])
    assert planner.decide(problem, h100.device.name).model.is_this_device
    assert planner.decide(problem, "NVIDIA H200").model is None
    assert all(own.keys() == set(map(str, builds())) for own in h100.resident.values())


@pytest.mark.parametrize(
    ("name", "reason"),
    [("scan-odd-bf16", "not a multiple of 8"), ("scan-strided-f16", "elements lie 3 apart")],
)
def test_a_plan_records_why_it_falls_back(verify, name, reason):
    plan = verify("plan", name, "--model=h100", "--json").json["plan"]
    assert plan["threads"] is None and reason in plan["reason"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.6027", "0.6028", "changed since it was frozen"),
        ('"format": 1', '"format": 2', "upgrade"),
        ('"times"', '"tames"', "not a whole cost model"),
        ("{", "", "JSON"),
    ],
)
def test_a_changed_model_is_refused(verify, old, new, message):
    Path("m.json").write_text(shipped()["rtx4060-laptop"].read_text().replace(old, new, 1))
    for command in (["model", "m.json"], ["plan", "scan-1x2048-f16", "--model=m.json"]):
        ran = verify(*command)
        assert ran.status == 2 and message in ran.err and "m.json" in ran.err


def test_a_stored_model_opens_however_an_editor_saved_it(verify):
    text = json.dumps(json.loads(STORED.read_bytes()), indent=4).replace("\n", "\r\n")
    Path("m.json").write_bytes(text.encode("utf-8-sig"))
    assert verify("model", "m.json", "--json").json["model"] == json.loads(STORED.read_bytes())


def test_calibration_replaces_no_other_file(verify):
    Path("mine.json").write_text("[1]")
    assert verify("calibrate", "scan", "--out=mine.json").status == 2
    assert "no cost model" in verify("calibrate", "filter", "--out=m.json").err
    assert "no cost model" in verify("plan", "ring-10k-q4", "--model=h100").err
    assert [path.read_text() for path in Path().iterdir()] == ["[1]"]


@pytest.fixture
def trial():
    content = (ROOT / "reports/scan/trial.json").read_bytes()
    return msgspec.json.decode(content, type=gates.Trial)


def test_the_reported_trial_follows_from_its_samples_and_the_shipped_model(trial):
    model = read_model(shipped()[trial.model])
    assert trial.sha256 == model.sha256 and gates.summarised(trial.runs) == trial.summaries
    assert "auto / best torch.compile" in "".join(gates.lines(trial))


@pytest.mark.parametrize(
    ("changes", "missed"),
    [
        ({}, []),
        ({"chosen": [0.96] * 3}, [0]),
        ({"chosen": [1.1] * 3}, [0, 1]),
        ({"chosen": [0.5, 0.5, 1.1]}, [2]),
        ({"after": [1.04] * 3}, [3]),
        ({"dispatch": "other"}, [4]),
    ],
)
def test_each_gate_can_be_missed(trial, changes, missed):
    good = replace(trial.runs[0][-1], before=[1.0] * 3, chosen=[0.5] * 3, after=[1.0] * 3)
    summary = gates.summarised([[replace(good, **changes)], [good]])[0]
    assert [n for n, holds in enumerate(summary.gates.values()) if not holds] == missed

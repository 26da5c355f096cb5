"""The glossary has each heading that a summary prints."""

import re

import numpy as np
import pytest

from tests.support.files import ROOT
from verify.resources import PACKAGE

GLOSSARY = (ROOT / "docs/glossary.md").read_text("utf-8").replace("\\|", "|")


def test_every_line_of_a_summary_is_defined():
    source = (PACKAGE / "checking/summary.py").read_text("utf-8")
    headings = set(re.findall(r'_fact\(\s*"(\w+)"', source))
    assert len(headings) > 12 and not {word for word in headings if f"`{word}`" not in GLOSSARY}


@pytest.mark.parametrize("keys", [{}, {"accept": "{ max_abs = 1 }"}])
def test_every_column_of_a_summary_is_defined(verify, case, keys):
    np.save("e.npy", np.eye(2))
    lines = verify("case", case(direction='"e.npy"', **keys)).out.splitlines()
    columns = re.split("  +", next(line for line in lines if line.startswith("output ")))
    assert len(columns) == 9 and not [word for word in columns if f"`{word}`" not in GLOSSARY]

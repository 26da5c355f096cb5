"""The examples of docs/libraries.md."""

import re

import pytest

from verify.resources import PACKAGE

PAGE = (PACKAGE.parent / "docs/libraries.md").read_text()


@pytest.mark.parametrize("library", ["SciPy", "PyGSP", "NetworkX"])
def test_the_example_on_the_page_runs(library):
    section = PAGE.partition(f"\n## {library}\n")[2].partition("\n## ")[0]
    (example,) = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    assert "verify.assert_accurate(" in example
    exec(example, {})

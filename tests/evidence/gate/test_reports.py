"""The gate's JUnit and Markdown reports."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support.packets import contents


def test_users_text_stays_text_in_the_reports(verify, certify, dense, mine):
    text = "<b>&amp; ``` | [a](b) *c* ]]> @d \x1b\x00\n# e"
    name = dense("`<i>x` _y_ [z](w)|\n.toml", kernel=f'"{mine()}"')
    certify(name, dense("plain.toml"), "--no-probes")
    mine(f"raise ValueError({text!r})")
    assert verify("gate", "packet", "--junit=out/g.xml", "--markdown=out/g.md").status == 4

    suite = ElementTree.parse("out/g.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "errors", "failures")] == ["2", "1", "0"]
    assert suite[0].get("classname") == name.replace("\n", "\\n")
    assert text[:33] in suite.findtext("testcase/error")

    blocks = MarkdownIt("commonmark").enable("table").parse(Path("out/g.md").read_text())
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    code = [token.content for token in inline if token.type == "code_inline"]
    assert code[0] == name.replace("\n", "\\n") and text[:33] in code[2]


def test_junit_counts_what_is_skipped_where_its_schema_does(verify, certify, dense):
    certify(dense(coefficients='["1e300", "1e308", "1e308"]'), status=3)
    assert verify("gate", "packet", "--junit=g.xml", "--allow=undecided").status == 0
    root = ElementTree.parse("g.xml").getroot()
    assert root.attrib == {"name": "verify gate", "tests": "1", "failures": "0", "errors": "0"}
    assert root.find("testsuite").get("skipped") == "1"


def test_a_damaged_baseline_leaves_no_green_report(verify, certify, dense):
    certify(dense())
    assert verify("gate", "packet", "--junit=g.xml").status == 0
    Path("packet/replay.py").write_text("")
    assert verify("gate", "packet", "--junit=g.xml").status == 1
    assert ElementTree.parse("g.xml").getroot().get("errors") == "1"


def are_red():
    errors = ElementTree.parse("g.xml").getroot().get("errors")
    return [errors == "1", Path("g.md").read_text().startswith("## verify gate: RED")]


@pytest.mark.parametrize(
    "arguments",
    [
        "gate packet --junit=g.xml --markdown g.md --jobs=0",
        "gate packet --timeout=0 --junit g.xml --markdown=g.md",
        "gate packet --junit=g.xml --markdwon=g.md",
        "gate --junit=g.xml --markdown=g.md",
        "--json gate packet --junit=g.xml --markdown=g.md",
    ],
)
def test_a_bad_option_leaves_no_green_report(verify, certify, case, arguments):
    certify(case())
    assert verify("gate", "packet", "--junit=g.xml", "--markdown=g.md").status == 0
    verify(*arguments.split(), "--help")
    assert are_red() == [False, False]
    assert verify(*arguments.split()).status == 2 and are_red() == [True, True]


@pytest.mark.parametrize("junit", ["x.npy/g.xml", "packet/g.xml", "x.npy", "g.md"])
def test_a_junit_path_that_is_refused_leaves_no_green_summary(verify, certify, case, junit):
    certify(case())
    assert verify("gate", "packet", "--markdown=g.md").status == 0
    assert verify("gate", "packet", "--markdown=g.md", "--junit", junit).status == 2
    assert Path("g.md").read_text().startswith("## verify gate: RED")


def test_a_summary_that_cannot_be_written_leaves_no_green_junit(verify, certify, case):
    certify(case())
    Path("folder").mkdir()
    ran = verify("gate", "packet", "--junit=g.xml", "--markdown=folder")
    assert ran.status == 2 and "folder" in ran.err
    assert ElementTree.parse("g.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(
    "options",
    [["--allow=bit"], ["--allow=bits", "--fail-on=bits"], ["--junit=packet/x"], ["--junit=x.npy"]],
)
def test_bad_options_lose_nothing(verify, certify, dense, options):
    certify(dense())
    before = contents(".")
    assert verify("gate", "packet", *options).status == 2 and contents(".") == before

"""The manual's examples run and print what it shows, and its links lead somewhere."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.files import ROOT
from tests.support.manual import PAGES


def name(page):
    return page.relative_to(ROOT).as_posix()


def runs():
    for page in PAGES:
        text = page.read_text("utf-8")
        if "```" in text or "~~~" in text:
            yield pytest.param(page, False, id=name(page))
        if re.search(r"<!-- needs:.* gpu", text):
            yield pytest.param(page, True, id=f"{name(page)}-gpu", marks=pytest.mark.gpu)


@pytest.mark.long
@pytest.mark.parametrize(("page", "has_gpu"), list(runs()))
def test_the_examples_run(page, has_gpu, monkeypatch):
    torch = pytest.importorskip("torch")
    examples = [found for found in manual.examples(page) if has_gpu or "gpu" not in found.needs]
    for example in examples:
        if "jax" in example.code:
            pytest.importorskip("jax")
        for program in set(example.needs) - {"gpu"}:
            if not shutil.which(program):
                pytest.skip(f"{example.place} needs {program}")
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    torch.manual_seed(0)
    manual.run(examples)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_block_is_checked_somehow(page):
    for example in manual.examples(page):
        assert example.code.strip(), example.place


def anchors(page):
    tokens = manual.parse(page)
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    inline = [child for token in manual.parse(page) for child in token.children or []]
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    for target in targets:
        if target and "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in set(links(page))
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    listed = {path for path, _ in links(ROOT / "docs/README.md")}
    assert [name(page) for page in PAGES if page not in listed] == ["README.md", "docs/README.md"]


def test_the_pages_that_the_code_names_exist():
    folders = ("verify", "kernels", "benchmarks", "examples", ".github")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.*")]
    sources = [path for path in files if path.suffix in (".py", ".cu", ".cuh", ".yml")]
    named = re.findall(r"docs/[\w/-]+\.md", "".join(path.read_text("utf-8") for path in sources))
    assert named and [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```text\nPASS\n```", "output of no example"),
        ("```julia\nprintln(1)\n```", "nothing runs it"),
        ("<!-- tested by: tests/gone.py -->\n```sh\nmake\n```", "no such test"),
        ("```toml\n# examples/case.toml\nrows = 1\n```", "misquoted"),
        ("```toml\ndepth = 1\n```", "needs its `operation`"),
        ('```toml\noperation = "nothing"\n```', "exits 2"),
        ("```python\ndef test_it():\n    assert False, 'called'\n```", "called"),
        ("```python\nprint('PASS 1')\n```\n```text\nFAIL 1\n```", "the manual shows"),
        ("```python\nprint('a\\nb')\n```\n```text\nb\na\n```", "the manual shows"),
        ("```python\npass\n```\n```text\nAssertionError: FAIL\n```", "the manual shows"),
        ("```sh\nfalse\ntrue\n```", "exits 1"),
        ("```sh\ntrue  # exits 3\n```", "exits 1"),
    ],
)
def test_a_wrong_example_is_caught(tmp_path, text, complaint):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        manual.run(manual.examples(page))

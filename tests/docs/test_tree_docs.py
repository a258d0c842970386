"""The pages on trees name every measure, and their examples run."""

import pytest
from support.manual import read_code_blocks
from support.paths import ROOT

import kinswarm


@pytest.mark.parametrize("page", ["measures", "tree-files", "pictures", "compare"])
def test_page_example_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = read_code_blocks(f"docs/{page}.md", "python")
    exec(example, {})
    assert capsys.readouterr().out


def test_every_measure_is_defined():
    page = (ROOT / "docs/measures.md").read_text()
    assert [name for name in kinswarm.FullStats.__struct_fields__ if f"`{name}`" not in page] == []

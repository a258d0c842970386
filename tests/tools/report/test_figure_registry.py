"""The figure registry, and the commands and pages that take their kinds from it."""

import pkgutil
import re

import pytest
from support.paths import ROOT
from support.swarms import run_command

import kinswarm
from kinswarm import KinswarmError
from kinswarm.tools.report.registry import FIGURES, list_figures, list_study_figures


@pytest.mark.parametrize("spec", [*FIGURES, *list_study_figures({"a": "A"}, {"b": "B"})])
def test_entry_point_names_function(spec):
    assert callable(pkgutil.resolve_name(f"kinswarm.tools.{spec.entry_point}"))


def test_plot_help_lists_every_figure():
    help_text = re.sub(r"-\n *", "-", run_command("plot", "--help", check=True).stdout)
    assert {spec.name for spec in FIGURES} <= set(re.findall(r"[\w-]+", help_text))


def test_docs_list_every_lineage_figure():
    names = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs/pictures.md").read_text(), re.MULTILINE)
    assert names == [spec.name for spec in list_figures("lineage")]


@pytest.mark.parametrize(
    ("kind", "message"),
    [("mueller", "no figure 'mueller'.*muller.*takeover"), ("takeover", "islands run")],
)
def test_plot_rejects_unavailable_figure(small_run, kind, message):
    with pytest.raises(KinswarmError, match=message):
        kinswarm.plot(small_run, kind)

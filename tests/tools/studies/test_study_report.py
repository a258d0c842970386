"""The study's report and its six-panel figure."""

import base64
import csv
import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.stats import kruskal
from support.studies import TINY_SETTINGS, sweep

from kinswarm.tools.studies import formatting, plots
from kinswarm.tools.studies.experiment_types import SWARMS
from kinswarm.tools.studies.paper import PAPER
from kinswarm.tools.studies.report import _build_section

NAMES = ["=1+1", "<script>a & b</script>", r"_$\frac$ 群", '@sum, "quoted"']


def test_condition_names_stay_text_in_tables_page_and_figures(tmp_path):
    conditions = {name: {"radio.loss": index / 4} for index, name in enumerate(NAMES)}
    study = TINY_SETTINGS | {"conditions": conditions, "baseline": NAMES[1], "title": "<b>Loss"}
    results = sweep(study, tmp_path, replicates=3, report=True, workers=1)
    assert results.table["condition"].unique().to_pylist() == NAMES
    assert set(results.comparisons["against"].to_pylist()) == {NAMES[1]}
    for name in ("results.csv", "summary.csv", "comparisons.csv"):
        with (tmp_path / name).open(encoding="utf-8") as file:
            actual_names = {row["condition"] for row in csv.DictReader(file)}
        assert actual_names | {NAMES[1]} == {f"'{NAMES[0]}", NAMES[1], NAMES[2], f"'{NAMES[3]}"}

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="(.*?)"', page)
    assert "<script" not in page and "<b>" not in page
    assert all(name in html.unescape(page) for name in NAMES)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert all(formatting.format_number(row["mean"]) in page for row in results.summary.to_pylist())
    images = [link.partition(",")[2] for link in links if "svg" in link[:20]]
    assert len(images) == 3 + 9
    for image in images:
        assert set(NAMES) <= set(ElementTree.fromstring(base64.b64decode(image)).itertext())


def test_paper_study_draws_overview_without_comparisons(tmp_path):
    minimal_settings = TINY_SETTINGS | {
        "evolution.generations": 1
    }  # so SF and the mean degree are unknown
    results = sweep(
        "paper", tmp_path, settings=minimal_settings, replicates=1, report=True, workers=1
    )
    saved_conditions = [row["condition"] for row in results.table.to_pylist() if row["folder"]]
    assert saved_conditions == [PAPER["example"]] and not len(results.comparisons)
    assert imread(tmp_path / "figure.png").shape[:2] == (1260, 1950)
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert "Overview" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_overall_test_counts_shared_runs_once(tmp_path):
    vary = {"evolution.pressure": [0, 0.5, 1], "evolution.selection": ["tournament", "rank"]}
    with pytest.warns(UserWarning, match="share their runs"):
        results = sweep(TINY_SETTINGS, tmp_path, vary=vary, replicates=3, workers=1)
    conditions = results.study.conditions[:1]
    series = [plots.Series(SWARMS, "a", "red", {"sf_r": np.ones(2)}, np.arange(2), {})]
    runs = results.to_pandas().drop_duplicates("seed").groupby("condition").sf_r
    expected = kruskal(*(sample for _, sample in runs)).pvalue
    assert _build_section(results, conditions, series, "sf_r")["overall"][0] == pytest.approx(
        expected
    )


def test_box_plot_shows_quartiles_whiskers_and_outliers():
    sample = np.array([1.0, 2, 3, 4, 5, 6, 7, 8, 100])
    series = [plots.Series(SWARMS, "a", "red", {"sf": sample}, np.arange(2), {})]
    axes = Figure().subplots()
    plots.draw_boxes(axes, series, "sf", category_axis="y")
    box, whiskers, median = (
        {x for path in item.get_paths() for x in path.vertices[:, 0]} for item in axes.collections
    )
    assert (box, whiskers, median) == ({3, 7}, {1, 3, 7, 8}, {5})
    assert axes.lines[0].get_xdata().tolist() == [100]


def test_off_scale_condition_is_labelled_with_median():
    samples = [np.array([1.0, 2]), np.array([2.0, 3]), np.array([100.0, 300])]
    series = [plots.Series(SWARMS, "a", "red", {"sf": item}, np.arange(2), {}) for item in samples]
    (axes,) = plots.plot_boxes(series, "sf").axes
    assert axes.get_xlim()[1] < 4 and "median 200" in axes.texts[0].get_text()


@pytest.mark.parametrize("names", [[*"abc"], [*PAPER["conditions"]], [*"abcdefghijklmnop"]])
def test_condition_colours_are_distinct(names):
    assert len(set(plots.choose_colours(names))) == len(names)

"""The figures, the playback, and the page in a real browser."""

import html
import json
import re
import shutil
import subprocess

import msgspec
import numpy as np
import pytest
from hypothesis import given
from matplotlib.colors import to_hex
from PIL import Image
from support.swarms import SMALL, run_command
from support.trees import make_tree, trees, write_file

import kinswarm
from kinswarm import KinswarmError
from kinswarm.hostsim.resolve import resolve_experiment
from kinswarm.hostsim.simulation import open_simulation
from kinswarm.tools.phylogeny import traversal
from kinswarm.tools.phylogeny.tree import Tree
from kinswarm.tools.report import lineage_plots
from kinswarm.tools.report.tree_layout import compute_y_positions, find_clades

# Runs in the page, after its own script. It replaces the body by its observations, as JSON.
PROBE_SCRIPT = """<script>
const problems = [];
addEventListener("error", event => problems.push(event.message));
addEventListener("securitypolicyviolation", event => problems.push(event.blockedURI));
addEventListener("load", async () => {
  const observed = {problems, title: document.querySelector("h1").textContent};
  observed.text = document.body.innerText;
  observed.imageWidths = [...document.images].map(image => image.naturalWidth);
  observed.fetched = performance.getEntriesByType("resource").map(entry => entry.name);
  slider.value = slider.max;
  slider.dispatchEvent(new Event("input"));
  observed.clock = clock.textContent;
  observed.colours = %s.map(([x, y]) => [...context.getImageData(x, y, 1, 1).data].slice(0, 3));
  // A headless browser has no animation frames, so inject two, one second apart.
  let frameCallback;
  requestAnimationFrame = callback => { frameCallback = callback; return 1; };
  button.click();
  frameCallback(0), frameCallback(1000);
  observed.playing = [button.textContent, clock.textContent];
  button.click();
  observed.paused = button.textContent;
  document.body.textContent = JSON.stringify(observed);
});
</script>"""


def run_in_chromium(page, script):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    probe_page = write_file(page.parent, "probed.html", page.read_text() + script)
    offline_options = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    profile_options = ["--no-sandbox", f"--user-data-dir={page.parent / 'profile'}"]
    arguments = [
        browser,
        "--headless",
        *offline_options,
        *profile_options,
        "--dump-dom",
        probe_page.as_uri(),
    ]
    dom = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def compute_positions(step, **options):
    experiment = resolve_experiment(kinswarm.load_experiment(settings=options))
    with open_simulation(experiment) as simulation:
        simulation.swarm.advance(step)
        return (
            simulation.swarm.take_snapshot()["places"] / experiment.arena.diameter * [1, -1] + 0.5
        )


@pytest.mark.browser
def test_paper_report_renders_and_plays_in_browser(tmp_path):
    name = "<img src=x onerror=alert(1)> & {{ 1 }}"
    kinswarm.run(out=tmp_path / name, seed=1, report=False)
    kinswarm.report(tmp_path / name, tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 5e6
    points = (12 + 1176 * compute_positions(19_999, seed=1)).astype(int).tolist()
    observed = run_in_chromium(tmp_path / "r.html", PROBE_SCRIPT % points)

    assert (observed["title"], observed["problems"], observed["fetched"]) == (name, [], [])
    assert len(observed["imageWidths"]) == 7 and min(observed["imageWidths"]) > 300
    assert f"{kinswarm.stats(tmp_path / name).effective_size:.3f}" in observed["text"]
    assert observed["clock"] == "Generation 99, step 19999"
    assert (observed["playing"], observed["paused"]) == (
        ["Pause", "Generation 0, step 120"],
        "Play",
    )
    clades = find_clades(kinswarm.load(tmp_path / name).tree())
    expected = [clades.colours[clade] for clade in clades.genome_clades[19_800:20_000]]
    actual = [f"#{bytes(colour).hex()}" for colour in observed["colours"]]
    assert np.mean(np.array(actual) == expected) > 0.85  # some robots cover others


def test_playback_rejects_irreproducible_run(small_run, tmp_path):
    lineage = kinswarm.load(small_run)
    changed_provenance = msgspec.structs.replace(
        lineage.provenance, settings=lineage.provenance.settings | {"seed": 6}
    )
    changed_lineage = kinswarm.Lineage(lineage.table, changed_provenance)
    kinswarm.report(changed_lineage, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "give another lineage" in page and "<canvas" not in page
    for source, message in (
        (changed_lineage, "another lineage"),
        (kinswarm.prune(lineage), "complete generations"),
    ):
        with pytest.raises(KinswarmError, match=message):
            kinswarm.animate(source, tmp_path / "a.gif")
    assert not (tmp_path / "a.gif").exists()


def test_gif_draws_robots_in_lineage_colours(small_run, tmp_path):
    options = ["--start", 20, "--generations", 2, "--frames", 5]
    run_command("animate", small_run, "--out", tmp_path / "a.gif", *options, check=True)
    lineage = kinswarm.load(small_run)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 5
        first_frame = gif.convert("RGB")
    positions = 10 + 580 * compute_positions(4000, **lineage.provenance.settings)
    clades = find_clades(lineage.tree())
    actual = [
        f"#{bytes(first_frame.getpixel(tuple(position))).hex()}"
        for position in positions.astype(int).tolist()
    ]
    assert actual == [clades.colours[clade] for clade in clades.genome_clades[800:840]]


@given(trees())
def test_layout_has_no_crossing_edges_and_nested_muller_bands(tree):
    y_positions, clades = compute_y_positions(tree), find_clades(tree)
    for depth in range(1, tree.depth.max() + 1):
        level = np.flatnonzero(tree.depth == depth)
        assert np.all(np.diff(y_positions[tree.parent[level[np.argsort(y_positions[level])]]]) >= 0)
    assert tree.depth[clades.genome_families == 0].max() == tree.depth.max()

    lower_edges, fractions = lineage_plots.compute_muller_bands(
        tree, clades, np.arange(tree.depth.max() + 1)
    )
    for clade, (root, parent) in enumerate(zip(clades.roots, clades.parent, strict=True)):
        is_within = (
            traversal.find_nearest_selected(tree.parent, np.arange(len(y_positions)) == root) >= 0
        )
        expected = np.bincount(tree.depth, is_within) / np.bincount(tree.depth)
        assert fractions[clade] == pytest.approx(expected)
        lower_edge, fraction = (lower_edges[parent], fractions[parent]) if parent >= 0 else (0, 1)
        assert np.all(
            (lower_edge <= lower_edges[clade])
            & (lower_edges[clade] + fractions[clade] <= lower_edge + fraction + 1e-9)
        )


def test_figures_plot_measured_values(small_run):
    stats = kinswarm.stats(small_run)
    for kind, curves in {
        "survival": [stats.survival, stats.neutral_survival],
        "fitness": [stats.best_fitness, stats.mean_fitness],
        "diversity": [stats.genetic_diversity],
        "offspring": [list(filter(None, stats.offspring_distribution))],
    }.items():
        lines = kinswarm.plot(small_run, kind).axes[0].lines
        assert [line.get_ydata().tolist() for line in lines[: len(curves)]] == curves


def test_edge_colour_encodes_child_fitness():
    data = lineage_plots.LineageFigureData(make_tree([-1, -1, 0, 1], [0, 1, 1, 0]))
    figure = lineage_plots.plot_fitness_tree(data)
    scale = figure.axes[1].collections[-1].cmap
    unfit, fit = figure.axes[0].collections[:2]
    assert to_hex(unfit.get_edgecolor()[0]) == to_hex(scale(0.0))
    assert to_hex(fit.get_edgecolor()[0]) == to_hex(scale(1.0))


@pytest.mark.parametrize(
    ("name", "signature"), [("t.svg", b"<?xml"), ("t.PDF", b"%PDF"), ("t.png", b"\x89PNG")]
)
def test_plot_selects_format_by_suffix(tmp_path, name, signature):
    source = write_file(tmp_path, "t.nwk", "(('$\\bad$':1,b:2):1,c:4);")
    figure = kinswarm.plot(source, out=tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(signature)
    assert " $\\bad$" in [text.get_text() for text in figure.axes[0].texts]
    with pytest.raises(KinswarmError, match="no fitness"):
        kinswarm.plot(source, "fitness-tree")


@pytest.mark.parametrize(
    ("robots", "generations"), [(1, 1), (3, 1), (1, 5), (3, 20_000), (150, 400)]
)
def test_report_handles_extreme_tree_shapes(tmp_path, robots, generations):
    shape = {"swarm.robots": robots, "evolution.generations": generations, "evolution.lifetime": 1}
    kinswarm.run(out=tmp_path, settings=SMALL | shape)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img ") >= 5 and "<canvas" in page and len(page) < 5e6


@pytest.mark.parametrize(
    ("newick", "axis"),
    [("((a:2,b:3):1,c:4);", "Branch"), ("((a:2,b:3),c:4);", "Branch"), ("((a,b),c);", "Depth")],
)
def test_axis_label_names_branch_lengths_only_if_drawn(tmp_path, newick, axis):
    assert (
        kinswarm.plot(write_file(tmp_path, "t.nwk", newick)).axes[0].get_xlabel().startswith(axis)
    )


def test_chains_of_unequal_length_are_drawn_straight():
    depth = np.concatenate([np.arange(length) for length in (40, 50, 60, 90)]).astype(np.int32)
    parent = np.where(depth > 0, np.arange(len(depth)) - 1, -1).astype(np.int32)
    assert len(set(compute_y_positions(Tree(parent, depth, np.zeros(len(depth), np.float32))))) == 4


def test_tree_marks_founders_of_run_extinct_in_first_generation():
    settings = {"swarm.robots": 10, "evolution.generations": 50, "evolution.algorithm": "original"}
    lineage = kinswarm.simulate(seed=50934740009, settings=settings)
    assert not lineage.tree().get_survivors().any()
    (markers,) = kinswarm.plot(lineage).axes[0].collections
    assert len(markers.get_offsets()) == 10

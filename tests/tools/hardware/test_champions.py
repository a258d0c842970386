"""A champion in an animation, on emulated robots, and as the start of mEDEA."""

import re
import subprocess
from array import array

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from support.bundle_bench import ON_ROBOT_DIRECTORY
from support.emulated_fleet import create_fleet, has_finished, wait_until
from support.paths import ROOT
from support.swarms import run_command

import kinswarm
from kinswarm import KinswarmError
from kinswarm.firmware.controller_perceptron import Perceptron
from kinswarm.hostsim.engines.founder import to_fixed_point_weight
from kinswarm.hostsim.islands.problems import as_weights
from kinswarm.hostsim.self_assembly import evaluate
from kinswarm.tools.islands.champions import find_champion

SBOT = ROOT / "examples" / "sbot-champion.json"
SHORT_SEARCH = {"islands.count": 2, "islands.generations": 2, "optimiser.population": 5}
SHORT_SEARCH |= {"problem.trials": 20, "problem.post_trials": 20, "evolution.lifetime": 20}


@pytest.fixture(scope="module")
def navigator(tmp_path_factory):
    out = tmp_path_factory.mktemp("navigator")
    return kinswarm.islands(
        "alvik", out=out, seed=1, settings=SHORT_SEARCH, workers=1, report=False
    )


def read_founder_weights(source):
    frame = kinswarm.load(source).to_pandas()
    return frame[frame.depth == 0].filter(like="weight_").to_numpy()


def test_emulated_sbots_repeat_simulator_trials(tmp_path, micropython):
    champion = find_champion(SBOT)
    (expected,) = evaluate.compute_scores(
        as_weights(np.array([champion])), champion.island_settings.assembly, 2, 7
    )
    with kinswarm.fleet("sbot", out=tmp_path / "fleet", seed=7, speed=100) as fleet:
        flashed = kinswarm.flash(champion=SBOT, out=tmp_path / "trial", ports=fleet.robots)
        assert [(board.error, board.is_running) for board in flashed] == [(None, True)] * 2
        wait_until(lambda: len(fleet.outcomes) >= 2)
    assert [outcome.score for outcome in fleet.outcomes[:2]] == expected.tolist()
    frames = evaluate.generate_frames(
        as_weights(np.array(champion)),
        evaluate.TrialSample(champion.island_settings.assembly, 2, 7),
        0,
    )
    steps = sum(view["is_live"][:2] for view in frames)
    assert [outcome.steps for outcome in fleet.outcomes[:2]] == steps.clip(max=250).tolist()
    assert any(outcome.gripped for outcome in fleet.outcomes[:2])


def test_navigator_runs_fixed_or_founds_medea_on_fleet(tmp_path, navigator, micropython):
    with create_fleet(tmp_path / "fleet", 1) as fleet:
        (board,) = fleet.robots
        (wrong,) = kinswarm.flash(champion=SBOT, out=tmp_path / "wrong", ports=[board])
        assert "no camera or gripper" in wrong.error
        (fixed,) = kinswarm.flash(champion=navigator, out=tmp_path / "fixed", ports=[board])
        assert fixed.is_running and (fixed.backup / "main.py").exists()
        quick = {"evolution.generations": 2, "evolution.lifetime": 5}
        out = tmp_path / "trial"
        kinswarm.flash("alvik", out=out, ports=[board], settings=quick, start_from=navigator)
        wait_until(lambda: has_finished(fleet, board))
    assert read_founder_weights(fleet.console(board)).tolist() == [list(navigator.best.genes)]


def test_fixed_navigator_matches_its_perceptron(tmp_path, navigator, micropython):
    options = ["--out", tmp_path / "trial", "--bundle", tmp_path / "files", "--island", 1]
    run_command("flash", "--champion", navigator.out, *options, check=True)
    (tmp_path / "files" / "ks_alvik.py").write_text(
        (ON_ROBOT_DIRECTORY / "scripted_body.py").read_text()
    )
    output = subprocess.check_output([micropython, "main.py"], cwd=tmp_path / "files", text=True)
    network, expected = Perceptron(5), []
    network.weights = array("h", as_weights(np.array(navigator.champions[1])))
    for step in (1, 2, 3, 4):
        network.drive([step * 200, 0, 30, 0, step])
        expected.append("0 0" if step == 3 else f"{network.left} {network.right}")
    assert re.findall(r"wheels (.*)", output) == expected
    assert "Error: OSError" in output and output.endswith("stopped\n")


def test_swarm_from_champion_is_reproducible(tmp_path, navigator):
    short = ["--set=evolution.generations=2", "--no-report"]
    run_command("run", "alvik", "--from", navigator.out, "--out", tmp_path, *short, check=True)
    assert read_founder_weights(tmp_path).tolist() == [list(navigator.best.genes)] * 20
    repeated = kinswarm.simulate(tmp_path / "settings.toml", engine="python")
    assert repeated.table == kinswarm.load(tmp_path).table


def test_mismatched_champion_is_rejected(tmp_path, navigator):
    files = {"out": tmp_path / "trial", "folder": tmp_path / "files"}
    for call, message in [
        (lambda: kinswarm.bundle("alvik", champion=SBOT, **files), "self-assembly, with 263 genes"),
        (lambda: kinswarm.bundle("maqueen", champion=navigator, **files), "is for sensors at"),
        (lambda: kinswarm.bundle("sbot", champion=navigator, **files), "only a champion of self-"),
        (lambda: kinswarm.simulate(start_from=SBOT), "fits mEDEA's packet"),
        (lambda: kinswarm.simulate(settings={"evolution.founder": [1]}), "1 weights.*takes 26"),
        (lambda: kinswarm.watch(navigator, tmp_path / "a.gif", island=2), "from 0 to 1"),
        (lambda: kinswarm.watch(tmp_path, tmp_path / "a.gif"), "neither an islands directory"),
    ]:
        with pytest.raises(KinswarmError, match=message):
            call()
    assert not list(tmp_path.iterdir())


def test_watch_writes_expected_frame_count(tmp_path, navigator):
    short = find_champion(SBOT)
    short.settings["assembly.steps"] = 12
    for name, source, frames in (("sbot.gif", short, 13), ("alvik.gif", navigator, 20)):
        kinswarm.watch(source, tmp_path / name)
        with Image.open(tmp_path / name) as gif:
            assert gif.n_frames == frames


def test_evaluate_uses_new_trials_and_settings():
    champion = find_champion(SBOT)
    assert kinswarm.evaluate(SBOT, seed=3) == pytest.approx(champion.post_fitness, abs=4)
    far = {"assembly.min_distance": 500, "assembly.max_distance": 500}
    assert kinswarm.evaluate(SBOT, trials=40, settings=far) < 1


def test_out_of_range_genes_saturate():
    genes = [-100, -32, 0.3, 32, 100]
    assert as_weights(np.array(genes)).tolist() == list(map(to_fixed_point_weight, genes))
    widest = {"problem.lower": -32, "problem.upper": 32}
    with pytest.warns(UserWarning, match=r"problem\.(lower|upper) is ignored"):
        score = kinswarm.evaluate(SBOT, trials=2, settings=widest)
    assert score == kinswarm.evaluate(SBOT, trials=2)


def test_watch_rejects_wrong_gene_count(tmp_path):
    with pytest.raises(KinswarmError, match="has 2 genes, and that task takes 263"):
        kinswarm.watch(replace(find_champion(SBOT), genes=(1.0, 2.0)), tmp_path / "short.gif")


def test_line_of_descent_ends_at_champion(navigator):
    results = kinswarm.open_islands(navigator)
    for island, champion in [(None, results.best), *enumerate(results.champions)]:
        with pytest.warns(UserWarning, match="several parents"):
            line = kinswarm.line_of_descent(navigator, island=island)
        assert line.table["source_id"][-1].as_py() == champion.id
    with pytest.raises(KinswarmError, match="in place of --genome"):
        kinswarm.line_of_descent(navigator, 3, island=1)

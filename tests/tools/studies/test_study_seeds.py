"""Which conditions of a study share their seeds, and the seeds that version 0.1.0 gave."""

import json

import pytest
from support.paths import ROOT
from support.studies import TINY_SETTINGS, sweep

import kinswarm

EXAMPLES = ROOT / "examples"
FUNCTION = {"problem.function": "support.islands:sphere", "problem.genes": 2}


def get_seeds(study):
    return [condition.get_seed(1) for condition in kinswarm.load_study(study).conditions]


def write_project(directory):
    """Write equal file names into two subdirectories of `directory`."""
    for name in "ab":
        (directory / name).mkdir(parents=True)
        for file_name in ("firmware.py", "other.py"):
            (directory / name / file_name).write_text(
                (EXAMPLES / "algorithms/truncation.py").read_text()
            )
        (directory / name / "objective.py").write_text("def score(genes):\n    return genes[0]\n")
        (directory / name / "experiment.toml").write_text('firmware.file = "firmware.py"\n')
    return directory


@pytest.mark.parametrize(
    ("study", "expected_seeds"),
    [
        (
            "paper",
            [
                *(89718533545, 49727558323, 20797275847, 14732139741, 2224872015, 38097166796),
                *(3038201958, 52001270401, 11151889639, 74447151610, 6692747697, 34591248147),
                81577474765,
            ],
        ),
        ("medea-espnow", [82571725891]),
        ("swarms", [49793818580]),
        ({"experiment": EXAMPLES / "maze.toml"}, [2762018654]),
        ({"vary": {"experiment": ["alvik", "maqueen"]}}, [1973630270, 23444594623]),
        (
            {"radio.range": 60, "vary": {"radio.model": ["range", "full"]}},
            [47203083430, 36740119808],
        ),
        (
            {"experiment": "navigation", "vary": {"islands.topology": ["ring", "none"]}},
            [15247945534, 24846549913],
        ),
        ({"firmware.file": "a/firmware.py"}, [75901252215]),
        ({"vary": {"firmware.file": ["a/firmware.py", "a/other.py"]}}, [75901252215, 47300286408]),
        ({"problem.function": "a/objective.py:score", "problem.genes": 2}, [4187916441]),
    ],
)
def test_seeds_match_release(study, expected_seeds, tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path))
    assert get_seeds(study) == expected_seeds


def test_conditions_that_differ_in_ignored_keys_share_runs(tmp_path):
    vary = {"radio.model": ["range", "full"], "radio.range": [25, 60]}
    with pytest.warns(UserWarning, match="share their runs"):
        assert get_seeds({"vary": vary}) == [10947718142, 47203083430, 63913687728, 63913687728]
    with pytest.warns(UserWarning, match="share their runs"):
        results = sweep(TINY_SETTINGS, tmp_path, vary=vary, replicates=2, workers=1)
    assert results.computed == 6
    assert results.table["radio.range"].to_pylist() == [25, 25, 60, 60] * 2
    conditions = json.loads((tmp_path / "study.json").read_text())["conditions"]
    assert [condition["settings"]["radio.range"] for condition in conditions] == [25, 60] * 2
    assert conditions[2]["key"] == conditions[3]["key"]
    seeds = results.table["seed"].to_pylist()[::2]
    assert get_seeds(TINY_SETTINGS | {"vary": vary | {"radio.range": [60]}}) == seeds[1::2]


def test_island_conditions_that_differ_in_ignored_keys_share_runs():
    study = FUNCTION | {"vary": {"optimiser.name": ["de", "es"], "optimiser.f": [0.3, 0.6]}}
    with pytest.warns(UserWarning, match="share their runs"):
        conditions = kinswarm.load_study(study).conditions
    assert len({condition.get_seed(1) for condition in conditions}) == 3
    assert conditions[2].resolved_experiment == conditions[3].resolved_experiment
    assert [condition.get_setting("optimiser.f") for condition in conditions] == [0.3, 0.6] * 2


def test_base_experiments_that_differ_in_ignored_keys_share_runs():
    study = {"radio.model": "none", "vary": {"experiment": ["medea", "medea-full-broadcast"]}}
    with pytest.warns(UserWarning, match="share their runs"):
        first, second = kinswarm.load_study(study).conditions
    assert first.resolved_experiment == second.resolved_experiment
    assert [first.get_setting("evolution.pressure"), second.get_setting("evolution.pressure")] == [
        0.5,
        1,
    ]


@pytest.mark.parametrize(
    ("settings", "key", "values"),
    [
        ({}, "task.light_range", [10, 500]),
        ({"experiment": "alvik"}, "board.channel", [1, 2]),
        ({"firmware.file": EXAMPLES / "algorithms/truncation.py"}, "evolution.pressure", [0, 1]),
        (FUNCTION, "problem.trials", [1, 2]),
        (FUNCTION, "island.1.optimiser.sigma", [0.1, 0.2]),
        ({"experiment": "navigation"}, "radio.loss", [0, 0.5]),
    ],
)
def test_varying_ignored_key_is_rejected(settings, key, values, tmp_path):
    with pytest.raises(kinswarm.KinswarmError, match=f"Varying {key} has no effect"):
        sweep(settings, tmp_path / "study", vary={key: values})
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("base", [{}, {"experiment": "swarms"}])
def test_ignored_key_warns_once_per_study(base):
    with pytest.warns(UserWarning) as recorded:
        kinswarm.load_study(base | {"task.light_range": 10, "vary": {"radio.loss": [0, 0.5]}})
    assert [str(warning.message) for warning in recorded] == [
        "task.light_range is ignored unless task.name is phototaxis."
    ]


@pytest.mark.parametrize(
    "study_text",
    [
        'vary.firmware.file = ["a/firmware.py", "b/firmware.py"]',
        'vary.firmware.file = ["a/other.py", "b/other.py"]',
        'vary.experiment = ["a/experiment.toml", "b/experiment.toml"]',
        "problem.genes = 2\n"
        'vary.problem.function = ["a/objective.py:score", "b/objective.py:score"]',
    ],
)
def test_equal_file_names_get_independent_seeds_in_any_directory(study_text, tmp_path):
    seeds = []
    for directory in (tmp_path / "project", tmp_path / "nested" / "copy"):
        (write_project(directory) / "study.toml").write_text(study_text)
        seeds.append(get_seeds(directory / "study.toml"))
    assert seeds[0] == seeds[1] and len(set(seeds[0])) == 2

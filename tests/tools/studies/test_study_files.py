"""Parsing and validation of study files."""

import re
import shlex
import tomllib

import numpy as np
import pytest
from scipy import stats
from support.paths import ROOT

from kinswarm import KinswarmError, load_experiment, load_study
from kinswarm.hostsim.config.loader import parse_assignments
from kinswarm.hostsim.resolve import resolve_experiment


def parse_study(text, **options):
    return load_study(tomllib.loads(text), **options)


def get_condition_names(study):
    return [condition.name for condition in study.conditions]


def test_default_study_matches_paper():
    study = load_study()
    actual = [
        (
            condition.resolved_experiment.radio.model,
            condition.resolved_experiment.evolution.pressure,
        )
        for condition in study.conditions
    ]
    assert actual == [("none", 0.5), *(("sight", index / 10) for index in range(11)), ("full", 1)]
    assert study.replicates == 30 and study.varied_keys == ["evolution.pressure", "radio.model"]


def test_varied_values_are_crossed_with_named_conditions():
    study = parse_study("""
        swarm.robots = 50
        vary.radio.loss = [0, 0.25]
        [conditions.Few]
        swarm.robots = 10
        [conditions."Any size".vary]
        arena.diameter = [500]
        robot.diameter = [5, 8]
    """)
    assert get_condition_names(study)[:3] == [
        "Few, loss=0",
        "Few, loss=0.25",
        "Any size, loss=0, arena.diameter=500, robot.diameter=5",
    ]
    assert [condition.resolved_experiment.swarm.robots for condition in study.conditions] == [
        10
    ] * 2 + [50] * 4
    assert [condition.resolved_experiment.robot.diameter for condition in study.conditions] == [
        5,
        5,
        5,
        8,
        5,
        8,
    ]


@pytest.mark.parametrize(
    "text",
    [
        'REPLICATES = "3"\n[Vary]\n"Radio.Model" = ["FULL", " none"]\n[Conditions." A "]',
        'replicates = 3.0\n[vary.radio]\nmodel = ["full", "none"]\n[[conditions]]\nName = "A"',
        '\ufeffreplicates = 3\r\n\r\n[conditions.A.vary]\r\nradio.model = ["full", "none"]\r\n',
    ],
)
def test_syntax_variants_load_equally(text, tmp_path):
    expected = parse_study('replicates = 3\nconditions.A = {}\nvary.radio.model = ["full", "none"]')
    (tmp_path / "Study.toml").write_bytes(text.encode())
    assert load_study(tmp_path / "Study.toml") == expected


def test_vary_extends_default_or_named_study():
    assert get_condition_names(load_study(vary={"evolution.pressure": [0, 1]})) == [
        "pressure=0",
        "pressure=1",
    ]
    with pytest.warns(UserWarning, match="No communication.* share their runs"):
        crossed = load_study("paper", {"vary.radio.loss": [0, 0.5]})
    assert len(crossed.conditions) == 26 and crossed.example.name == "Pressure 0.5, loss=0"


def test_numpy_values_are_accepted():
    vary = {"radio.loss": np.linspace(0, 0.5, 2), "swarm.robots": range(10, 11)}
    study = load_study("medea", {"replicates": np.int64(2)}, vary)
    assert (
        get_condition_names(study) == ["loss=0, robots=10", "loss=0.5, robots=10"]
        and study.replicates == 2
    )


def test_experiment_paths_are_relative_to_study_and_can_be_varied(tmp_path):
    (tmp_path / "base.toml").write_text("seed = 9\nswarm.robots = 7")
    (tmp_path / "one.toml").write_text('experiment = "base.toml"')
    (tmp_path / "two.toml").write_text('vary.experiment = ["base.toml", "medea-full-broadcast"]')
    fixed, varied = load_study(tmp_path / "one.toml"), load_study(tmp_path / "two.toml")
    assert (fixed.seed, fixed.conditions[0].changes) == (9, {"swarm.robots": 7})
    assert get_condition_names(varied) == [
        "experiment=base.toml",
        "experiment=medea-full-broadcast",
    ]
    assert varied.conditions[1].resolved_experiment.radio.model == "full"


def test_shadowed_override_warns_or_raises():
    with pytest.warns(UserWarning, match="own radio.model: No communication, Full broadcast"):
        study = load_study(settings={"radio.model": "range"})
    assert [condition.resolved_experiment.radio.model for condition in study.conditions] == [
        "none",
        *["range"] * 11,
        "full",
    ]
    with pytest.raises(KinswarmError, match="would change nothing"):
        parse_study("vary.radio.loss = [0, 1]", settings={"radio.loss": 0.5})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("conditions.A = {}\nconditions.B.evolution.presure = 1", '"B".*evolution.pressure'),
        ("vary.radio.loss = [0, 2]", '"loss=2".*from 0 to 1'),
        ("vary.swarm.robots = [10, 100000]", '"robots=100000".*holds at most'),
        ("vary.radio.loss = [0.5, 0.50]", "twice"),
        ("vary.radio.loss = []", "empty"),
        ("vary.radio.loss = 0.5", r"\[list\]"),
        ('vary.radio.model = "full"', r"\[list\]"),
        ("vary = [1]", r"\[vary\] table"),
        ("radio.loss = [0, 1]", r"use \[vary\]"),
        ("[base]\nswarm.robots = 5", r"no \[base\] here"),
        ("[experiment]\nrobots = 5", r"no \[experiment\] here"),
        ("vary.seed = [1, 2]", "Each replicate gets its own seed"),
        ("[radio]\nloss = 0\nreplicates = 3", "at the top"),
        ("[vary]\nreplicates = 3", "at the top"),
        ("replicate = 3", "Did you mean replicates"),
        ("[condition.A]", "Did you mean conditions"),
        ("replicates = 0", "integer from 1"),
        ("replicates = true", "integer from 1"),
        ("replicates = 3\nReplicates = 4", "set twice"),
        ("seed = -1", "seed must be"),
        ("[conditions]\nA = 1", "condition A must be a table"),
        ("[conditions.loss0.5]\nradio.loss = 0.5", "needs quotes"),
        ("[[conditions]]\nradio.loss = 1", "name must be"),
        ('[conditions."a\\u0007"]', "printable"),
        ("vary.radio.loss = [0]\nconditions.A.radio.loss = 1", '"A" has it too'),
        ('baseline = "Losy"\nconditions.Lossy = {}', 'such as "Lossy"'),
        ('experiment = "absent.toml"', "absent.toml is neither"),
        ("experiment = 3", "must name a settings file"),
        ("replicates = 1000001", "limits"),
        (f"[vary]\nswarm.robots = {[*range(999)]}\nradio.range = {[*range(999)]}", "998,001"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_study_error_names_cause(text, message):
    with pytest.raises(KinswarmError, match=message):
        parse_study(text)


def test_empty_or_missing_file_is_rejected(tmp_path):
    (tmp_path / "empty.toml").write_text("# nothing yet\n")
    for name, message in (("empty.toml", "is empty"), ("absent.toml", "neither a study file")):
        with pytest.raises(KinswarmError, match=message):
            load_study(tmp_path / name)


def test_seeds_are_unique_and_uniform():
    study = load_study(settings={"replicates": 1000})
    seeds = np.array(
        [[condition.get_seed(index) for index in range(1, 1001)] for condition in study.conditions]
    )
    assert len(np.unique(seeds)) == seeds.size and seeds.max() < 1e11
    first_seeds = [
        condition.get_seed(1)
        for condition in load_study("medea", vary={"radio.loss": seeds[0] / 1e11}).conditions
    ]
    assert stats.kstest(np.array(first_seeds) / 1e11, "uniform").pvalue > 0.001


def test_seeds_depend_only_on_study_seed_and_settings():
    def load_last_experiment(text):
        return parse_study(text).conditions[-1].resolved_experiment

    expected = load_last_experiment("conditions.A.radio.loss = 0.5")
    assert expected == load_last_experiment("vary.radio.loss = [0, 0.5]")
    assert expected == load_last_experiment(
        "radio.loss = 0.5\nswarm.robots = 200\nboard.channel = 6"
    )
    assert expected.seed != load_last_experiment("radio.loss = 0.5\nseed = 1").seed
    assert expected.seed == 31_735_017_732  # published studies depend on it


def test_row_command_reproduces_settings():
    edge_case_settings = {
        "robot.sensor_angles": [-0.1, 1e-7],
        "radio.loss": 1 / 3,
        "evolution.pressure": 0.12345,
    }
    (condition,) = load_study({"conditions": {"$(x) '; ../..": edge_case_settings}}).conditions
    program, subcommand, _, seed, *options, _, out = shlex.split(condition.command(7))
    actual = resolve_experiment(
        load_experiment(settings=parse_assignments(options[1::2]) | {"seed": int(seed)})
    )
    assert (program, subcommand, out) == ("kinswarm", "run", f"x-{seed}")
    assert actual == condition.experiment(7)


def test_example_and_documented_studies_load():
    assert len(load_study(ROOT / "examples/lossy_radio.toml").conditions) == 6
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.DOTALL)
    assert [len(parse_study(block).conditions) for block in blocks] == [6, 4]

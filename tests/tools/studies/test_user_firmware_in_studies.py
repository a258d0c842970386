"""Studies of user firmware and of asynchronous algorithms."""

import shutil

import pandas as pd
from support.dask_cluster import Cluster

import kinswarm

STUDY = """
replicates = 2
swarm.robots = 4
evolution = {generations = 3, lifetime = 5}
firmware.file = "level.py"
vary.firmware.parameters.level = [1, 2]
"""
LEVEL_FIRMWARE = """from kinswarm.firmware.medea import Robot
class Level(Robot):
    level: int = 0
    def score(self, sensors):
        return 4096 * self.level
"""


def run_sweep(study, output_directory, **options):
    kinswarm.sweep(study, out=output_directory, engine="python", report=False, **options)
    return pd.read_csv(output_directory / "results.csv")


def test_sweep_varies_parameters_detects_edits_and_sends_source_to_workers(tmp_path):
    (directory := tmp_path / "original").mkdir()
    (directory / "study.toml").write_text(STUDY)
    (directory / "level.py").write_text(LEVEL_FIRMWARE)
    first = run_sweep(directory / "study.toml", tmp_path / "out", workers=1)
    assert first.final_mean_fitness.tolist() == [0.125, 0.125, 0.25, 0.25]

    moved_directory = shutil.move(directory, tmp_path / "moved")
    (moved_directory / "level.py").write_text(LEVEL_FIRMWARE.replace("4096", "8192"))

    def remove_firmware_file(*_):
        (moved_directory / "level.py").unlink(missing_ok=True)

    with Cluster(tmp_path) as cluster:
        cluster.add_worker()
        edited = run_sweep(
            moved_directory / "study.toml",
            tmp_path / "out",
            scheduler=cluster.address,
            progress=remove_firmware_file,
        )
    assert edited.final_mean_fitness.tolist() == [0.25, 0.25, 0.5, 0.5]
    assert edited.seed.tolist() == first.seed.tolist()


def test_sweep_measures_extinct_and_asynchronous_swarms(tmp_path):
    study = {
        **{"replicates": 1, "swarm.robots": 4, "evolution.generations": 3, "evolution.lifetime": 9},
        "conditions": {
            "extinct": {"evolution.algorithm": "original", "radio.model": "none"},
            "asynchronous": {
                "evolution.algorithm": "transfer",
                "evolution.maturation": 1,
                "radio.model": "full",
            },
        },
    }
    extinct, asynchronous = run_sweep(study, tmp_path, workers=1).itertuples()
    assert (extinct.genomes, extinct.founders_left) == (4, 0) and pd.isna(
        extinct.final_mean_fitness
    )
    assert (
        asynchronous.genomes > 12
        and 0 < asynchronous.founders_left == 4 * asynchronous.final_survival
    )

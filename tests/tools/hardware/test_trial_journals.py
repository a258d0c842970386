"""A journal leaves a robot only for the trial that it belongs to."""

import shutil

import pytest
from support.emulated_fleet import SHORT_TRIAL, create_fleet, has_finished, wait_until
from support.fuzzing import DATA_DIRECTORY
from support.swarms import run_command

import kinswarm
from kinswarm.tools.hardware import journal_download
from kinswarm.tools.records.line_parser import format_swarm_id, read_swarm_id
from kinswarm.tools.records.log_sources import read_packets
from kinswarm.tools.records.trial_directory import read_trial

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("micropython")]

SETTINGS = SHORT_TRIAL | {"seed": 1, "board.record_inputs": True}


@pytest.fixture
def fleet(tmp_path):
    with create_fleet(tmp_path / "fleet", 2) as running_fleet:
        yield running_fleet


def flash_trial(directory, ports, **options):
    results = kinswarm.flash("alvik", out=directory, ports=ports, settings=SETTINGS, **options)
    assert not any(result.error for result in results), results
    return read_trial(directory).swarm


def run_trial(fleet, directory):
    swarm = flash_trial(directory, fleet.robots)
    wait_until(lambda: all(has_finished(fleet, board) for board in fleet.robots))
    return swarm


def read_journals(fleet):
    paths = (path for board in fleet.robots for path in fleet.files(board).glob("*.log"))
    return {path: path.read_bytes() for path in paths}


def read_logged_swarms(directory):
    return {format_swarm_id(read_swarm_id(data)) for data in read_packets([directory])}


def run_collect(directory, ports, *options):
    port_options = [f"--port={port}" for port in ports]
    return run_command("collect", "--out", directory, *port_options, *options, check=True).stdout


def test_trials_with_identical_settings_get_their_own_journals(fleet, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first_swarm = run_trial(fleet, first)
    first_journals = read_journals(fleet)
    assert len(first_journals) == 4  # records and a trace on each robot
    second_swarm = run_trial(fleet, second)

    output = run_collect(second, fleet.robots, "--journals")
    assert output.count(f"Journals of swarm {first_swarm} remain") == 2
    assert read_journals(fleet) == first_journals
    assert read_logged_swarms(second) == {second_swarm}

    # Flashing the first trial again neither restarts it nor erases its journals.
    assert all(result.has_finished for result in kinswarm.flash(out=first, ports=fleet.robots))
    output = run_collect(first, fleet.robots, "--journals")
    assert "6 genomes of 2 robots, 0 lost" in output and "remain" not in output
    assert read_journals(fleet) == {}
    assert read_logged_swarms(first) == {first_swarm}
    assert [result.steps for result in kinswarm.replay(first)] == [30, 30]
    results = kinswarm.flash(out=first, ports=fleet.robots)  # now with no journal on the boards
    assert {result.robot for result in results if result.has_finished} == {
        *read_trial(first).robots
    }


def test_directory_without_manifest_gets_copies(fleet, tmp_path):
    first_swarm, copies = run_trial(fleet, tmp_path / "first"), tmp_path / "copies"
    kinswarm.collect(copies, ports=fleet.robots, journals=True)
    second_swarm = run_trial(fleet, tmp_path / "second")
    expected_journals = read_journals(fleet)
    status = kinswarm.collect(copies, ports=fleet.robots, journals=True)
    assert read_journals(fleet) == expected_journals and len(expected_journals) == 8
    for download in status.journals:
        assert download.remaining_swarms == sorted([first_swarm, second_swarm])
    assert read_logged_swarms(copies) == {first_swarm}
    assert len(list((copies / "logs").iterdir())) == 4  # the second download added no duplicate
    assert kinswarm.stats(copies).genomes == 6


def test_user_files_and_unsaved_journals_stay_on_the_board(fleet, tmp_path, monkeypatch):
    def fail_to_write(path):
        raise OSError(28, "No space left on device", str(path))

    run_trial(fleet, tmp_path / "trial")
    user_file = fleet.files(fleet.robots[0]) / "ks_notes.log"
    user_file.write_bytes(b"calibration")
    expected_journals = read_journals(fleet)
    with monkeypatch.context() as patch:
        patch.setattr(journal_download, "open_atomic", fail_to_write)
        status = kinswarm.collect(tmp_path / "trial", ports=fleet.robots, journals=True)
    assert all("No space" in download.error for download in status.journals)
    assert read_journals(fleet) == expected_journals
    kinswarm.collect(tmp_path / "trial", ports=fleet.robots, journals=True)
    assert read_journals(fleet) == {user_file: b"calibration"}


def test_live_collect_counts_only_its_own_trial(fleet, tmp_path):
    trial, other = tmp_path / "trial", tmp_path / "other"
    expected_swarm = flash_trial(trial, fleet.robots[0], start=False)
    other_swarm = flash_trial(other, fleet.robots[1], start=False)
    status = kinswarm.collect(trial, ports=fleet.robots, restart=True)
    assert (status.genomes, [robot.swarm for robot in status.robots]) == (3, [expected_swarm])
    assert list(status.other_swarms) == [other_swarm]
    output = run_collect(trial, fleet.robots, "--journals")
    assert "3 genomes of 1 robots, 0 lost" in output and f"--swarm {other_swarm}" in output
    assert f"no journal of this trial. Journals of swarm {other_swarm} remain" in output


def test_losses_are_unknown_for_robots_without_records(fleet, tmp_path):
    flash_trial(tmp_path / "trial", fleet.robots, start=False)
    output = run_collect(tmp_path / "trial", fleet.robots, "--seconds=0")
    assert "losses unknown, 2 robots not heard to finish (2 with no record)" in output
    assert "0 lost" not in output and output.count(" ? ") == 2


def test_journal_that_version_0_1_misfiled_stays_readable(fleet, tmp_path):
    trial = shutil.copytree(DATA_DIRECTORY / "trial-format-1", tmp_path / "trial")
    journal = DATA_DIRECTORY / "robot-format-1" / "ks_3773762B.log"
    shutil.copy(journal, trial / "logs" / "20270104T052052Z-journal-71491E-000000.log")
    status = kinswarm.collect(trial, ports=fleet.robots, journals=True)
    assert (status.genomes, status.other_swarms) == (9, {"3773762B": 3})
    with pytest.warns(UserWarning, match="3773762B"):
        assert kinswarm.load(trial).table == kinswarm.load(DATA_DIRECTORY / "trial-format-1").table
    assert kinswarm.load(trial, swarm="3773762B").table == kinswarm.load(journal).table

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from support.swarms import KINSWARM, SMALL, build_set_options, run_command

import kinswarm
from kinswarm.hostsim.config.presets import PRESETS

LONG_RUN_SETTINGS = {"evolution.generations": 100_000, "seed": 3}


def test_run_shows_progress_bar_on_terminal(tmp_path):
    terminal, stderr = pty.openpty()
    with subprocess.Popen(
        [*KINSWARM, "run", "--out", tmp_path],
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(stderr)
        terminal_output = b""
        with contextlib.suppress(OSError):  # Linux raises EIO when the terminal closes
            while chunk := os.read(terminal, 4096):
                terminal_output += chunk
        stdout = process.stdout.read().decode()
    os.close(terminal)
    assert process.returncode == 0
    assert "━".encode() in terminal_output and b"100/100" in terminal_output
    assert all(word in stdout for word in ("20,000", "survival", "Degree", "Radius", "SF_r"))
    assert 100_000 < (tmp_path / "report.html").stat().st_size < 5_000_000


def test_stats_prints_json(small_run):
    stats = json.loads(run_command("stats", small_run, "--json", check=True).stdout)
    assert (stats["genomes"], stats["founders"], stats["depth"]) == (1000, 40, 24)
    assert len(stats["survival"]) == len(stats["mean_fitness"]) == 25
    assert {"leaves", "max_degree", "mean_degree", "radius", "sf", "sf_r"} < stats.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --out new --set evolution.presure=1", "evolution.pressure"),
        ("run missing.toml --out new", "neither a settings file nor a preset"),
        ("run --out new --threads 0", "threads"),
        ("run --out new --engine micropython", "KINSWARM_MICROPYTHON"),
        ("run --out /dev/null/new", "Not a directory"),
        ("run", "--out"),
        ("run --out=", "A path is empty"),
        ("stats missing", "does not exist"),
        ("stats .", "not a run directory"),
        ("stats . .", "one at a time"),
    ],
)
def test_invalid_arguments_print_error_without_traceback(tmp_path, arguments, message):
    environment = os.environ | {"KINSWARM_MICROPYTHON": "absent"}
    process = run_command(*arguments.split(), cwd=tmp_path, env=environment)
    assert process.returncode != 0 and process.stdout == ""
    assert message in process.stderr and "Traceback" not in process.stderr
    assert not list(tmp_path.iterdir())


def test_run_help_lists_every_preset():
    assert set(PRESETS) < set(run_command("run", "--help", check=True).stdout.split())


def test_commands_import_only_required_libraries(tmp_path):
    def list_imports(*arguments):
        process = run_command(
            *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, check=True
        )
        return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}

    assert "numpy" not in list_imports("--help")
    modules = list_imports("run", "--out", tmp_path, "--no-report", *build_set_options(SMALL))
    assert "numpy" in modules and not modules & {"pandas", "matplotlib", "Cython"}
    assert "pandas" not in list_imports("export", tmp_path, "--out", tmp_path / "tree.csv")


def assert_is_prefix_of_long_run(directory):
    stats = json.loads(run_command("stats", directory, "--json", check=True).stdout)
    assert not stats["finished"] and stats["genomes"] == 200 * (stats["depth"] + 1)
    assert "Unfinished" in run_command("stats", directory).stdout
    expected = kinswarm.simulate(
        settings=LONG_RUN_SETTINGS | {"evolution.generations": stats["depth"] + 1}
    )
    assert pd.read_parquet(directory / "genomes.parquet").equals(expected.table.to_pandas())


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_keeps_completed_generations(tmp_path, stop_signal):
    with subprocess.Popen(
        [*KINSWARM, "run", "--out", tmp_path, *build_set_options(LONG_RUN_SETTINGS)],
        stderr=subprocess.PIPE,
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("genomes.parquet/part-*")):
            time.sleep(0.01)
        process.send_signal(stop_signal)
        stderr = process.communicate(timeout=60)[1].decode()
    assert process.returncode != 0 and "Traceback" not in stderr
    assert stop_signal == signal.SIGKILL or str(tmp_path) in stderr
    assert_is_prefix_of_long_run(tmp_path)
    kinswarm.run(out=tmp_path, settings=SMALL, report=False, overwrite=True)  # no lock is left


def run_with_file_size_limit(max_bytes, directory):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    process = run_command(
        "run", "--out", directory, *build_set_options(LONG_RUN_SETTINGS), preexec_fn=limit_file_size
    )
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert "File too large" in process.stderr and "part-" in process.stderr
    assert not list(directory.rglob("*.partial"))


def test_run_keeps_written_generations_on_full_disk(tmp_path):
    run_with_file_size_limit(700_000, tmp_path)
    assert_is_prefix_of_long_run(tmp_path)
    assert "unfinished" in run_command("export", tmp_path, "--out", tmp_path / "t.csv").stderr
    run_command("report", tmp_path, "--out", tmp_path / "r.html", check=True)
    assert "Unfinished run" in (tmp_path / "r.html").read_text()


def test_run_without_generations_opens(tmp_path):
    run_with_file_size_limit(5000, tmp_path)
    stats = json.loads(run_command("stats", tmp_path, "--json", check=True).stdout)
    assert (stats["finished"], stats["genomes"], stats["radius"]) == (False, 0, None)
    for command_name, name in (("export", "t.csv"), ("export", "t.nwk"), ("report", "r.html")):
        run_command(command_name, tmp_path, "--out", tmp_path / name, check=True)


def test_module_and_script_print_same_version():
    script = subprocess.run(
        [f"{sys.prefix}/bin/kinswarm", "--version"], capture_output=True, text=True, check=True
    )
    assert script.stdout == run_command("--version").stdout == f"kinswarm {kinswarm.__version__}\n"

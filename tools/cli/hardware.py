"""The commands for real and emulated robots."""

import signal
import sys
from contextlib import suppress
from typing import Any

import click

import kinswarm
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.cli.app import app
from kinswarm.tools.cli.options import (
    island_option,
    overwrite_flag,
    seed_option,
    set_option,
)
lazy from kinswarm.hostsim.config.loader import parse_assignments
lazy from kinswarm.tools.cli.swarm_table import CollectionProgress, describe_remaining_journals
lazy from kinswarm.tools.hardware.flash import Flashed
lazy from kinswarm.tools.islands.champions import find_champion

_trial_option = click.option("--out", required=True, metavar="DIR", help="The trial's directory.")
_ports_option = click.option(
    "--port",
    "ports",
    multiple=True,
    metavar="PORT",
    help="A port, or a quoted pattern such as '/dev/ttyUSB*'. May be repeated. "
    "Default: boards found by USB id.",
)


@app.command()
@click.argument("experiment", required=False)
@_trial_option
@_ports_option
@click.option(
    "--gateway", "gateways", multiple=True, metavar="PORT", help="Make this board a gateway."
)
@click.option(
    "--from",
    "start_from",
    metavar="SOURCE",
    help="Start from a run's last genomes, or an islands run's champion.",
)
@click.option("--champion", metavar="DIR", help="Run an islands run's champion, and do not evolve.")
@island_option
@seed_option
@set_option
@click.option("--no-start", is_flag=True, help="Leave the robots still until their next reset.")
@click.option("--bundle", metavar="DIR", help="Write a robot's files here, and touch no board.")
@overwrite_flag
def flash(
    experiment: str | None,
    out: str,
    ports: tuple[str, ...],
    gateways: tuple[str, ...],
    start_from: Any,
    champion: Any,
    island: int | None,
    seed: int | None,
    assignments: tuple[str, ...],
    no_start: bool,
    bundle: str | None,
    overwrite: bool,
) -> None:
    """Put the firmware and an experiment on robots, and start them.

    EXPERIMENT is a TOML file or a robot's preset. Without it, the boards join the trial in DIR.
    """
    settings = parse_assignments(assignments)
    if island is not None:
        if champion is start_from is None:
            raise KinswarmError("--island picks a champion, so it needs --champion or --from.")
        champion, start_from = (
            source and find_champion(source, island) for source in (champion, start_from)
        )
    if bundle is not None:
        if ports or gateways:
            raise KinswarmError("--bundle touches no board, so it takes no --port or --gateway.")
        kinswarm.bundle(
            experiment,
            out=out,
            folder=bundle,
            seed=seed,
            settings=settings,
            start_from=start_from,
            champion=champion,
            overwrite=overwrite,
        )
        print(f"Wrote {bundle}. Copy its files to each robot, main.py last.", file=sys.stderr)
        return
    results = kinswarm.flash(
        experiment,
        out=out,
        ports=ports,
        gateways=gateways,
        seed=seed,
        settings=settings,
        start_from=start_from,
        champion=champion,
        start=not no_start,
        progress=lambda result: print(_describe_flash_result(result, not no_start), flush=True),
    )
    if failure_count := sum(result.error is not None for result in results):
        raise KinswarmError(f"{failure_count} of {len(results)} boards failed. Flash those again.")


def _describe_flash_result(result: Flashed, was_started: bool) -> str:
    if result.error:
        state = f"FAILED. {result.error}"
    elif result.has_finished:
        state = "has finished this trial, and is left as it is. A new run needs a new directory."
    elif result.is_running:
        state = "running."
    elif was_started:
        state = "flashed, but silent so far. Is it switched on, and does its boot.py return?"
    else:
        state = "flashed."
    name = f" {'gateway' if result.is_gateway else 'robot'} {result.robot}" if result.robot else ""
    backup = f" Its replaced files are in {result.backup}." if result.backup else ""
    journals = f" {describe_remaining_journals(result.journal_swarms)}" if result.journals else ""
    return f"{result.port}:{name} {state}{backup}{journals}"


@app.command()
@_trial_option
@_ports_option
@click.option("--seconds", type=float, help="Duration. Default: until the robots have finished.")
@click.option("--journals", is_flag=True, help="Stop the robots, and move this trial's journals.")
@click.option(
    "--restart", is_flag=True, help="First reset the boards, so that they start together."
)
def collect(
    out: str, ports: tuple[str, ...], seconds: float | None, journals: bool, restart: bool
) -> None:
    """Add the lineage that robots and gateways print to a trial's directory. Ctrl-C ends it."""
    with CollectionProgress() as display, suppress(*([] if journals else [KeyboardInterrupt])):
        display.latest_status = kinswarm.collect(
            out,
            ports=ports,
            seconds=seconds,
            journals=journals,
            restart=restart,
            progress=display.show_status,
        )
    if (status := display.latest_status) is None:
        return
    display.print_result(status)
    if failure_count := sum(board.error is not None for board in status.journals):
        raise KinswarmError(f"{failure_count} of {len(status.journals)} boards could not be read.")


@app.command()
@click.argument("experiment", default="alvik")
@click.option("--out", required=True, metavar="DIR", help="For the boards' files and ports.")
@seed_option
@set_option
@click.option("--gateways", type=int, default=0, help="The number of gateway boards.")
@click.option("--speed", type=float, default=1.0, help="How many times faster than real time.")
@click.option("--seconds", type=click.FloatRange(0, 1e9), help="Duration. Default: until Ctrl-C.")
def fleet(
    experiment: str,
    out: str,
    seed: int | None,
    assignments: tuple[str, ...],
    gateways: int,
    speed: float,
    seconds: float | None,
) -> None:
    """Emulate robots: MicroPython processes in the simulated arena, each with a port.

    EXPERIMENT is a TOML file or a robot's preset, by default alvik; or sbot, for a self-assembly
    champion. It prints the ports.
    """
    settings = parse_assignments(assignments)
    boards = kinswarm.fleet(
        experiment, out=out, seed=seed, settings=settings, gateways=gateways, speed=speed
    )
    boards.on_trial_end = lambda message: print(message, flush=True)
    signal.signal(
        signal.SIGHUP, signal.default_int_handler
    )  # removes the ports' symlinks on hangup
    with boards, suppress(KeyboardInterrupt):
        print(*boards.robots, *boards.gateways, sep="\n", flush=True)
        print("The fleet is ready to be flashed. Ctrl-C switches it off.", file=sys.stderr)
        boards.wait(seconds)


@app.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--firmware", metavar="FILE.py", help="The trial's own firmware, which is run here.")
def replay(sources: tuple[str, ...], firmware: str | None) -> None:
    """Run robots' recorded inputs through the compiled firmware, and compare the outputs.

    SOURCE is a trial's directory or a serial log, of robots flashed with board.record_inputs.
    """
    results = kinswarm.replay(sources, firmware=firmware)
    for result in results:
        summary = f"{result.steps:,} steps identical"
        if result.difference:
            summary += f", then DIFFERENT in {result.difference}"
        elif not result.is_whole:
            summary += ", then a line is missing, so the rest cannot be replayed"
        print(f"Swarm {result.swarm}, robot {result.robot}, boot {result.boot}: {summary}.")
    if any(result.difference for result in results):
        raise KinswarmError("The robots and the host differ.")
    if not any(result.steps for result in results):
        raise KinswarmError(
            "No trace has its first lines. Use `collect --restart` or `collect --journals`."
        )

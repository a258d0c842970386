"""The table of robots that `collect` displays."""

import sys

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from kinswarm.tools.hardware.collect import Collection, RobotStatus
from kinswarm.tools.hardware.journal_download import JournalDownload
from kinswarm.tools.progress import ProgressDisplay


class CollectionProgress(ProgressDisplay):
    def __init__(self) -> None:
        super().__init__(refresh_rate=1, is_transient=True)
        self.latest_status: Collection | None = None

    def show_status(self, status: Collection) -> None:
        self.latest_status = status
        self.show(
            lambda: _format_totals(status),
            lambda: Group(Text(_format_totals(status)), _build_table(status)),
        )

    def print_result(self, status: Collection) -> None:
        for board in status.journals:
            print(f"{board.port}: {_describe_download(board)}")
        if status.robots:
            Console(width=None if sys.stdout.isatty() else 200).print(_build_table(status))
        print(_format_totals(status))


def describe_remaining_journals(swarms: list[str]) -> str:
    return (
        f"Journals of swarm {', '.join(swarms)} remain on the board. To move them, run `collect "
        "--journals` with --out set to the directory whose trial.json has that swarm."
    )


def _describe_download(board: JournalDownload) -> str:
    if board.error:
        return f"FAILED. {board.error}"
    text = f"robot {board.robot}, {board.size:,} bytes" if board.size else "no journal"
    if board.remaining_swarms:
        text += "" if board.size else " of this trial"
        text += f". {describe_remaining_journals(board.remaining_swarms)}"
    return text


def _describe_losses(robots: list[RobotStatus]) -> str:
    """Genomes after a robot's last record cannot be counted until its final record arrives."""
    lost_count = sum(robot.lost for robot in robots)
    unfinished_count = sum(not robot.is_finished for robot in robots)
    if robots and not unfinished_count:
        return f"{lost_count:,} lost"
    text = f"at least {lost_count:,} lost" if lost_count else "losses unknown"
    if unfinished_count:
        text += f", {unfinished_count} robots not heard to finish"
    if silent_count := sum(robot.generation is None for robot in robots):
        text += f" ({silent_count} with no record)"
    return text


def _format_lost_count(robot: RobotStatus) -> str:
    if robot.is_finished:
        return str(robot.lost)
    return f"{robot.lost}+" if robot.lost else "?"


def _format_totals(status: Collection) -> str:
    swarm_count = len({robot.swarm for robot in status.robots})
    losses = _describe_losses(status.robots)
    totals = f"{status.genomes:,} genomes of {len(status.robots)} robots, {losses}"
    totals += f", in {swarm_count} separate experiments" if swarm_count > 1 else ""
    totals += f"; ports open: {len(status.ports)}" if not status.journals else ""
    problems = [f"{port}: {reason}" for port, reason in status.problems.items()]
    other_swarms = [
        f"The logs also have {genome_count:,} genomes of another trial, which are not counted. "
        f"Read them with --swarm {swarm}."
        for swarm, genome_count in status.other_swarms.items()
    ]
    return "\n".join([totals, *problems, *other_swarms])


def _build_table(status: Collection) -> Table:
    table = Table("Swarm", "Robot", box=None, pad_edge=False)
    for heading in ("Generation", "Fitness", "Lost", "Last contact"):
        table.add_column(heading, justify="right")
    table.add_column("Port", overflow="fold")
    for robot in status.robots:
        last_contact = "-" if robot.silent_seconds is None else f"{robot.silent_seconds:.0f} s ago"
        table.add_row(
            robot.swarm,
            robot.robot,
            f"{robot.generation or '-'}{' (done)' if robot.is_finished else ''}",
            "-" if robot.fitness is None else f"{robot.fitness:.3f}",
            _format_lost_count(robot),
            last_contact,
            Text(robot.port or "-"),
        )
    return table

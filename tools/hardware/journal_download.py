"""Downloads a trial's journals from robots into its directory."""

import re
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from kinswarm.hostsim.config.boards import BoardSpec
from kinswarm.hostsim.errors import KinswarmError
from kinswarm.tools.hardware.bundle import JOURNAL_SUFFIX, TRACE_SUFFIX
from kinswarm.tools.hardware.connection import connect_board
from kinswarm.tools.hardware.install import read_id, read_verified
from kinswarm.tools.hardware.packer import FILE_PREFIX
from kinswarm.tools.records.trial_directory import generate_log_path
from kinswarm.tools.storage.atomic import open_atomic
from kinswarm.tools.storage.log_files import list_log_files

_JOURNAL_NAME = re.compile(
    rf"{FILE_PREFIX}([0-9A-F]{{8}})(?:{TRACE_SUFFIX})?{re.escape(JOURNAL_SUFFIX)}"
)


@dataclass
class JournalDownload:
    """The result of the download from one board."""

    port: str
    robot: str | None = None
    size: int = 0  # in bytes
    error: str | None = None
    remaining_swarms: list[str] = field(default_factory=list)  # with a journal still on the board


def find_journals(file_names: Iterable[str]) -> dict[str, str]:
    """Return the swarm id of each record journal and trace journal, by file name."""
    return {name: match[1] for name in file_names if (match := _JOURNAL_NAME.fullmatch(name))}


def download_journals(
    directory: Path,
    ports: Sequence[str],
    model: BoardSpec | None,
    swarms: Collection[str],
    *,
    erase: bool,
) -> list[JournalDownload]:
    """Download the journals of `swarms`, or all journals if `swarms` is empty.

    With `erase`, each downloaded journal is removed from its board once its copy is on disk.
    """

    def download_from_board(port: str) -> JournalDownload:
        result = JournalDownload(port)
        try:
            with connect_board(port, model) as board:
                file_names = board.list_files()
                journals = find_journals(file_names)
                result.robot = read_id(board, file_names) if journals else None
                for name in [name for name in journals if not swarms or journals[name] in swarms]:
                    content = read_verified(board, name)
                    _store_journal(directory, f"journal-{result.robot}", content)
                    result.size += len(content)
                    if erase:
                        board.remove(name)
                        del journals[name]
                result.remaining_swarms = sorted(set(journals.values()))
                board.exit_raw_repl()
        except (KinswarmError, OSError) as error:
            result.error = str(error)
        return result

    with ThreadPoolExecutor(len(ports)) as pool:
        return list(pool.map(download_from_board, ports))


def _store_journal(directory: Path, source: str, content: bytes) -> None:
    """Write `content` as a new log, unless an earlier download from `source` is identical."""
    if not any(
        source in log.name and log.read_bytes() == content for log in list_log_files(directory)
    ):
        with open_atomic(generate_log_path(directory, source)) as file:
            file.write(content)

"""Installs the tests' other interpreters, and the boards' type stubs, in .runtimes.

The interpreters are MicroPython's unix and WebAssembly builds, Node.js, and a Python for pygmo.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import rattler

RUNTIMES_DIRECTORY = Path(__file__).resolve().parent.parent / ".runtimes"
MICROPYTHON_PACKAGES = ["micropython 1.29.*", "nodejs 26.*"]
NPM_PACKAGE = "@micropython/micropython-webassembly-pyscript@1.29.0-6"
# pygmo is a test oracle and a benchmark peer. It has no build for Python 3.15.
PYGMO_PYTHON, PYGMO_PACKAGE = "python 3.14.* *_cp314", "pygmo==2.20.*"
# Each has its own `builtins` and `time`, so neither can share a directory with anything else.
STUBS = {
    "esp32": ["micropython-esp32-stubs==1.29.0.post1", "micropython-stdlib-stubs==1.29.0.post2"],
    "microbit": ["micropython-microbit-stubs-en==0.0.1b2"],
}


def install_conda_packages(directory: Path, packages: list[str]) -> None:
    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, directory, show_progress=False)

    asyncio.run(install())


def run_pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def install_micropython(directory: Path, packages: list[str]) -> None:
    *conda_packages, npm_package = packages
    install_conda_packages(directory, conda_packages)
    subprocess.run(
        ["npm", "install", "--no-audit", "--no-fund", "--prefix", directory, npm_package],
        env=os.environ | {"PATH": f"{directory / 'bin'}{os.pathsep}{os.environ['PATH']}"},
        check=True,
    )


def install_pygmo(directory: Path, packages: list[str]) -> None:
    python_package, pygmo_package = packages
    install_conda_packages(directory, [python_package])
    run_pip("--python", directory / "bin/python", "install", pygmo_package)


def install_stubs(directory: Path, packages: list[str]) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    run_pip("install", "--target", directory, *packages)


def ensure_installed(
    install: Callable[[Path, list[str]], None], directory: Path, packages: list[str]
) -> None:
    """Call `install` unless the stamp file in `directory` already lists `packages`."""
    stamp, expected = directory / "installed.txt", "\n".join(packages)
    if not stamp.exists() or stamp.read_text() != expected:
        install(directory, packages)
        stamp.write_text(expected)


def main() -> None:
    ensure_installed(install_micropython, RUNTIMES_DIRECTORY, [*MICROPYTHON_PACKAGES, NPM_PACKAGE])
    ensure_installed(install_pygmo, RUNTIMES_DIRECTORY / "pygmo", [PYGMO_PYTHON, PYGMO_PACKAGE])
    for board, packages in STUBS.items():
        ensure_installed(install_stubs, RUNTIMES_DIRECTORY / "stubs" / board, packages)


if __name__ == "__main__":
    main()

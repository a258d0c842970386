"""A copy of the built package, whose source a test can edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import kinswarm


class PackageCopy:
    def __init__(self, directory):
        self.root = directory / "kinswarm"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(kinswarm.__file__).parent, self.root, ignore=ignore)

    def append_source(self, relative_path, text):
        with (self.root / relative_path).open("a", encoding="utf-8") as file:
            file.write(text)

    def run_python(self, script, **environment):
        """Run `script` in a new process that imports this copy."""
        return subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONPATH": str(self.root.parent)} | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

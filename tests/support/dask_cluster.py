"""A Dask scheduler and workers on the loopback address."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

from distributed import Client

LOOPBACK_OPTIONS = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Cluster(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, scheduler_file = directory, directory / "scheduler.json"
        self.scheduler = self.start_process(
            "scheduler", "--port=0", f"--scheduler-file={scheduler_file}"
        )
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.02)
        self.address = json.loads(scheduler_file.read_text())["address"]
        self.client = self.enter_context(Client(self.address, set_as_default=False))

    def start_process(self, role, *arguments, **options):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.dask_{role}",
            *arguments,
            *LOOPBACK_OPTIONS,
        ]
        process = self.enter_context(
            subprocess.Popen(command, cwd=self.directory, **DISCARD_OUTPUT, **options)
        )
        self.callback(process.kill)
        return process

    def add_worker(self, *arguments, **options):
        scratch_option = f"--local-directory={self.directory}"
        arguments = (self.address, "--no-nanny", "--nthreads=1", scratch_option, *arguments)
        return self.start_process("worker", *arguments, **options)

"""Runs a study on a SLURM cluster. Start it on a login node, in kinswarm's environment:

python examples/slurm.py study.toml --out results --interface ib0 --queue cpu --jobs 8
"""

import argparse

import psutil
from dask.utils import parse_bytes
from dask_jobqueue import SLURMCluster

import kinswarm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", nargs="?", default="paper")
parser.add_argument("--out", required=True)
parser.add_argument(
    "--interface",
    required=True,
    choices=psutil.net_if_addrs(),
    help="the network that this node shares with the compute nodes",
)
parser.add_argument("--queue", help="the SLURM partition")
parser.add_argument("--account", help="the SLURM account that is charged for the jobs")
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=16, help="for each job")
parser.add_argument(
    "--memory",
    type=parse_bytes,
    help="for each job, such as 64GB; its workers share it equally (default: 2GB for each core)",
)
parser.add_argument("--walltime", default="02:00:00")
options = parser.parse_args()

kinswarm.load_study(options.study)  # validate the study before any job is queued
with SLURMCluster(
    queue=options.queue,
    account=options.account,
    cores=options.cores,
    processes=options.cores,  # one thread each, so that no two runs share a GIL or a crash
    memory=f"{options.memory}B" if options.memory else f"{2 * options.cores}GB",
    walltime=options.walltime,
    interface=options.interface,
    scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
) as cluster:
    cluster.scale(jobs=options.jobs)
    results = kinswarm.sweep(options.study, out=options.out, scheduler=cluster)
raise SystemExit(1 if results.failures else 0)

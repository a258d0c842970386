"""The options that several commands share."""

from typing import get_args

import click

from kinswarm.hostsim.engines import Engine

overwrite_flag = click.option("--overwrite", is_flag=True, help="Replace an existing result.")
seed_option = click.option(
    "--seed", type=int, metavar="N", help="Default: a new one, which DIR records."
)
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a setting, such as evolution.pressure=1. May be repeated.",
)
island_option = click.option(
    "--island", type=int, metavar="N", help="Use this island's champion. Default: the best."
)
engine_option = click.option(
    "--engine",
    type=click.Choice(get_args(Engine), case_sensitive=False),
    default="compiled",
    help="The firmware engine. All give the same result.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."
)

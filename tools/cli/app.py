"""The command group. Results go to standard output, and all other messages to standard error."""

from importlib import import_module

import click

import kinswarm

_COMMAND_MODULES = ("trees", "simulation", "hardware", "studies", "islands", "firmware")


class _LazyGroup(click.Group):
    """Imports the command modules, cheapest first, until one registers the requested command."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module_name in _COMMAND_MODULES:
            if cmd_name not in self.commands:
                import_module(f"kinswarm.tools.cli.{module_name}")
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self.get_command(ctx, "")
        return super().list_commands(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(kinswarm.__version__, message="%(prog)s %(version)s")
def app() -> None:
    """Evolve robot swarms with mEDEA, and study their genomes' family trees."""

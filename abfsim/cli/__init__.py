"""The `abfsim` command. Commands import what they need late, so that `--help` is quick."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from ..errors import InputError, InputNote
from ..version import __version__
from . import catalogue, offline, options, runs, studies


class _Commands(click.Group):
    """The commands in their own order, with a suggestion for a misspelt one."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-"):
            from ..checks import choice

            choice("command", args[0], self.commands)
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="abfsim")
def commands() -> None:
    """Simulate reinforcement learning from episode totals, with exact regret."""


for _command in (
    runs.run,
    runs.study,
    runs.report,
    studies.scaling,
    studies.tune,
    studies.compare,
    studies.claims,
    offline.offline,
    catalogue.list_names,
):
    commands.add_command(_command)


def exit_status(arguments: Sequence[str] | None = None) -> int:
    """0 for success, 2 for bad input, 130 for Ctrl-C, and 1 for any other failure."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", InputNote)
            warnings.showwarning = lambda message, *_, **__: options.say_notes([str(message)])
            return commands.main(arguments, "abfsim", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted. With --out, the same command continues from here.", err=True)
        return 130
    except (InputError, OSError, MemoryError) as error:
        click.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        return 2 if isinstance(error, InputError) else 1


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy code page has no β
        sys.stdout.reconfigure(errors="replace")
    status = exit_status()
    if status == 130:  # all is stored, and a thread that is compiling would hold up the exit
        print(end="", flush=True)
        os._exit(status)
    sys.exit(status)

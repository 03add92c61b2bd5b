"""The command list."""

import dataclasses
import inspect
import textwrap
from pathlib import Path
from typing import Any

import click

from ..specs import value_text


@click.command("list")
@click.argument("file", type=click.Path(path_type=Path), metavar="[FILE.py]", required=False)
def list_names(file: Path | None) -> None:
    """Show the environments and algorithms, with their parameters and defaults.

    With a Python file, run it and show the algorithms that it declares.
    """
    if file is None:
        return _echo_built_in()
    from ..algorithms.user_files import all_declared_in

    return _echo_algorithms(all_declared_in(file))


def _echo_built_in() -> None:
    from ..algorithms.registry import ALGORITHMS
    from ..learners.parameters import PARAMETERS
    from ..models.environments import ENVIRONMENTS, REQUIRED, environment_defaults
    from ..offline.parted import fit_offline, parted_defaults

    click.echo(
        "Environments (--env NAME:key=value,…). All also take initial, noise and return_bound."
    )
    for name, builder in ENVIRONMENTS.items():
        defaults = {k: "…" if v is REQUIRED else v for k, v in environment_defaults(name).items()}
        _echo_entry(name, builder, defaults)
    click.echo("\nAlgorithms (--algo NAME:key=value,…). auto is the preset's value for the model.")
    _echo_algorithms(ALGORITHMS)
    click.echo("\nOffline (abfsim offline --algo parted:key=value,…)")
    _echo_entry("parted", fit_offline, parted_defaults())
    click.echo("\nParameters")
    for name, parameter in PARAMETERS.items():
        click.echo(f"  {name:<19}{parameter.metadata['meaning']}")


def _echo_algorithms(algorithms: dict[str, Any]) -> None:
    for name, algorithm in algorithms.items():
        fields = dataclasses.fields(algorithm)
        _echo_entry(
            name, algorithm, {f.name: "auto" if f.default is None else f.default for f in fields}
        )


def _echo_entry(name: str, documented: Any, defaults: dict[str, Any]) -> None:
    summary = (inspect.getdoc(documented) or "").splitlines()[0]
    # A dataclass without a docstring gets its signature as one.
    is_signature = summary.startswith(f"{documented.__name__}(")
    click.echo(f"  {name}" if is_signature else f"  {name:<16} {summary}")
    listed = " ".join(f"{key}={value_text(value)}" for key, value in defaults.items())
    for line in textwrap.wrap(listed, 80):
        click.echo(" " * 19 + line)

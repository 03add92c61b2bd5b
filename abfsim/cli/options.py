"""The options and the output that several commands share."""

import contextlib
import functools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from ..specs import parse_value

if TYPE_CHECKING:
    from ..models.mdp import MDP
    from ..results.result import Result

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_CONNECT_SECONDS = 10
_MOST_NOTES = 10
_PATH = click.Path(path_type=Path)


def value(text: str | None) -> Any:
    return None if text is None else parse_value(text.strip())


def values(text: str | None) -> list[Any] | None:
    return None if text is None else [value(item) for item in text.split(",") if item.strip()]


def count_or_list(text: str) -> Any:
    return values(text) if "," in text else value(text)


def _converted(convert: Callable[[Any], Any]) -> Any:
    return lambda _context, _parameter, text: convert(text)


def number(*names: str, **settings: Any) -> Decorator:
    """An option that the library checks, so that 1e5 is a count and every error reads alike."""
    return click.option(
        *names, metavar="N", callback=_converted(value), show_default=True, **settings
    )


def episodes(default: str | None = None) -> Decorator:
    given = {"default": default} if default else {"required": True}
    return number("--episodes", help="Episodes in each run, such as 1e5.", **given)


def seeds(default: str) -> Decorator:
    return click.option(
        "--seeds",
        default=default,
        metavar="N|A,B,…",
        show_default=True,
        callback=_converted(count_or_list),
        help="A count n for the seeds 0..n-1, or a list.",
    )


def path(name: str, metavar: str, text: str, **settings: Any) -> Decorator:
    return click.option(name, type=_PATH, metavar=metavar, help=text, **settings)


def argument(name: str, metavar: str) -> Decorator:
    return click.argument(name, type=_PATH, metavar=metavar)


def out(
    text: str = "The results folder. The same command continues it.", **settings: Any
) -> Decorator:
    return path("--out", "DIR", text, **settings)


def env(**settings: Any) -> Decorator:
    text = "A name with settings, such as riverswim:states=6, or a .npz, .mat or .csv file."
    settings.setdefault("help", text)
    return click.option("--env", metavar="SPEC", **settings)


def algo(multiple: bool = True) -> Decorator:
    text = "A name or a variant's .py file, with settings, such as repo:eta_policy=10."
    text += " Repeat for more." * multiple
    return click.option("--algo", metavar="SPEC", required=True, multiple=multiple, help=text)


horizon = number("--horizon", help="H, for a model that does not state it.")
band = click.option(
    "--band",
    type=click.Choice(["mean", "quantiles"]),
    help="What figures show of the seeds; by default what suits them.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")


def disturbances(command: Command) -> Command:
    delay = number("--delay", default="0", help="Each total arrives so many episodes late.")
    corrupted = number("--corrupted", default="0", help="So many first totals are mirrored.")
    return delay(corrupted(command))


def execution(command: Command) -> Command:
    """Where the runs execute. The command gets these as one dict, `execution`."""

    @number("--workers", help="Threads; by default one for each usable core.")
    @click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    @click.option("--quiet", is_flag=True, help="Show no progress.")
    @functools.wraps(command)
    def with_execution(
        workers: float | None, scheduler: str | None, quiet: bool, **others: Any
    ) -> Any:
        with _dask_executor(scheduler) as executor:
            settings = {"workers": workers, "executor": executor, "progress": not quiet}
            if "checkpoint_seconds" in others:
                settings["checkpoint_seconds"] = others.pop("checkpoint_seconds")
            return command(execution=settings, **others)

    return with_execution


@contextlib.contextmanager
def _dask_executor(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    from ..checks import optional_module

    distributed = optional_module("distributed", "dask")
    # Dask would log a traceback for a lost connection, which abfsim reports in a sentence.
    for name in ("distributed.client", "distributed.batched", "tornado.application", "asyncio"):
        logging.getLogger(name).disabled = True
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {address} is no address: {error}") from None
    except TypeError as error:  # which is how Dask says that it has none
        raise InputError(f"--scheduler {address} needs a certificate: {error}") from None
    except OSError as error:
        raise OSError(f"no Dask scheduler answers at {address}") from error
    with client:
        yield client.get_executor(pure=False)


def build_env(spec: str, horizon: float | None) -> "MDP":
    from ..studies import grid

    return grid.build_env(*_env_settings(spec, horizon))


def build_instances(spec: str, horizon: float | None, phases: Path | None) -> list[dict[str, Any]]:
    """The arguments of `Experiment` for each of the `instances` that a spec may ask for."""
    from ..studies import grid

    source, settings = _env_settings(spec, horizon)
    instance_of = spec if "instances" in settings else None
    if phases:
        settings["with_rewards"] = phases
    return [
        {"env": grid.build_env(source, settings | instance), "instance_of": instance_of}
        for instance in grid.pop_instances(source, settings)
    ]


def _env_settings(spec: str, horizon: float | None) -> tuple[str, dict[str, Any]]:
    from ..studies import grid

    source, settings = grid.parse_env_spec(spec)
    if horizon is not None and settings.setdefault("horizon", horizon) != horizon:
        raise InputError(f"--horizon {horizon} contradicts --env {spec}")
    return source, settings


def print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=1))


def print_results(results: Sequence["Result"], as_json: bool) -> None:
    from ..reports.tables import summary_record, summary_table
    from ..results.pool import pool

    pools = pool(results)
    if as_json:
        print_json([summary_record(row) | _details(row.results) for row in pools])
        return
    environments = {row.environment for row in pools}
    if len(environments) == 1:
        click.echo(f"{pools[0].environment}\n")
    click.echo(summary_table(pools, with_environment=len(environments) > 1).as_text())
    say_notes(_details(row.results)["advice"] for row in pools)


def _details(results: Sequence["Result"]) -> dict[str, Any]:
    """The parameters of the first of several instances, their first advice, and all failures."""
    return {
        "parameters": results[0].parameters,
        "advice": next(filter(None, (result.advice for result in results)), None),
        "failures": {seed: text for result in results for seed, text in result.failures.items()},
    }


def say_notes(notes: Iterable[str | None]) -> None:
    for text in list(filter(None, notes))[:_MOST_NOTES]:
        click.echo(f"Note: {text}", err=True)


def write_figures(out: Path, figures: dict[str, Any], *others: Path) -> None:
    """`others` were written beside them."""
    from ..figures.style import save_figure

    for name, figure in figures.items():
        save_figure(figure, out / name)
    say_written(*(out / f"{name}.png" for name in figures), *others)


def say_written(*paths: Path) -> None:
    click.echo(f"Wrote {', '.join(map(str, paths))}", err=True)

"""The commands scaling, tune, compare and claims."""

from pathlib import Path
from typing import Any

import click

import abfsim

from . import options


@click.command()
@options.algo()
@options.episodes()
@options.seeds("8")
@options.env(help="Fit the curve on this one instance, in place of the worst case.")
@options.horizon
@click.option("--sweep", metavar="dim|horizon", help="Fit against that size, in place of K.")
@click.option("--values", metavar="A,B,…", help="The sizes of the sweep, or else the gaps.")
@click.option(
    "--family",
    metavar="NAME[:KEY=VALUE,…]",
    help="The instances: gap, phases, hypercube, hidden-door, rare-goal, hidden-slope or "
    "two-cubes. By default gap; in a sweep, two-cubes.",
)
@click.option("--gaps", metavar="A,B,…", help="By default ½, ¼, … down to 1/√K.")
@options.number("--instances", help="Average over this many of the family's seeds.")
@options.number("--fit-from", help="Leave smaller sizes out of the exponent.")
@options.number("--quantile", help="Fit this quantile over the seeds, such as 0.95, not the mean.")
@click.option("--label", metavar="TEXT", multiple=True, help="What to call each --algo, in order.")
@options.disturbances
@options.out()
@options.as_json
@options.execution
def scaling(
    algo: tuple[str, ...],
    label: tuple[str, ...],
    env: str | None,
    horizon: float | None,
    values: str | None,
    gaps: str | None,
    out: Path | None,
    as_json: bool,
    execution: dict[str, Any],
    **settings: Any,
) -> None:
    """Fit the exponent of the worst-case regret in K, d or H."""
    from ..reports.tables import scaling_points_table, scaling_table

    if horizon is not None and env is None:
        raise click.UsageError("--horizon goes with --env. In a family, write horizon=H.")
    model = None if env is None else options.build_env(env, horizon)
    settings |= {"values": options.values(values), "gaps": options.values(gaps)}
    fits = abfsim.scaling(algo, env=model, out=out, labels=label or None, **settings, **execution)
    table = scaling_table(fits)
    if as_json:
        options.print_json(table.records)
    else:
        fitted = f", fitted from {fits[0].fitted_from:,}" if settings["fit_from"] else ""
        title = f"Regret against {fits[0].variable}: {fits[0].setting}{fitted}"
        click.echo(f"{title}\n\n{table.as_text()}")
    options.say_notes(fit.warning for fit in fits)
    if out is not None:
        from ..figures.studies import scaling_figure

        table.write(out / "scaling")
        scaling_points_table(fits).write(out / "scaling-points")
        tables = out / "scaling.csv", out / "scaling-points.csv"
        options.write_figures(out, {"scaling": scaling_figure(fits)}, *tables)


@click.command()
@options.env(required=True)
@options.algo(multiple=False)
@options.horizon
@options.episodes("2e4")
@options.seeds("8")
@options.number("--trials", default="40", help="Settings to try.")
@options.number("--tuning-seeds", default="2", help="Seeds of each trial, apart from --seeds.")
@click.option(
    "--objective", default="regret", metavar="regret|tail", show_default=True, help="What to lower."
)
@options.disturbances
@options.out()
@options.as_json
@options.execution
def tune(
    env: str,
    algo: str,
    horizon: float | None,
    as_json: bool,
    execution: dict[str, Any],
    **settings: Any,
) -> None:
    """Search an algorithm's constants, and report on seeds that the search never saw."""
    from ..algorithms.user_files import FILE_SPEC
    from ..reports.tables import summary_record, summary_table

    tuning = abfsim.tune(options.build_env(env, horizon), algo, **settings, **execution)
    default, tuned = abfsim.pool([tuning.default, tuning.tuned])
    spec = str(tuning.algorithm)
    if is_file := FILE_SPEC.fullmatch(algo):  # a new process would not know the declared name
        spec = is_file[1] + spec.removeprefix(tuning.algorithm.name)
    if as_json:
        results = {"default": summary_record(default), "tuned": summary_record(tuned)}
        return options.print_json({"algo": spec, **results})
    table = summary_table([default, tuned], with_environment=False).as_text()
    return click.echo(f"On held-out seeds:\n\n{table}\n\nUse: --algo {spec}")


@click.command()
@options.argument("old", "OLD")
@options.argument("new", "NEW")
@options.number("--max-slowdown", default="1.1", help="The limit on new over old CPU time.")
@options.number("--max-regret", default="1.1", help="The limit on new over old regret.")
@options.as_json
def compare(as_json: bool, **settings: Any) -> int:
    """Compare two results folders. Exit with 1 if the new one is slower, or has more regret."""
    from ..reports.comparing import changes_table

    comparison = abfsim.compare(**settings)
    if as_json:
        options.print_json(changes_table(comparison.changes).records)
    else:
        click.echo(comparison)
    return int(not comparison.passed)


@click.command()
@options.episodes("1e5")
@options.seeds("8")
@options.out(required=True)
@options.execution
def claims(episodes: Any, seeds: Any, out: Path, execution: dict[str, Any]) -> None:
    """Measure the poster's claims on ensembles, clipping and Hedge, and draw them."""
    from ..figures.studies import comparison_figure, optimism_figure
    from ..reports import tables
    from ..running.scheduler import Execution
    from ..studies.claims import ENSEMBLE_SIZES, measure_claims

    measured = measure_claims(episodes, seeds, out, Execution(**execution))
    pairs = [abfsim.pool(pair[::-1]) for claim in measured.comparisons.values() for pair in claim]
    written = {
        "optimism": tables.optimism_table(ENSEMBLE_SIZES, measured.optimism),
        "claims": tables.comparison_table(pairs),
    }
    for name, table in written.items():
        click.echo(f"{table.as_text()}\n")
        table.write(out / name)
    figures = {"optimism": optimism_figure(ENSEMBLE_SIZES, measured.optimism)}
    names = ("ensemble-re-lsvi", "ensemble-repo", "clipping", "hedge")
    for name, (title, claim) in zip(names, measured.comparisons.items(), strict=True):
        figures[name] = comparison_figure(title, claim)
    options.write_figures(out, figures)

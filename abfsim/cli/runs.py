"""The commands run, study and report."""

import datetime
from pathlib import Path
from typing import Any

import click

import abfsim

from . import options

_checkpoint_seconds = options.number(
    "--checkpoint-seconds", default="10", help="The most work that a killed run loses."
)


@click.command()
@options.env(required=True, multiple=True)
@options.algo()
@options.horizon
@options.episodes()
@options.seeds("1")
@options.out()
@click.option(
    "--diagnostics", is_flag=True, help="Also measure optimism, concentration and epochs."
)
@options.number(
    "--evaluate",
    default="1",
    help="The share of episodes evaluated; below 1, regret is an estimate.",
)
@click.option(
    "--blocks",
    default="flows",
    metavar="flows|exact",
    help="How a held plan's long blocks are drawn; by default as flows, where that is valid.",
)
@options.path(
    "--with-rewards", "FILE.npz", "Rewards that change: arrays named rewards and lengths."
)
@options.disturbances
@click.option("--record", metavar="all|A,B,…", help="The episode counts to record.")
@click.option("--no-figure", is_flag=True, help="With --out, write no figure.")
@options.band
@_checkpoint_seconds
@options.as_json
@options.execution
def run(
    env: tuple[str, ...],
    algo: tuple[str, ...],
    horizon: float | None,
    out: Path | None,
    with_rewards: Path | None,
    record: str | None,
    no_figure: bool,
    band: str | None,
    as_json: bool,
    execution: dict[str, Any],
    **settings: Any,
) -> None:
    """Run algorithms on a model, and print their regret.

    With --out, also write regret.png, regret.pdf and regret.csv there.
    """
    from ..running.api import execute
    from ..running.scheduler import Execution

    algorithms = [abfsim.make_algorithm(spec) for spec in algo]
    points = record if record == "all" else options.values(record)
    experiments = [
        abfsim.Experiment(algorithm=algorithm, record=points, **instance, **settings)
        for spec in env
        for instance in options.build_instances(spec, horizon, with_rewards)
        for algorithm in algorithms
    ]
    results = execute(experiments, out, Execution(**execution))
    options.print_results(results, as_json)
    if out is not None:
        _write_outputs(out, results, not no_figure, band)


def _write_outputs(out: Path, results: list[Any], with_figures: bool, band: str | None) -> None:
    from ..reports.tables import write_curves
    from ..storage.folder import safe_name

    write_curves(out / "regret.csv", results)
    if not with_figures:  # Matplotlib is slow to import
        return options.say_written(out / "regret.csv")
    from ..figures.curves import linear_and_log_figure
    from ..results.result import styles_of

    figures = {"regret": linear_and_log_figure(abfsim.pool(results), styles_of(results), band)}
    for result in [result for result in results if result.diagnostics]:
        name = safe_name(f"diagnostics {result.label} {result.environment}")
        figures[name] = result.plot_diagnostics()
    return options.write_figures(out, figures, out / "regret.csv")


@click.command()
@options.argument("file", "STUDY.toml")
@options.out()
@click.option("--dry-run", is_flag=True, help="Validate, estimate time and memory, and stop.")
@click.option("--no-report", is_flag=True, help="Do not write the report at the end.")
@_checkpoint_seconds
@options.as_json
@options.execution
def study(
    file: Path,
    out: Path | None,
    dry_run: bool,
    no_report: bool,
    as_json: bool,
    execution: dict[str, Any],
) -> int:
    """Run a grid of environments, algorithms, parameters and seeds, and report on it."""
    from ..running.scheduler import Execution
    from ..studies.study import Study

    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    validated = Study.of(file)
    if validated.skipped:
        click.echo(f"Left out, as they do not apply: {'; '.join(validated.skipped)}", err=True)
    if dry_run:
        _print_cost(validated, Execution(**execution), as_json)
        return 0
    results = validated.run(out, Execution(**execution))
    options.print_results(results, as_json)
    if out and not no_report:
        options.say_written(abfsim.report(out, band=validated.band))
    if failed := sum(len(result.failures) for result in results):
        first = next(text for result in results for text in result.failures.values())
        click.echo(f"Error: {failed} run(s) failed, the first with {first}", err=True)
    return int(failed > 0)


def _print_cost(validated: Any, execution: Any, as_json: bool) -> None:
    from ..memory import size_text
    from ..studies.cost import estimate_cost

    cost = estimate_cost(validated, execution)
    if as_json:
        return options.print_json({"experiments": len(validated.experiments), **vars(cost)})
    duration = datetime.timedelta(seconds=max(1, round(cost.core_seconds / cost.workers)))
    return click.echo(
        f"{len(validated.experiments):,} experiments, {cost.runs:,} runs: all valid.\n"
        f"Time: about {duration} on {cost.workers} worker(s), compilation not counted.\n"
        f"Memory: about {size_text(cost.peak_bytes)} for the learners, beside the models."
    )


@click.command()
@options.argument("folder", "DIR")
@options.out("By default DIR/report.")
@click.option("--reference", metavar="LABEL", help="Compare the other learners with this one.")
@options.band
def report(folder: Path, out: Path | None, reference: str | None, band: str | None) -> None:
    """Write figures, tables and one HTML page for a results folder, finished or not."""
    options.say_written(abfsim.report(folder, out, reference=reference, band=band))

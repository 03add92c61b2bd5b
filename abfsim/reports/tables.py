"""The tables that are made from results."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..intervals import mean_and_margin
from ..results.result import Result, result_columns
from ..spreadsheets import write_csv
from ..studies.scaling import Scaling
from ..units import REWARD
from .table_forms import Cell, Table, cell

_COUNTS = {"episodes": cell("episodes", ","), "seeds": cell("seeds")}


def number_text(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _number(name: str, digits: int = 4) -> Cell:
    return lambda record: number_text(record.get(name), digits)


def _interval(mean: str, margin: str) -> Cell:
    return lambda r: number_text(r[mean]) + f" ± {number_text(r[margin], 3)}".removesuffix(" ± -")


def plain(value: Any) -> float | None:
    """A number as JSON can hold it."""
    return float(value) if np.isfinite(value) else None


def summary_record(result: Result) -> dict[str, Any]:
    has_points = bool(len(result.episodes))
    regret, margin = mean_and_margin(result.regret[:, -1]) if has_points else (np.nan, np.nan)
    record = {
        "environment": result.environment,
        "algorithm": result.label,
        "status": "finished" if result.finished else "failed" if result.failures else "unfinished",
        "episodes": int(result.episodes[-1]) if has_points else 0,
        "seeds": len(result.seeds),
        "unit": result.unit,
        "is_estimate": result.is_estimate,
        "regret": plain(regret),
        "regret_margin": plain(margin),
        "tail_regret": plain(mean_and_margin(result.tail_regret)[0]),
        "policy_value": plain(mean_and_margin(result.policy_value)[0]),
        "optimal_value": result.optimal_value,
        "episodes_per_second": plain(result.episodes_per_second),
    }
    if result.is_estimate and has_points:
        errors = result.regret_error[:, -1]
        record["sampling_error"] = float(np.linalg.norm(errors)) / len(errors)
    if result.queries is not None:
        record["queries"] = plain(mean_and_margin(result.queries)[0])
    return record


def summary_table(results: Sequence[Result], with_environment: bool = True) -> Table:
    records = [summary_record(result) for result in results]
    is_estimate = any(result.is_estimate for result in results)
    texts = {
        "environment": with_environment,
        "algorithm": True,
        "status": not all(result.finished for result in results),
        "unit": any(result.unit != REWARD for result in results),
    }
    columns = {name: cell(name) for name, is_shown in texts.items() if is_shown} | _COUNTS
    columns[f"{'estimated ' * is_estimate}regret ± 95%"] = _interval("regret", "regret_margin")
    if is_estimate:
        columns["sampling error"] = lambda r: number_text(r.get("sampling_error", 0.0), 3)
    columns["tail regret"] = cell("tail_regret", ".4f")
    columns |= {"final policy": _number("policy_value"), "V*": _number("optimal_value")}
    if any("queries" in record for record in records):
        columns["queries"] = _number("queries")
    columns["episodes/s"] = _number("episodes_per_second", 3)
    return Table(records, columns, sum(texts.values()))


def paired_record(result: Result, reference: Result) -> dict[str, Any] | None:
    """The difference in regret seed by seed, at the last point that both have reached."""
    seeds = [seed for seed in result.seeds if seed in reference.seeds]
    points = np.intersect1d(result.episodes, reference.episodes)
    if not (seeds and len(points)):
        return None
    own, other = (
        r.regret[[r.seeds.index(seed) for seed in seeds], np.searchsorted(r.episodes, points[-1])]
        for r in (result, reference)
    )
    difference, margin = mean_and_margin(own - other)
    verdict = "worse" if difference > margin else "better" if -difference > margin else "unclear"
    return {
        "environment": result.environment,
        "algorithm": result.label,
        "against": reference.label,
        "verdict": verdict + ("" if result.finished and reference.finished else " (unfinished)"),
        "unit": result.unit,
        "is_estimate": result.is_estimate or reference.is_estimate,
        "episodes": int(points[-1]),
        "seeds": len(seeds),
        "difference": float(difference),
        "margin": plain(margin),
    }


def comparison_table(
    pairs: Sequence[tuple[Result, Result]], with_environment: bool = True
) -> Table:
    records = [record for pair in pairs if (record := paired_record(*pair))]
    texts = ["environment"] * with_environment + ["algorithm", "against", "verdict"]
    estimated = "estimated " if any(record["is_estimate"] for record in records) else ""
    columns = {name: cell(name) for name in texts} | _COUNTS
    columns[f"{estimated}extra regret ± 95%"] = _interval("difference", "margin")
    return Table(records, columns, len(texts))


def write_curves(path: Path, results: Sequence[Result]) -> None:
    """The tidy table: a row for each result, seed and recorded episode count."""
    names = dict.fromkeys(name for result in results for name in result_columns(result))
    write_csv(path, (result_columns(result) for result in results), names)


def scaling_table(fits: Sequence[Scaling]) -> Table:
    records: list[dict[str, Any]] = [
        {
            "algorithm": fit.label,
            "variable": fit.variable,
            "unit": fit.unit,
            "exponent": plain(fit.exponent),
            "low": plain(fit.interval[0]),
            "high": plain(fit.interval[1]),
            "poster_exponent": fit.poster_exponent,
            "warning": fit.warning,
            "last_local_slope": plain(fit.local_slopes[-1]),
            "fitted_from": fit.fitted_from,
        }
        for fit in fits
    ]
    numbers = {"exponent": "exponent", "95% from": "low", "to": "high"}
    numbers |= {"last local slope": "last_local_slope", "poster's bound": "poster_exponent"}
    columns = {header: cell(name, ".3f") for header, name in numbers.items()}
    return Table(records, {"algorithm": cell("algorithm")} | columns, 1)


def scaling_points_table(fits: Sequence[Scaling]) -> Table:
    records: list[dict[str, Any]] = [
        {
            "algorithm": fit.label,
            fit.variable: int(size),
            "regret": plain(fit.regret[place]),
            "low": plain(fit.regret_interval[0, place]),
            "high": plain(fit.regret_interval[1, place]),
            "local_slope": plain(fit.local_slopes[place]),
            "worst_gap": None if fit.worst_gaps is None else plain(fit.worst_gaps[place]),
        }
        for fit in fits
        for place, size in enumerate(fit.sizes)
    ]
    columns = {"algorithm": cell("algorithm"), fits[0].variable: cell(fits[0].variable, ",")}
    columns |= {"regret": cell("regret", ".4g"), "95% from": cell("low", ".4g")}
    columns |= {"to": cell("high", ".4g"), "local slope": cell("local_slope", ".3f")}
    return Table(records, columns | {"worst gap": cell("worst_gap", ".3g")}, 1)


def optimism_table(sizes: Sequence[int], shares: dict[str, Any]) -> Table:
    columns = {"1 − (8/9)^m": 1 - (8 / 9) ** np.array(sizes), **shares}
    records = [
        {"m": size} | {name: float(column[row]) for name, column in columns.items()}
        for row, size in enumerate(sizes)
    ]
    return Table(records, {"m": cell("m")} | {name: cell(name, ".3f") for name in columns}, 0)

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
from .table_forms import Table


def number_text(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def interval_text(mean: float | None, margin: float | None) -> str:
    has_margin = margin is not None and not math.isnan(margin)
    return number_text(mean) + (f" ± {number_text(margin, 3)}" if has_margin else "")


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
        record["sampling_error"] = float(np.linalg.norm(result.regret_error[:, -1])) / len(
            result.seeds
        )
    if result.queries is not None:
        record["queries"] = plain(mean_and_margin(result.queries)[0])
    return record


def summary_table(results: Sequence[Result], with_environment: bool = True) -> Table:
    records = [summary_record(result) for result in results]
    is_estimate = any(result.is_estimate for result in results)
    regret = "estimated regret ± 95%" if is_estimate else "regret ± 95%"
    columns: dict[str, Any] = {
        "environment": with_environment and (lambda r: r["environment"]),
        "algorithm": lambda r: r["algorithm"],
        "status": not all(result.finished for result in results) and (lambda r: r["status"]),
        "unit": any(result.unit != REWARD for result in results) and (lambda r: r["unit"]),
    }
    text_columns = sum(map(bool, columns.values()))
    columns |= {
        "episodes": lambda r: f"{r['episodes']:,}",
        "seeds": lambda r: str(r["seeds"]),
        regret: lambda r: interval_text(r["regret"], r["regret_margin"]),
        "sampling error": is_estimate and (lambda r: number_text(r.get("sampling_error", 0.0), 3)),
        "tail regret": lambda r: "-" if r["tail_regret"] is None else f"{r['tail_regret']:.4f}",
        "final policy": lambda r: number_text(r["policy_value"]),
        "V*": lambda r: number_text(r["optimal_value"]),
        "queries": any("queries" in r for r in records)
        and (lambda r: number_text(r.get("queries"))),
        "episodes/s": lambda r: number_text(r["episodes_per_second"], 3),
    }
    shown = {name: cell for name, cell in columns.items() if cell}
    rows = [[cell(record) for cell in shown.values()] for record in records]
    return Table(records, list(shown), rows, text_columns)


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
    rows = [
        [
            *(record[name] for name in texts),
            f"{record['episodes']:,}",
            str(record["seeds"]),
            interval_text(record["difference"], record["margin"]),
        ]
        for record in records
    ]
    header = [*texts, "episodes", "seeds", f"{estimated}extra regret ± 95%"]
    return Table(records, header, rows, len(texts))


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
        }
        for fit in fits
    ]
    numbers = ("exponent", "low", "high", "poster_exponent")
    rows = [
        [r["algorithm"], *("-" if r[n] is None else f"{r[n]:.3f}" for n in numbers)]
        for r in records
    ]
    return Table(records, ["algorithm", "exponent", "95% from", "to", "poster's bound"], rows, 1)


def optimism_table(sizes: Sequence[int], shares: dict[str, Any]) -> Table:
    columns = {"1 − (8/9)^m": 1 - (8 / 9) ** np.array(sizes), **shares}
    records = [
        {"m": size} | {name: float(column[row]) for name, column in columns.items()}
        for row, size in enumerate(sizes)
    ]
    rows = [[str(record["m"]), *(f"{record[name]:.3f}" for name in columns)] for record in records]
    return Table(records, ["m", *columns], rows, 0)

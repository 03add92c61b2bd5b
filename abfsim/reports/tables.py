"""The tables that are made from results."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats

from ..intervals import mean_and_margin, share_interval
from ..results.pool import Pool, instance_keys
from ..results.result import Result, result_columns
from ..spreadsheets import write_csv
from ..studies.scaling import Scaling
from ..units import REWARD
from .table_forms import Cell, Table, cell


def number_text(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _number(name: str, digits: int = 4) -> Cell:
    return lambda record: number_text(record.get(name), digits)


def interval_text(mean: float | None, margin: float | None) -> str:
    """mean ± margin. Both end at the margin's second digit, unless that makes one very long."""
    if mean is None or margin is None:
        return number_text(mean)
    if not max(1e-4 * abs(mean), 1e-4) <= margin < 1e8:
        return f"{number_text(mean)} ± {number_text(margin, 3)}"
    decimals = max(0, 1 - math.floor(math.log10(margin)))
    return f"{round(mean, decimals) + 0.0:,.{decimals}f} ± {margin:,.{decimals}f}"  # never -0


def _interval(mean: str, margin: str) -> Cell:
    return lambda record: interval_text(record.get(mean), record.get(margin))


def plain(value: Any) -> float | None:
    """A number as JSON can hold it."""
    return float(value) if np.isfinite(value) else None


def _sizes(pool: Pool, instances: int, seeds: int) -> dict[str, int]:
    return ({"instances": instances} if len(pool.results) > 1 else {}) | {"seeds": seeds}


def _count_columns(records: Sequence[dict[str, Any]]) -> dict[str, Cell]:
    columns = {"episodes": cell("episodes", ",")}
    if any("instances" in record for record in records):
        columns["instances"] = lambda record: str(record.get("instances", 1))
    return columns | {"seeds": cell("seeds")}


def _mean(values: Floats) -> float | None:
    return plain(values.mean(axis=1).mean()) if values.size else None


def _stalls(pool: Pool) -> dict[str, Any]:
    flags = np.ma.compressed(pool.stalled)
    low, high = share_interval(count := int(flags.sum()), len(flags))
    return {"runs": len(flags), "stalled": count, "stalled_low": low, "stalled_high": high}


def _stalls_text(record: dict[str, Any]) -> str:
    ends = record["stalled_low"], record["stalled_high"]
    low, high = (float(f"{100 * end:.2g}") for end in ends)
    return f"{record['stalled']}/{record['runs']} ({low:g}–{high:g}%)" if record["runs"] else "-"


def summary_record(pool: Pool) -> dict[str, Any]:
    has_points = bool(len(pool.episodes))
    regret, margin = mean_and_margin(pool.regret[..., -1]) if has_points else (np.nan, np.nan)
    has_failed = any(result.failures for result in pool.results)
    record = {
        "environment": pool.environment,
        "algorithm": pool.label,
        "status": "finished" if pool.finished else "failed" if has_failed else "unfinished",
        "episodes": int(pool.episodes[-1]) if has_points else 0,
        **_sizes(pool, len(pool.instances), len(pool.seeds)),
        "unit": pool.unit,
        "is_estimate": pool.is_estimate,
        "regret": plain(regret),
        "regret_margin": plain(margin),
        "tail_regret": _mean(pool.tail_regret),
        "late_loss": _mean(pool.late_loss),
        **_stalls(pool),
        "policy_value": _mean(pool.policy_value),
        "optimal_value": pool.optimal_value,
        "episodes_per_second": plain(pool.episodes_per_second),
    }
    if pool.is_estimate and has_points:
        # The instances of one seed sample the same episodes, so their errors may add up.
        errors = pool.regret_error[..., -1].mean(axis=0)
        record["sampling_error"] = float(np.linalg.norm(errors)) / len(errors)
    if pool.rewards_change and has_points:
        dynamic = map(plain, mean_and_margin(pool.dynamic_regret[..., -1]))
        record |= zip(("dynamic_regret", "dynamic_margin"), dynamic, strict=True)
    if pool.queries is not None:
        record["queries"] = _mean(pool.queries)
    return record


def summary_table(pools: Sequence[Pool], with_environment: bool = True) -> Table:
    records = [summary_record(pool) for pool in pools]
    is_estimate = any(pool.is_estimate for pool in pools)
    texts = {
        "environment": with_environment,
        "algorithm": True,
        "status": not all(pool.finished for pool in pools),
        "unit": any(pool.unit != REWARD for pool in pools),
    }
    columns = {name: cell(name) for name, is_shown in texts.items() if is_shown}
    columns |= _count_columns(records)
    columns[f"{'estimated ' * is_estimate}regret ± 95%"] = _interval("regret", "regret_margin")
    if any(pool.rewards_change for pool in pools):
        columns["dynamic regret"] = _interval("dynamic_regret", "dynamic_margin")
    if is_estimate:
        columns["sampling error"] = lambda r: number_text(r.get("sampling_error", 0.0), 3)
    columns["tail regret"] = cell("tail_regret", ".4f")
    columns |= {"late loss": _number("late_loss", 3), "stalled (95%)": _stalls_text}
    columns |= {"final policy": _number("policy_value"), "V*": _number("optimal_value")}
    if any("queries" in record for record in records):
        columns["queries"] = _number("queries")
    columns["episodes/s"] = _number("episodes_per_second", 3)
    return Table(records, columns, sum(texts.values()))


def by_environment_table(pools: Sequence[Pool]) -> Table:
    """The final regrets, with a row for each learner and a column for each environment."""
    records: dict[tuple[str, int], dict[str, Any]] = {}
    seen = collections.Counter[tuple[str, str]]()
    columns = {"algorithm": cell("algorithm")}
    for pool in pools:
        title = axis_title(pool)
        seen[pool.label, title] += 1  # algorithms that share a label keep their own rows
        record = records.setdefault(
            (pool.label, seen[pool.label, title]), {"algorithm": pool.label}
        )
        names = f"regret on {title}", f"margin on {title}"
        columns[title] = _interval(*names)
        if pool.finished:
            record |= zip(names, map(plain, mean_and_margin(pool.regret[..., -1])), strict=True)
    return Table(list(records.values()), columns, 1)


def axis_title(pool: Pool) -> str:
    return pool.environment + ("" if pool.unit == REWARD else f" (in {pool.unit})")


def paired_record(pool: Pool, reference: Pool) -> dict[str, Any] | None:
    """The difference in regret run by run, at the last point that both have reached."""
    seeds = [seed for seed in pool.seeds if seed in reference.seeds]
    shared = set(instance_keys(reference))
    instances = [key for key in instance_keys(pool) if key in shared]
    points = np.intersect1d(pool.episodes, reference.episodes)
    if not (seeds and instances and len(points)):
        return None

    def finals(side: Pool) -> Any:
        runs = np.ix_(
            list(map(instance_keys(side).index, instances)), list(map(side.seeds.index, seeds))
        )
        return side.regret[..., side.episodes.searchsorted(points[-1])][runs]

    difference, margin = mean_and_margin(finals(pool) - finals(reference))
    verdict = "worse" if difference > margin else "better" if -difference > margin else "unclear"
    return {
        "environment": pool.environment,
        "algorithm": pool.label,
        "against": reference.label,
        "verdict": verdict + ("" if pool.finished and reference.finished else " (unfinished)"),
        "unit": pool.unit,
        "is_estimate": pool.is_estimate or reference.is_estimate,
        "episodes": int(points[-1]),
        **_sizes(pool, len(instances), len(seeds)),
        "difference": float(difference),
        "margin": plain(margin),
    }


def comparison_table(pairs: Sequence[Sequence[Pool]], with_environment: bool = True) -> Table:
    records = [record for pair in pairs if (record := paired_record(*pair))]
    texts = ["environment"] * with_environment + ["algorithm", "against", "verdict"]
    estimated = "estimated " if any(record["is_estimate"] for record in records) else ""
    columns = {name: cell(name) for name in texts} | _count_columns(records)
    columns[f"{estimated}extra regret ± 95%"] = _interval("difference", "margin")
    return Table(records, columns, len(texts))


def ranged_record(name: str, ratio: Sequence[float]) -> dict[str, Any]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(plain, ratio), strict=True))


def ranged(name: str, form: str = ".2f") -> Cell:
    """A record's value, and in brackets its `_low` and `_high` if it has them."""
    value, low, high = (cell(name + end, form) for end in ("", "_low", "_high"))
    return lambda r: value(r) + f" [{low(r)}, {high(r)}]" * (r[f"{name}_low"] is not None)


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
    numbers |= {"last local slope": "last_local_slope", "poster's exponent": "poster_exponent"}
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
            "near_uniform": bool(fit.near_uniform[place]),
        }
        for fit in fits
        for place, size in enumerate(fit.sizes)
    ]
    columns = {"algorithm": cell("algorithm"), fits[0].variable: cell(fits[0].variable, ",")}
    columns |= {"regret": cell("regret", ".4g"), "95% from": cell("low", ".4g")}
    columns |= {"to": cell("high", ".4g"), "local slope": cell("local_slope", ".3f")}
    columns["worst gap"] = cell("worst_gap", ".3g")
    if any(fit.near_uniform.any() for fit in fits):
        columns["near uniform"] = lambda record: "yes" if record["near_uniform"] else "no"
    return Table(records, columns, 1)


def optimism_table(sizes: Sequence[int], shares: dict[str, Any]) -> Table:
    columns = {"1 − (8/9)^m": 1 - (8 / 9) ** np.array(sizes), **shares}
    records = [
        {"m": size} | {name: float(column[row]) for name, column in columns.items()}
        for row, size in enumerate(sizes)
    ]
    return Table(records, {"m": cell("m")} | {name: cell(name, ".3f") for name in columns}, 0)

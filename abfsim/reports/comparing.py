"""A regression test: the regret and the CPU time of the same experiments, before and after."""

import collections
import itertools
import json
import math
import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from abfsim_kernels.arrays import Floats

from .. import checks
from ..errors import InputError, note
from ..files.results import load
from ..intervals import mean_and_margin
from ..results.labels import learner_key
from ..results.pool import Pool, pool
from ..results.result import Result, description_of
from .table_forms import Table, cell
from .tables import ranged, ranged_record

Side = checks.AnyPath | Result | Pool | Iterable[Result | Pool]

_FALSE_ALARM = 0.05  # for all the ratios of one comparison together
_ROUNDING = 1e-9
_MOST_NAMED = 4


class Ratio(NamedTuple):
    """The new mean over the old one, and the ends of its interval, which a single run lacks."""

    value: float
    low: float
    high: float

    def exceeds(self, limit: float) -> bool:
        """Whether it is above the limit, and above 1 by more than its noise."""
        return self.value > limit and self.low > 1


@dataclass(frozen=True)
class Change:
    """One experiment, before and after.

    Attributes
    ----------
    environment, old_label, label : str
    episodes, runs : int
        Where the regrets were read, and how many runs of each side count.
    regret, time : (value, low, high)
        New over old. `time` is None where `why_no_time` says so.
    failures : tuple of str
        Of "regret" and "time", those that exceed both their limit and their noise.
    """

    environment: str
    old_label: str
    label: str
    episodes: int
    runs: int
    regret: Ratio
    time: Ratio | None
    why_no_time: str | None
    failures: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. It is true if it has `passed`, and prints as a table.

    Attributes
    ----------
    changes : list
        One for each experiment that both sides have. Its `regret` and `time` are ratios of new to
        old, each with a `value`, a `low` and a `high`. `failures` names those that fail.
    unpaired : list of str
        The experiments that only one side has.

    See `compare` for an example.
    """

    changes: list[Change]
    unpaired: list[str]

    @property
    def passed(self) -> bool:
        """Whether no experiment has become slower or worse beyond its limit."""
        return not any(change.failures for change in self.changes)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [changes_table(self.changes).as_text(), ""]
        lines += dict.fromkeys(f"{c.why_no_time}." for c in self.changes if c.why_no_time)
        return "\n".join([*lines, "Passed." if self.passed else "Failed."])


def compare(old: Side, new: Side, max_slowdown: float = 1.1, max_regret: float = 1.1) -> Comparison:
    """Test whether a change has made some experiments slower, or has raised their regret.

    Experiments are paired by their model and label. If each side has just one left on a model,
    those two are paired, whatever their labels. A ratio fails if it is above its limit, and its
    interval lies above 1. The intervals are wide enough that noise alone does that to at most one
    comparison in twenty.

    Parameters
    ----------
    old, new : a results folder, a result, or a list of results
    max_slowdown, max_regret : float
        The limits on the new mean CPU time and regret, as multiples of the old.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> env = abfsim.make_env("gap", gap=0.5)
    >>> learning, guessing = (abfsim.run(env, name, 2000, 4) for name in ("re-lsvi", "uniform"))
    >>> abfsim.compare(learning, guessing).passed
    False
    """
    limits = {"regret": checks.number("max_regret", max_regret, least=1)}
    limits["time"] = checks.number("max_slowdown", max_slowdown, least=1)
    pairs, unpaired = _paired(_pools(old, "old"), _pools(new, "new"))
    if not pairs:
        raise InputError(f"the two sides have no experiment in common: {_some(unpaired)}")
    if unpaired:
        note(f"{len(unpaired)} experiment(s) were not compared: {_some(unpaired)}")
    tail = _FALSE_ALARM / (len(limits) * len(pairs))
    return Comparison([_change(*pair, limits, tail) for pair in pairs], unpaired)


def changes_table(changes: Sequence[Change]) -> Table:
    records = [
        {"environment": change.environment, "old": change.old_label, "new": change.label}
        | {"failures": list(change.failures), "episodes": change.episodes, "runs": change.runs}
        | ranged_record("regret", change.regret)
        | ranged_record("time", change.time or (math.nan,) * 3)
        | {"why_no_time": change.why_no_time}
        for change in changes
    ]

    def verdict(record: dict[str, Any]) -> str:
        return "more " + " and ".join(record["failures"]) if record["failures"] else "passed"

    def algorithm(record: dict[str, Any]) -> str:
        return " → ".join(dict.fromkeys([record["old"], record["new"]]))

    columns = {"environment": cell("environment"), "algorithm": algorithm, "verdict": verdict}
    columns |= {"episodes": cell("episodes", ","), "runs": cell("runs")}
    columns |= {"regret, new/old": ranged("regret"), "CPU time, new/old": ranged("time")}
    return Table(records, columns, 3)


def _some(names: list[str]) -> str:
    return "; ".join(names[:_MOST_NAMED] + ["…"] * (len(names) > _MOST_NAMED))


def _pools(side: Side, name: str) -> list[Pool]:
    if isinstance(side, str | os.PathLike):
        side = load(side)
    pools = pool(side if isinstance(side, Iterable) else [side])
    for result in (result for pooled in pools for result in pooled.results):
        if not result.finished:
            cause = next(iter(result.failures.values()), "repeat its command to finish it")
            raise InputError(
                f"the {name} {result.label} on {result.environment} is unfinished: {cause}"
            )
    return pools


def _models(pooled: Pool) -> list[str]:
    """For each instance, all that sets the task. Names do not, since models share a default one."""
    tasks = (
        [own.model, own.unit, *map(own.options.get, ("features", "delay", "corrupted"))]
        for own in map(description_of, pooled.results)
    )
    return [json.dumps(task, sort_keys=True) for task in tasks]


def _paired(old: list[Pool], new: list[Pool]) -> tuple[list[tuple[Pool, Pool]], list[str]]:
    """The pairs, and the names of what is left. Each round asks less of the labels."""
    partners: dict[Pool, Pool] = {}
    for label_of in (operator.attrgetter("label"), _learner, None):
        groups: dict[Any, tuple[list[Pool], ...]] = collections.defaultdict(lambda: ([], []))
        taken = {*partners, *partners.values()}
        for side, pools in enumerate((old, new)):
            for own in itertools.filterfalse(taken.__contains__, pools):
                groups[frozenset(_models(own)), label_of and label_of(own)][side].append(own)
        for before, after in groups.values():
            if len(before) == len(after) and (label_of or len(before) == 1):
                partners.update(zip(before, after, strict=True))
    taken = {*partners, *partners.values()}
    left = [
        f"only the {side} side has {own.label} on {own.environment}"
        for side, pools in (("old", old), ("new", new))
        for own in pools
        if own not in taken
    ]
    return [(own, partners[own]) for own in old if own in partners], left


def _learner(pooled: Pool) -> str:
    return learner_key(description_of(pooled.results[0]))


def _change(old: Pool, new: Pool, limits: dict[str, float], tail: float) -> Change:
    name = f"{new.label} on {new.environment}"
    if not len(points := np.intersect1d(old.episodes, new.episodes)):
        raise InputError(f"{name} has no recorded episode count that both sides share")
    by_model = dict(zip(_models(new), new.results, strict=True))
    instances = [(own, by_model[key]) for key, own in zip(_models(old), old.results, strict=True)]
    regrets, times = _by_run(instances, points[-1])
    ratios, why_no_time = {"regret": _ratio(regrets, tail)}, None
    if np.isnan(times).any():
        why_no_time = "Results of an earlier format have no CPU time, so only their regret counts"
    elif any(a.planned_episodes != b.planned_episodes for a, b in instances):
        why_no_time = "CPU times are compared only where both sides played the same episodes"
    elif not times[0].any():
        why_no_time = f"The old {old.label} took no measurable time"
    else:
        ratios["time"] = _ratio(times, tail)
    for what, ratio in ratios.items():
        if ratio.value > limits[what] and math.isnan(ratio.low):
            raise InputError(
                f"{name} has {ratio.value:.3g} times the {what}, but a single run cannot tell that "
                "from noise. Give both sides more seeds"
            )
    return Change(
        new.environment,
        old.label,
        new.label,
        int(points[-1]),
        regrets[0].size,
        ratios["regret"],
        ratios.get("time"),
        why_no_time,
        tuple(what for what, ratio in ratios.items() if ratio.exceeds(limits[what])),
    )


def _by_run(instances: Sequence[Sequence[Result]], episodes: int) -> Floats:
    """[regret or time, side, instance, run]. Equal seeds are paired, and then the others."""
    count, found = min(len(result.seeds) for pair in instances for result in pair), []
    for pair in instances:
        shared = set(pair[0].seeds) & set(pair[1].seeds)
        for result in pair:
            rows = np.lexsort((result.seeds, [seed not in shared for seed in result.seeds]))[:count]
            regrets = result.regret[rows, result.episodes.searchsorted(episodes)]
            found.append([regrets, result.cpu_seconds[rows]])
    return np.reshape(found, (len(instances), 2, 2, count)).transpose(2, 1, 0, 3)


def _ratio(sides: Floats, tail: float) -> Ratio:
    """1 plus the mean difference in units of the old mean, which may be a negative regret."""
    old, new = sides
    difference, margin = mean_and_margin(new - old, tail)
    unit = max(abs(old.mean()), _ROUNDING)
    value, reach = float(1 + difference / unit), float(margin / unit)
    return Ratio(value, value - reach, value + reach)

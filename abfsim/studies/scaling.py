"""Measuring how regret grows with K, d or H."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from .. import checks
from ..algorithms.registry import as_algorithm
from ..errors import InputError
from ..learners.settings import Algorithm
from ..models.environments import make_env
from ..models.mdp import MDP
from ..results.result import Result
from ..running.api import execute
from ..running.experiment import Experiment
from ..running.scheduler import Execution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEPS = {"dim": (2, 4, 8, 16), "horizon": (2, 4, 8, 16)}
# From the bounds √(d⁵H⁷K), √(d⁵H⁹K) and √(S⁴A³H⁷K).
_POSTER_EXPONENTS = {
    "re-lsvi": {"episodes": 0.5, "dim": 2.5, "horizon": 3.5},
    "repo": {"episodes": 0.5, "dim": 2.5, "horizon": 4.5},
    "repo-tabular": {"episodes": 0.5, "horizon": 3.5},
}
_BOOTSTRAP_SAMPLES = 2000
_FIRST_FITTED = 1000
_SWEEP_INSTANCES = 4


@dataclass(frozen=True, eq=False)
class Scaling:
    """One algorithm's regret against a size, with the fitted slope on logarithmic axes.

    Attributes
    ----------
    variable : {"episodes", "dim", "horizon"}
    setting : str
        On which instances the regret was measured.
    sizes, regret : ndarray [n]
    exponent : float
    interval : (float, float)
        95%, by a bootstrap over the seeds.
    poster_exponent : float or None
        That of the poster's upper bound.
    worst_gaps : ndarray [n] or None
        In a worst-case study, the gap with the largest mean regret at each K.
    warning : str or None
    """

    label: str
    unit: str
    variable: str
    setting: str
    sizes: Ints
    regret: Floats
    exponent: float
    interval: tuple[float, float]
    poster_exponent: float | None
    worst_gaps: Floats | None
    warning: str | None

    def plot(self) -> "Figure":
        from ..figures.studies import scaling_figure

        return scaling_figure([self])


def scaling(
    algorithms: Algorithm | str | Sequence[Algorithm | str],
    episodes: int | float,
    seeds: int | Iterable[int] = 8,
    *,
    env: MDP | None = None,
    sweep: str | None = None,
    values: Sequence[float] | None = None,
    out: checks.AnyPath | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> list[Scaling]:
    """Fit each algorithm's regret exponent.

    By default it is the worst case in K: at each K, the largest mean regret over a grid of
    `gap` instances. On one instance regret turns logarithmic, which hides the rate.

    Parameters
    ----------
    env : MDP
        Fit the curve on this one instance instead.
    sweep : {"dim", "horizon"}
        Fit the final regret against that size of `random-linear` instead.
    values : list
        The gaps, by default ½, ¼, … down to 1/√K; or the sizes of the sweep.
    """
    listed = [algorithms] if isinstance(algorithms, str | Algorithm) else algorithms
    settings, count = [as_algorithm(algorithm) for algorithm in listed], checks.episodes(episodes)
    seeds = checks.seeds(seeds)
    if env is not None and (sweep or values):
        raise InputError("env fixes the instance, so it goes with neither sweep nor values")
    design: _Design = _Sweep(sweep, values, count) if sweep else _Curves(env, values, count)
    by_algorithm = [design.experiments(algorithm, seeds) for algorithm in settings]
    experiments = [experiment for own in by_algorithm for experiment in own]
    results = iter(execute(experiments, out, Execution(workers, executor, progress)))
    return [
        _fit(design, algorithm, [next(results) for _ in own])
        for algorithm, own in zip(settings, by_algorithm, strict=True)
    ]


class _Curves:
    """Regret against K: the largest over a grid of gaps, or that of one instance."""

    variable = "episodes"

    def __init__(self, env: MDP | None, gaps: Sequence[float] | None, episodes: int) -> None:
        checks.whole_number("episodes", episodes, least=100)
        steps = [digit * 10**power for power in range(16) for digit in (1, 2, 5)]
        first = min(_FIRST_FITTED, episodes // 10)
        self.sizes = np.array([size for size in steps if first <= size < episodes] + [episodes])
        self.gaps: list[float] | None = None
        if env is not None:
            self.envs, self.setting = [env], env.name
            return
        halvings = range(1, math.ceil(math.log2(episodes) / 2) + 1)
        self.gaps = sorted(checks.number("gap", g) for g in gaps or [2.0**-n for n in halvings])
        self.envs = [make_env("gap", gap=gap) for gap in self.gaps]
        self.setting = "worst case over the gaps"

    def experiments(self, algorithm: Algorithm, seeds: Sequence[int]) -> list[Experiment]:
        if getattr(algorithm, "preset", None) == "theory":  # its constants depend on K
            return [
                Experiment(env, algorithm, count, seeds, label=f"{algorithm}, K={count}")
                for env in self.envs
                for count in self.sizes.tolist()
            ]
        grids = [_grid(algorithm, "gap", "gap", gap) for gap in self.gaps] if self.gaps else [{}]
        return [
            Experiment(env, algorithm, int(self.sizes[-1]), seeds, grid=grid)
            for env, grid in zip(self.envs, grids, strict=True)
        ]

    def regrets(self, results: list[Result]) -> Floats:
        """[instance, size, seed]."""
        if len(results) > len(self.envs):
            finals = np.array([result.regret[:, -1] for result in results])
            return finals.reshape(len(self.envs), len(self.sizes), -1)
        return np.array([r.regret[:, np.searchsorted(r.episodes, self.sizes)].T for r in results])


class _Sweep:
    """The final regret against a size of `random-linear`, averaged over a few instances."""

    gaps = None

    def __init__(self, variable: str, sizes: Sequence[float] | None, episodes: int) -> None:
        self.variable, self._episodes = checks.choice("sweep", variable, SWEEPS), episodes
        self.sizes = np.unique(
            [checks.whole_number(variable, n, 2) for n in sizes or SWEEPS[variable]]
        )
        if len(self.sizes) < 2:
            raise InputError("a sweep needs at least two different values")
        self.setting = f"random-linear, mean of {_SWEEP_INSTANCES} instances, K={episodes:,}"

    def experiments(self, algorithm: Algorithm, seeds: Sequence[int]) -> list[Experiment]:
        return [
            Experiment(
                make_env("random-linear", seed=instance, **{self.variable: size}),
                algorithm,
                self._episodes,
                seeds,
                grid=_grid(algorithm, f"random-linear:seed={instance}", self.variable, size),
            )
            for size in self.sizes.tolist()
            for instance in range(_SWEEP_INSTANCES)
        ]

    def regrets(self, results: list[Result]) -> Floats:
        finals = np.array([result.regret[:, -1] for result in results])
        return finals.reshape(1, len(self.sizes), _SWEEP_INSTANCES, -1).mean(axis=2)


_Design = _Curves | _Sweep


def _grid(algorithm: Algorithm, family: str, key: str, value: float) -> dict[str, Any]:
    return {"environment": family, f"env {key}": value, "algorithm": str(algorithm)}


def worst_case_slope(sizes: Ints, regrets: Floats) -> float:
    """Of the largest mean regret, on logarithmic axes. `regrets` is [instance, size, seed]."""
    worst = regrets.mean(axis=2).max(axis=0)
    return float(np.polyfit(np.log(sizes), np.log(worst), 1)[0]) if worst.min() > 0 else math.nan


def _fit(design: _Design, algorithm: Algorithm, results: list[Result]) -> Scaling:
    regrets = design.regrets(results)
    seeds, means = regrets.shape[2], regrets.mean(axis=2)
    draws = np.random.default_rng(0).integers(seeds, size=(_BOOTSTRAP_SAMPLES, seeds))
    slopes = [worst_case_slope(design.sizes, regrets[:, :, draw]) for draw in draws]
    low, high = np.percentile(slopes, [2.5, 97.5]) if seeds > 1 else (math.nan, math.nan)
    worst_gaps = None if design.gaps is None else np.array(design.gaps)[means.argmax(axis=0)]
    return Scaling(
        str(algorithm),
        results[0].unit,
        design.variable,
        design.setting,
        design.sizes,
        regret=means.max(axis=0),
        exponent=worst_case_slope(design.sizes, regrets),
        interval=(float(low), float(high)),
        poster_exponent=_POSTER_EXPONENTS.get(algorithm.name, {}).get(design.variable),
        worst_gaps=worst_gaps,
        warning=_edge_warning(design, str(algorithm), worst_gaps),
    )


def _edge_warning(design: _Design, label: str, worst_gaps: Floats | None) -> str | None:
    if worst_gaps is None or design.gaps is None:
        return None
    for edge, name in ((design.gaps[0], "smallest"), (design.gaps[-1], "largest")):
        if len(sizes := design.sizes[worst_gaps == edge]):
            where = (
                "every K" if len(sizes) == len(worst_gaps) else f"K = {', '.join(map(str, sizes))}"
            )
            return (
                f"{label}: at {where} the worst gap is the grid's {name}, {edge:g}, so a worse "
                "one may lie beyond it."
            )
    return None

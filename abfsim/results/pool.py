"""One algorithm's results on several instances, as one curve and one row."""

import collections
import functools
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats, Ints

from ..errors import InputError
from ..intervals import mean_and_margin
from .result import Result, description_of, styles_of
from .seeds import quantiles_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Pool:
    """One algorithm's results, from `pool`. Arrays begin with axes for instances and seeds.

    Attributes
    ----------
    results : list of Result
        One for each instance.
    label, environment, algorithm, unit : str
    instances : tuple of str
        The names of those that have begun.
    seeds : tuple of int
        Those that all of `instances` have begun. If these were given different seeds, all that any
        has: the arrays are then masked where a run is missing, and each instance weighs the same.
    episodes : ndarray [T]
        The recorded episode counts that all of `instances` have.
    finished : bool

    The members that it shares with `Result` mean the same, for each instance. See `pool` for an
    example.
    """

    def __init__(self, environment: str, results: list[Result]) -> None:
        first = results[0]
        self.results, self.environment = results, environment
        self.label, self.algorithm, self.unit = first.label, first.algorithm, first.unit
        self.finished = all(result.finished for result in results)
        self._begun = begun = [result for result in results if result.seeds] or [first]
        self.instances = tuple(result.environment for result in begun)
        shared = set(begun[0].seeds).intersection(*(result.seeds for result in begun))
        self.seeds = tuple(seed for seed in begun[0].seeds if seed in shared)
        if len({frozenset(result.planned_seeds) for result in begun}) > 1:
            self.seeds = tuple(dict.fromkeys(seed for result in begun for seed in result.seeds))
        reached = functools.reduce(np.intersect1d, (result.episodes for result in begun))
        self.episodes: Ints = reached if self.seeds else reached[:0]

    def _stacked(self, name: str, is_curve: bool = False) -> Any:
        stacked, is_missing = [], []
        for result in self._begun:
            places = {seed: place for place, seed in enumerate(result.seeds)}
            rows = getattr(result, name)[[places.get(seed, 0) for seed in self.seeds]]
            stacked.append(
                rows[:, result.episodes.searchsorted(self.episodes)] if is_curve else rows
            )
            is_missing.append([seed not in places for seed in self.seeds])
        if not np.any(is_missing):
            return np.array(stacked)
        masked = np.ma.array(stacked)
        masked[np.array(is_missing)] = np.ma.masked
        return masked

    @functools.cached_property
    def regret(self) -> Floats:
        """Cumulative regret [instances, seeds, T]."""
        return self._stacked("regret", is_curve=True)

    @property
    def dynamic_regret(self) -> Floats:
        return self._stacked("dynamic_regret", is_curve=True)

    @property
    def rewards_change(self) -> bool:
        return any(result.rewards_change for result in self.results)

    @property
    def interval(self) -> Floats:
        """The 95% interval [2, T] of the mean regret, over instances and seeds."""
        mean, margin = mean_and_margin(self.regret)
        return np.array([mean - margin, mean + margin])

    @property
    def is_estimate(self) -> bool:
        return any(result.is_estimate for result in self.results)

    @property
    def regret_error(self) -> Floats:
        return self._stacked("regret_error", is_curve=True)

    def regret_quantiles(self, quantiles: ArrayLike) -> Floats:
        """Quantiles of `regret` over all its runs [quantiles, T]."""
        return quantiles_of(self.regret, quantiles)

    @property
    def late_loss(self) -> Floats:
        return self._stacked("late_loss")

    @property
    def stalled(self) -> Flags:
        return self._stacked("stalled")

    @property
    def tail_regret(self) -> Floats:
        return self._stacked("tail_regret")

    @property
    def policy_value(self) -> Floats:
        return self._stacked("policy_value")

    @property
    def queries(self) -> Floats | None:
        return None if self.results[0].queries is None else self._stacked("queries")

    @property
    def optimal_value(self) -> float:
        """The mean of V* over `instances`."""
        return float(np.mean([result.optimal_value for result in self._begun]))

    @property
    def episodes_per_second(self) -> float:
        return float(1 / np.mean([1 / result.episodes_per_second for result in self._begun]))

    def __repr__(self) -> str:
        head = f"<Pool {self.label} on {self.environment}"
        if not (self.finished and len(self.episodes)):
            return f"{head}: unfinished>"
        regret, _ = mean_and_margin(self.regret[..., -1])
        return (
            f"{head}: {'estimated ' * self.is_estimate}regret {regret:.4g} "
            f"after {self.episodes[-1]:,} episodes, {len(self.instances)} instance(s), "
            f"{len(self.seeds)} seed(s)>"
        )


def pool(results: Iterable[Result | Pool], name: str | None = None) -> list[Pool]:
    """Join each algorithm's results on the `instances` of a study. Any other stands alone.

    With a `name`, all the environments of `results` count as instances of that one.

    Returns
    -------
    list of Pool

    Examples
    --------
    >>> envs = [abfsim.make_env("random-tabular", seed=seed) for seed in range(3)]
    >>> (pooled,) = abfsim.pool([abfsim.run(env, "re-lsvi", 100, 2) for env in envs], "tables")
    >>> pooled.regret.shape[:2]
    (3, 2)
    """
    groups: dict[Any, Any] = {}
    seen = collections.Counter[tuple[str, str, str]]()
    for place, result in enumerate(results):
        if not isinstance(result, Result | Pool):
            raise InputError(f"expected a list of results, and it holds {result!r:.60}")
        if isinstance(result, Result) and (family := name or description_of(result).instance_of):
            # Two algorithms may share a label, and are then told apart by their order.
            seen[key := (family, result.label, _instance_key(result))] += 1
            groups.setdefault((family, result.label, result.unit, seen[key]), []).append(result)
        elif isinstance(result, Result):
            groups[result.environment, place] = [result]
        else:
            groups[result.environment, place] = result.results
    return [Pool(key[0], members) for key, members in groups.items()]


def _instance_key(result: Result) -> str:
    """What tells instances apart. Their names do not, since models share a default one."""
    return result.environment + json.dumps(description_of(result).model, sort_keys=True)


def instance_keys(pooled: Pool) -> list[str]:
    return [_instance_key(result) for result in pooled._begun]


def plot(
    results: Iterable[Result | Pool],
    ax: "Axes | None" = None,
    *,
    log: bool = False,
    band: str | None = None,
) -> "Figure":
    """Draw the regrets: a panel for each environment and unit, and for each eight learners.

    A study's `instances` are pooled. With `ax`, all go there, and must have one unit. `log` makes
    both axes logarithmic. `band="mean"` draws the mean with its 95% interval. "quantiles" draws the
    median, bands for the middle 50% and 90% of the runs, and a thin line for each of the worst. By
    default a panel has the quantiles if some mean misrepresents its runs, and else the means.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> results = [abfsim.run(abfsim.make_env("gap"), name, 100) for name in ("re-lsvi", "repo")]
    >>> abfsim.plot(results, log=True).savefig("regret.png")
    """
    from ..figures.curves import regret_figure

    if not (pools := pool(results)):
        raise InputError("plot takes a list of at least one result")
    styles = styles_of([result for pooled in pools for result in pooled.results])
    return regret_figure(pools, styles, ax, log, band)

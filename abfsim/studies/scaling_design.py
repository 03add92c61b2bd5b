"""Which runs a scaling study needs, and where each regret is read."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats

from .. import checks
from ..errors import InputError
from ..learners.settings import Algorithm
from ..models.mdp import MDP
from ..results.result import Result
from ..running.experiment import Experiment
from ..specs import spec_text
from .families import Family

SWEEPS = ("dim", "horizon")
_FIRST_SIZE = 1000
_FEWER_RUNS_FROM = 10**9


class Design:
    """A grid of gaps, sizes and instances. A size is K, or the value of the swept parameter."""

    def __init__(
        self,
        family: Family,
        episodes: int,
        sweep: str | None,
        sizes: Sequence[float] | None,
        gaps: Sequence[float] | None,
        instances: int | None,
        quantile: float | None,
        **disturbances: Any,
    ) -> None:
        self.family, self.episodes, self._disturbances = family, episodes, disturbances
        self.quantile = None if quantile is None else checks.number("quantile", quantile, 0, 1)
        self.variable = "episodes" if sweep is None else checks.choice("sweep", sweep, SWEEPS)
        self.instances = checks.whole_number(
            "instances", family.default_instances if instances is None else instances
        )
        if self.instances > 1:
            family.require("seed", "a mean over instances")
        self.gaps = _gaps(family, gaps, episodes)
        self._swept = _swept_sizes(family, sweep, sizes) if sweep else []
        if not sweep:
            checks.whole_number("episodes", episodes, least=100)
        axes: dict[str, Sequence[float]] = {
            "seed": range(self.instances) if self.instances > 1 else [],
            "gap": self.gaps,
            self.variable: self._swept,
        }
        self._axes = {name: values for name, values in axes.items() if values}
        self._envs: dict[tuple[float, ...], MDP] = {}

    @property
    def setting(self) -> str:
        parts = [self.family.name]
        if self.gaps:
            parts = ["worst case over the gaps" + f" of {parts[0]}" * (parts != ["gap"])]
        parts += [f"{self.quantile} quantile of the seeds"] * (self.quantile is not None)
        parts += [f"{name}={count}" for name, count in self._disturbances.items()]
        parts += [f"mean of {self.instances} instances"] * (self.instances > 1)
        return ", ".join(parts + [f"K={self.episodes:,}"] * bool(self._swept))

    def sizes(self, algorithm: Algorithm) -> list[int]:
        if self._swept:
            return self._swept
        is_costly = self._runs_each_size(algorithm) and self.episodes >= _FEWER_RUNS_FROM
        digits = (1,) if is_costly else (1, 2, 5)
        steps = (digit * 10**power for power in range(16) for digit in digits)
        first = min(_FIRST_SIZE, self.episodes // 10)
        return [size for size in steps if first <= size < self.episodes] + [self.episodes]

    def lower_bound(self, sizes: Sequence[int]) -> Floats | None:
        if (bound := self.family.lower_bound) is None:
            return None
        return np.array([bound(**{"episodes": self.episodes, self.variable: n}) for n in sizes])

    def _runs_each_size(self, algorithm: Algorithm) -> bool:
        """The analysis's constants depend on K, so a long run does not hold the shorter ones."""
        return bool(self._swept) or getattr(algorithm, "preset", None) == "theory"

    def experiments(
        self, algorithm: Algorithm, seeds: Sequence[int], label: str | None
    ) -> list[Experiment]:
        """Ordered by gap, then size, then instance."""
        sizes = self.sizes(algorithm) if self._runs_each_size(algorithm) else [self.episodes]
        return [
            self._experiment(
                algorithm, seeds, label, {"gap": gap, self.variable: size, "seed": instance}
            )
            for gap, size, instance in itertools.product(
                self.gaps or [math.nan], sizes, range(self.instances)
            )
        ]

    def _experiment(
        self, algorithm: Algorithm, seeds: Sequence[int], label: str | None, point: dict[str, Any]
    ) -> Experiment:
        varied = {name: point[name] for name in self._axes}
        if (key := tuple(varied.values())) not in self._envs:
            self._envs[key] = self.family.build(**varied)
        env = self._envs[key]
        if not self._swept and self._runs_each_size(algorithm):
            count = point["episodes"]
            return Experiment(
                env,
                algorithm,
                count,
                seeds,
                label=f"{label or algorithm}, K={count}",
                **self._disturbances,
            )
        grid: dict[str, Any] = {}
        if varied:
            axis, value = varied.popitem()
            family = spec_text(self.family.name, varied)
            grid = {
                "environment": family,
                f"env {axis}": value,
                "algorithm": label or str(algorithm),
            }
        return Experiment(
            env, algorithm, self.episodes, seeds, label=label, grid=grid, **self._disturbances
        )

    def regrets(self, algorithm: Algorithm, results: Sequence[Result]) -> Floats:
        """[gap, size, instance, seed], from the results of `experiments`."""
        sizes, seeds = self.sizes(algorithm), len(results[0].seeds)
        if self._runs_each_size(algorithm):
            finals = np.array([result.regret[:, -1] for result in results])
            return finals.reshape(-1, len(sizes), self.instances, seeds)
        curves = np.array([r.regret[:, np.searchsorted(r.episodes, sizes)] for r in results])
        return np.moveaxis(curves.reshape(-1, self.instances, seeds, len(sizes)), 3, 1)

    def uniform_regrets(self, algorithm: Algorithm, results: Sequence[Result]) -> Floats:
        """The uniform policy's on the same models [gap, size, instance]."""
        sizes = np.array(self.sizes(algorithm))
        losses = np.array([result.optimal_value - result.uniform_value for result in results])
        counts = np.full(len(sizes), self.episodes) if self._swept else sizes
        runs = len(sizes) if self._runs_each_size(algorithm) else 1
        return losses.reshape(-1, runs, self.instances) * counts[:, None]


def _gaps(family: Family, given: Sequence[float] | None, episodes: int) -> list[float]:
    if given:
        family.require("gap", "a list of gaps")
        return sorted({checks.number("gap", gap) for gap in given})
    halvings = max(1, math.ceil(math.log2(episodes) / 2)) if "gap" in family.free else 0
    return [2.0**-n for n in range(halvings, 0, -1)]


def _swept_sizes(family: Family, variable: str, given: Sequence[float] | None) -> list[int]:
    family.require(variable, "this sweep")
    listed = given or family.sizes(variable)
    sizes = sorted({checks.whole_number(variable, size, 2) for size in listed})
    if len(sizes) < 2:
        raise InputError("a sweep needs at least two different values")
    return sizes

"""Measuring how regret grows with K, d or H."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

from .. import checks
from ..algorithms.registry import as_algorithm
from ..errors import InputError
from ..learners.presets import as_auto, naming_preset
from ..learners.settings import Algorithm
from ..models.mdp import MDP, model_of
from ..results.result import Result
from ..running.api import execute
from ..running.experiment import Experiment, describe
from ..running.scheduler import Execution
from . import slopes
from .families import Family, as_family
from .scaling_design import Design

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SYMBOLS = {"episodes": "K", "dim": "d", "horizon": "H"}
_MOST_LISTED = 3
# A regret within this share of the uniform policy's shows the model, and no rate of learning.
_NEAR_UNIFORM = 0.2
_NEVER_EXPLORE = ("uniform", "greedy")  # so their regret will not fall later, and is their rate
# From the bounds √(d⁵H⁷K), √(d⁵H⁹K) and √(S⁴A³H⁷K).
_POSTER_EXPONENTS = {
    "re-lsvi": {"episodes": 0.5, "dim": 2.5, "horizon": 3.5},
    "repo": {"episodes": 0.5, "dim": 2.5, "horizon": 4.5},
    "repo-tabular": {"episodes": 0.5, "horizon": 3.5},
}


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
        95%, by a bootstrap over the seeds and the instances.
    poster_exponent : float or None
        That of the poster's upper bound.
    worst_gaps : ndarray [n] or None
        In a worst-case study, the gap with the largest mean regret at each size.
    warning : str or None
    regret_interval : ndarray [2, n]
        The low and the high end at each size, by the same bootstrap.
    local_slopes : ndarray [n]
        The slope around each size: within a factor 10 of K, or between a sweep's neighbours.
    fitted_from : int
        The smallest size that `fit_from` lets count for `exponent`.
    holds_plans : bool
    lower_bound : ndarray [n] or None
        On `rare-goal`, the proven least worst case of any learner. NaN where the proof fails.
    near_uniform : ndarray [n]
        Whether the regret is still near the uniform policy's. Such a size does not count for
        `exponent`, which is NaN if fewer than two are left.

    See `scaling` for an example.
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
    regret_interval: Floats
    local_slopes: Floats
    fitted_from: int
    holds_plans: bool
    lower_bound: Floats | None
    near_uniform: Flags

    def plot(self) -> "Figure":
        """Draw the regret against the size, with its local slopes."""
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
    family: str | Callable[..., MDP] | None = None,
    gaps: Sequence[float] | None = None,
    instances: int | None = None,
    fit_from: int | float | None = None,
    quantile: float | None = None,
    delay: int = 0,
    corrupted: int = 0,
    labels: Sequence[str] | None = None,
) -> list[Scaling]:
    """Fit each algorithm's regret exponent.

    By default it is the worst case in K: at each K, the largest mean regret over a grid of
    gaps. On one instance regret turns logarithmic, which hides the rate.

    Parameters
    ----------
    env : MDP
        Fit the curve on this one instance instead.
    sweep : {"dim", "horizon"}
        Fit the final regret against that size instead.
    values : list
        The sizes of the sweep. Without a sweep, the same as `gaps`.
    family : str or function
        A named environment, such as "hypercube:dim=4,horizon=3", or a function from the gap to a
        model, which may also take `seed`, `dim` and `horizon`. By default "gap", or
        "two-cubes" in a sweep.
    gaps : list
        By default ½, ¼, … down to 1/√K.
    instances : int
        Average over this many of the family's seeds. By default 4, or 1 for `gap`, `phases`,
        `hypercube`, `hidden-door`, `rare-goal` and `two-cubes`, whose seed only renames actions.
    fit_from : int
        Leave smaller sizes out of the exponent. They are still shown.
    quantile : float
        Take this quantile over the seeds in place of their mean. The poster's bounds hold with
        high probability, so 0.95 is what they speak of. Give it many seeds.
    delay, corrupted : int
        As for `run`.
    labels : list of str
        What figures and tables call the algorithms.

    Returns
    -------
    list of Scaling

    Examples
    --------
    >>> (fit,) = abfsim.scaling("uniform", episodes=1e6)
    >>> round(fit.exponent, 2)
    1.0
    """
    listed = [algorithms] if isinstance(algorithms, str | Algorithm) else algorithms
    settings, count = [as_algorithm(algorithm) for algorithm in listed], checks.episodes(episodes)
    seeds, names = checks.seeds(seeds), _labels(labels, len(settings))
    values, gaps = (None if given is None else np.ravel(given).tolist() for given in (values, gaps))
    if not sweep and values is not None:
        if gaps is not None:
            raise InputError("without a sweep, values are the gaps: give only one of the two")
        gaps = values
    if env is None:
        chosen = as_family(("two-cubes" if sweep else "gap") if family is None else family)
    elif sweep or family is not None or gaps:
        raise InputError("env fixes the instance, so it goes with no family, sweep or values")
    else:
        model_of(env)  # refuses what is no model
        chosen = Family(env.name, lambda: env)
    run = {name: n for name, n in (("delay", delay), ("corrupted", corrupted)) if n}
    design = Design(chosen, count, sweep or None, values, gaps, instances, quantile, **run)
    fitted = [_fitted(design.sizes(algorithm), fit_from) for algorithm in settings]
    by_algorithm = [
        _under_one_preset(design, algorithm, seeds, label)
        for algorithm, label in zip(settings, names, strict=True)
    ]
    # Two seeds of a family may give the same model, which is then run once.
    keys = {experiment: describe(experiment).key() for runs in by_algorithm for experiment in runs}
    distinct = {key: experiment for experiment, key in keys.items()}
    played = execute(list(distinct.values()), out, Execution(workers, executor, progress))
    results = dict(zip(distinct, played, strict=True))
    return [
        _fit(design, algorithm, [results[keys[experiment]] for experiment in runs], is_fitted)
        for algorithm, runs, is_fitted in zip(settings, by_algorithm, fitted, strict=True)
    ]


def _labels(given: Sequence[str] | None, count: int) -> Sequence[str | None]:
    labels = [None] * count if given is None else [given] if isinstance(given, str) else given
    if len(labels) != count:
        raise InputError(f"give one label for each of the {count} algorithm(s), not {len(labels)}")
    return labels


def _under_one_preset(
    design: Design, algorithm: Algorithm, seeds: Sequence[int], label: str | None
) -> list[Experiment]:
    """Its experiments. If only some instances decide on preset=auto, all get that."""
    experiments = design.experiments(algorithm, seeds, label)
    if len({experiment.parameters.get("preset") for experiment in experiments}) == 1:
        return experiments
    chosen = as_auto(algorithm)
    return design.experiments(chosen, seeds, label and naming_preset(label, chosen))


def _fitted(sizes: list[int], fit_from: float | None) -> Flags:
    first = checks.whole_number("fit_from", 1 if fit_from is None else fit_from)
    if first > sizes[-2]:
        raise InputError(f"a slope needs two sizes, so fit_from can be at most {sizes[-2]:,}")
    return np.array(sizes) >= first


def _fit(design: Design, algorithm: Algorithm, results: list[Result], is_fitted: Flags) -> Scaling:
    regrets, sizes = design.regrets(algorithm, results), np.array(design.sizes(algorithm))
    by_gap = slopes.by_gap(regrets, design.quantile)
    worst, resampled = by_gap.max(axis=0), slopes.resampled_worst_cases(regrets, design.quantile)
    label = results[0].label.removesuffix(f", K={sizes[0]}")
    uniform = design.uniform_regrets(algorithm, results).mean(axis=2).max(axis=0)
    near_uniform = np.abs(worst - uniform) < _NEAR_UNIFORM * uniform
    near_uniform &= algorithm.name not in _NEVER_EXPLORE
    first_asked, is_left_out = int(sizes[is_fitted][0]), is_fitted & near_uniform
    is_fitted = is_fitted & ~near_uniform

    def exponent(curves: Floats) -> Floats:
        return slopes.slope(sizes[is_fitted], curves[..., is_fitted])

    low, high = slopes.interval(worst, resampled, exponent)
    worst_gaps = np.array(design.gaps)[by_gap.argmax(axis=0)] if design.gaps else None
    warnings = _warnings(design, sizes, worst, worst_gaps, is_fitted, is_left_out)
    return Scaling(
        label,
        results[0].unit,
        design.variable,
        design.setting,
        sizes,
        regret=worst,
        exponent=float(exponent(worst)),
        interval=(float(low), float(high)),
        poster_exponent=_POSTER_EXPONENTS.get(algorithm.name, {}).get(design.variable),
        worst_gaps=worst_gaps,
        warning=" ".join(f"{label}: {text}" for text in warnings) or None,
        regret_interval=np.maximum(
            slopes.interval(worst, resampled, np.asarray), np.where(regrets.min() < 0, -np.inf, 0)
        ),
        local_slopes=slopes.local_slopes(sizes, worst, 10 if design.variable == "episodes" else 1),
        fitted_from=first_asked,
        holds_plans=bool(results[0].parameters.get("hold")),
        lower_bound=design.lower_bound(sizes.tolist()),
        near_uniform=near_uniform,
    )


def _warnings(
    design: Design,
    sizes: Ints,
    worst: Floats,
    worst_gaps: Floats | None,
    is_fitted: Flags,
    is_left_out: Flags,
) -> Iterator[str]:
    def at(marks: Flags) -> str:
        symbol, chosen = SYMBOLS[design.variable], sizes[marks]
        if len(chosen) == (is_fitted | is_left_out).sum():
            return f"at every {symbol}"
        if len(chosen) > _MOST_LISTED:
            return f"at {len(chosen)} values of {symbol}, from {chosen[0]:,} to {chosen[-1]:,},"
        return f"at {symbol} = {', '.join(map(str, chosen))}"

    if is_left_out.any():
        outcome = "the fit leaves that out" if is_fitted.sum() > 1 else "there is no exponent"
        yield f"{at(is_left_out)} it is still near the uniform policy, so {outcome}."
    if (least := worst[is_fitted].min(initial=1)) <= 0:
        yield f"the regret is {'negative' if least else 0} at some size, so it has no exponent."
    elif worst_gaps is not None:
        for edge, name in ((design.gaps[0], "smallest"), (design.gaps[-1], "largest")):
            if (is_at_edge := is_fitted & (worst_gaps == edge)).any():
                yield (
                    f"{at(is_at_edge)} the worst gap is the grid's {name}, {edge:g}, so a worse "
                    "one may lie beyond it."
                )
                break

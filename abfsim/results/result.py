"""The outcome of one algorithm on one model, over its seeds."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Flags, Floats, Ints

from .. import memory
from ..errors import InputError
from ..models.mdp import MDP, model_of
from ..models.model import Model, as_probabilities
from ..spreadsheets import Frame, as_frame
from ..storage.checkpoint import Checkpoint
from ..storage.description import Description
from ..units import REWARD
from . import seeds as of_seeds
from .advice import FEWEST_EPISODES_JUDGED, Advisor, advice_on_change
from .labels import learner_key
from .recording import record_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Result:
    """Curves and final policies, from `run` or `load`. Arrays have a row for each seed.

    Attributes
    ----------
    label, environment, algorithm : str
    parameters : dict
        Every parameter's resolved value.
    seeds : tuple of int
        If the result is unfinished, only those that have begun.
    episodes : ndarray [T]
        The recorded episode counts that every one of `seeds` has reached.
    finished : bool
        Whether all of `planned_seeds` have played `planned_episodes`.
    unit : str
        Of regrets and values: "reward", or "label probability".
    optimal_value, uniform_value : float
        V*, and the value of the uniform policy. If rewards change, V* is the best fixed policy's,
        and every value is the mean over the run's episodes.
    failures : dict
        The message of each seed that failed.

    See `run` for an example.
    """

    def __init__(
        self,
        description: Description,
        runs: Mapping[int, Checkpoint],
        env: Callable[[], MDP] | MDP,
        study: tuple[str, ...] = (),
    ) -> None:
        self._study = study  # the learners that it ran with, in the order of their styles
        self._description = described = description
        self._env = env  # a folder's is read only if it is needed
        self.label, self.environment = described.label, described.environment
        self.algorithm, self.parameters = described.algorithm, dict(described.parameters)
        self.planned_episodes, self.planned_seeds = described.episodes, tuple(described.seeds)
        self.unit = described.unit
        self.optimal_value, self.uniform_value = described.optimal_value, described.uniform_value
        self.failures = {int(seed): text for seed, text in described.failures.items()}
        self.seeds = tuple(seed for seed in described.seeds if seed in runs)
        self._runs = [runs[seed] for seed in self.seeds]
        self.finished = self.seeds == self.planned_seeds and all(
            run.episodes == described.episodes for run in self._runs
        )
        points = record_points(described.episodes, described.record)
        for run in self._runs:
            places = np.minimum(run.points.searchsorted(points), len(run.points) - 1)
            points = points[run.points[places] == points] if len(run.points) else points[:0]
        self.episodes: Ints = points if self._runs else points[:0]

    def _curve(self, name: str) -> Floats:
        if not len(self.episodes):
            return np.empty((len(self._runs), 0))
        rows = [run.curves[name][np.searchsorted(run.points, self.episodes)] for run in self._runs]
        return np.array(rows)

    def _summary(self, name: str) -> Floats:
        return np.array([getattr(run.summary, name) for run in self._runs], dtype=float)

    @functools.cached_property
    def regret(self) -> Floats:
        """Cumulative regret [seeds, T]: exact, unless `is_estimate`.

        If rewards change, it is against the best fixed policy so far, and can fall. That policy is
        the best from the start distribution, and is valued at each episode's own start.
        """
        return self._curve("regret")

    @functools.cached_property
    def dynamic_regret(self) -> Floats:
        """Cumulative regret against each episode's own best policy [seeds, T]."""
        return self._curve("dynamic_regret") if self.rewards_change else self.regret

    @property
    def rewards_change(self) -> bool:
        """Whether the model's do. If not, the two regrets are the same."""
        return self._description.changes

    @property
    def is_estimate(self) -> bool:
        """Whether only a sample of the episodes was evaluated."""
        return bool(self._description.options["evaluate"] < 1)

    @property
    def regret_error(self) -> Floats:
        """The standard error of `regret` that is due to sampling episodes; 0 if it is exact."""
        return self._curve("regret_error") if self.is_estimate else np.zeros_like(self.regret)

    def regret_quantiles(self, quantiles: ArrayLike) -> Floats:
        """Quantiles of `regret` over the seeds [quantiles, T], such as [0.5, 0.95]."""
        return of_seeds.quantiles_of(self.regret, quantiles)

    @functools.cached_property
    def late_loss(self) -> Floats:
        """The mean dynamic regret of an episode in the last tenth, in your units [seeds]."""
        return np.array([of_seeds.late_loss(run) for run in self._runs])

    @functools.cached_property
    def tail_regret(self) -> Floats:
        """`late_loss` over the uniform policy's loss [seeds]: 0 is optimal, and 1 no better."""
        return self.late_loss / self._yardsticks(self.uniform_value)

    @functools.cached_property
    def stalled(self) -> Flags:
        """Whether regret still grows in proportion to K [seeds].

        That is a tail regret above 0.1 which no longer falls, and a regret over five times that at
        K/10. For this, the uniform policy leaves out any action with a large penalty, beside which
        every other loss would look small.
        """
        return self._judged(of_seeds.has_stalled)

    def _judged(self, judge: Callable[[Checkpoint, float], bool]) -> Flags:
        yardsticks = self._yardsticks(self._description.cautious_value)
        return np.array(list(map(judge, self._runs, yardsticks)), bool)

    def _yardsticks(self, value: float) -> Floats:
        """The loss of a policy of this value [seeds]. If that is none, ∞: no loss then counts."""
        losses = self.optimal_value - value + np.array(list(map(of_seeds.fixed_loss, self._runs)))
        is_loss = losses > 1e-12 * max(abs(self.optimal_value), abs(value))
        return np.where(is_loss, losses, math.inf)

    def _on_all_states(self, name: str, of_run: Callable[[Checkpoint], Floats | None]) -> Floats:
        """[seeds, H, S, A] from arrays on a run's distinct states. NaN where a run has none."""
        size = 8 * (len(self._runs) + 1) * math.prod(self._description.shape)
        memory.require(size, f"the {name} of {self.label}", "Run fewer seeds at a time.")
        whole = np.full((len(self._runs), *self._description.shape), np.nan)
        for out, run in zip(whole, self._runs, strict=True):
            if (array := of_run(run)) is not None:
                out[:] = array if run.state_classes is None else array[:, run.state_classes]
        return whole

    @functools.cached_property
    def policy(self) -> Floats:
        """The last policy played, as probabilities [seeds, H, S, A]."""
        return self._on_all_states("policies", lambda run: run.policy)

    @functools.cached_property
    def visits(self) -> Floats:
        """How often each pair was played [seeds, H, S, A]. NaN until the seed has finished.

        Episodes that need not be drawn count by their expected visits: a held run's last block,
        and `uniform`'s from one start. States with the same features share their visits equally.
        """
        return self._on_all_states("visits", _visits)

    @functools.cached_property
    def reward_estimate(self) -> Floats:
        """The learner's last r̂ [seeds, H, S, A], in your units. NaN where it has none.

        Totals cannot tell reward moved between steps, so trust sums along episodes above entries.
        """
        return self._on_all_states("rewards", lambda run: run.learnt.get("reward_estimate"))

    @functools.cached_property
    def greedy_policy(self) -> Floats:
        """The last plan without noise or bonus [seeds, H, S, A]. NaN if the learner has none."""
        return self._on_all_states("policies", _greedy_policy)

    @property
    def greedy_value(self) -> Floats:
        """The exact value of `greedy_policy` [seeds]."""
        return self._summary("greedy_value")

    @functools.cached_property
    def _model(self) -> Model:
        return model_of(self._env if isinstance(self._env, MDP) else self._env())

    @property
    def regret_by_pair(self) -> Floats:
        """`visits` times V*_h(x) − Q*_h(x, a) [seeds, H, S, A]. Its sum estimates the regret."""
        if self.unit != REWARD:
            raise InputError(f"no step has a share of a regret in {self.unit}")
        if self.rewards_change:
            raise InputError("these rewards change, so no pair has one gap or one true reward")
        return self.visits * self._model.gaps() / (1 + self._description.counts_queries)

    @property
    def policy_value(self) -> Floats:
        """The exact value of the last policy played [seeds]."""
        return self._summary("policy_value")

    @property
    def state_labels(self) -> Sequence[Hashable]:
        """The user's name for each state."""
        return self._description.state_labels or range(self._description.shape[1])

    @property
    def action_labels(self) -> Sequence[Hashable]:
        """The user's name for each action."""
        return self._description.action_labels or range(self._description.shape[2])

    @property
    def queries(self) -> Floats | None:
        """How many preferences each seed asked for, or None for other kinds of feedback."""
        return self._summary("queries") if self._description.counts_queries else None

    @property
    def plans(self) -> Ints:
        """How many plans each seed made [seeds]. Without `hold`, a learner makes one an episode."""
        return np.array([run.summary.plans or run.episodes for run in self._runs], np.int64)

    @property
    def blocks(self) -> str:
        """It is "flows" if some seed drew a block of episodes as a flow, and otherwise "exact"."""
        return "flows" if any(run.summary.flowed for run in self._runs) else "exact"

    @property
    def cpu_seconds(self) -> Floats:
        """The processor's time for each seed's episodes, without compilation [seeds].

        It is NaN for a run that was begun in a folder of format 3 or earlier.
        """
        return np.where(self._summary("is_cpu_time") > 0, self._summary("seconds"), np.nan)

    @property
    def episodes_per_second(self) -> float:
        """On one core, by its CPU time if that is known. NaN if no episode had to be played."""
        seconds = self._summary("seconds").sum()
        return sum(run.episodes for run in self._runs) / seconds if seconds else np.nan

    @functools.cached_property
    def diagnostics(self) -> dict[str, Floats]:
        """Curves [seeds, T] by name. Empty unless the run had `diagnostics=True`."""
        names = [n for run in self._runs[:1] for n in run.curves if "regret" not in n]
        return {n: self._curve(n) for n in names if all(n in run.curves for run in self._runs)}

    @property
    def advice(self) -> str | None:
        """If the run fails to learn: a sentence that says why, and what to try."""
        is_judged = self.finished and self.planned_episodes >= FEWEST_EPISODES_JUDGED
        if not (is_judged and self._description.explores_with):
            return None
        if self.rewards_change:
            return advice_on_change(self._description, self._judged(of_seeds.is_far_behind))
        count = self.planned_episodes
        earlier = np.array([of_seeds.loss_between(r, count / 5, count / 2) for r in self._runs])
        yardstick = self._yardsticks(self._description.cautious_value)[0]
        return Advisor(self._description, self._runs, self.late_loss, earlier, yardstick).advice()

    def plot(self, ax: "Axes | None" = None, *, band: str | None = None) -> "Figure":
        """Draw the regret on `ax` or in a new figure. `band` is as for `abfsim.plot`."""
        from ..figures.curves import regret_figure

        return regret_figure([self], styles_of([self]), ax, log=False, band=band)

    def plot_diagnostics(self) -> "Figure":
        """Draw every diagnostic in one figure."""
        from ..figures.curves import diagnostics_figure

        if not self._description.options["diagnostics"]:
            raise InputError("this result has no diagnostics: run it with diagnostics=True")
        return diagnostics_figure(self, self.diagnostics)

    def plot_policy(self, seed: int | None = None) -> "Figure":
        """Draw what one seed, by default the first, has learnt, beside the truth."""
        from ..figures.learnt import Learnt, learnt_figure

        if seed is not None and seed not in self.seeds:
            raise InputError(f"seed must be one of this result's, {self.seeds}, not {seed!r}")
        row = 0 if seed is None else self.seeds.index(seed)
        if not (self._runs and "visits" in self._runs[row].learnt):
            raise InputError(
                f"{self.label} has no visits to draw: it is unfinished, or was begun by a release "
                "that did not count them"
            )
        one = Result(self._description, {self.seeds[row]: self._runs[row]}, self._env)
        is_greedy = "greedy_actions" in self._runs[row].learnt
        learnt = Learnt(
            f"{self.label} on {self.environment}, seed {self.seeds[row]}",
            one.visits[0],
            one.regret_by_pair[0],
            one.reward_estimate[0],
            (one.greedy_policy if is_greedy else one.policy)[0].argmax(axis=2),
            "Greedy policy" if is_greedy else "Last policy's likeliest action",
        )
        return learnt_figure(learnt, one._model, self._description.board)

    def to_pandas(self) -> Frame:
        """A tidy table, with a row for each seed and recorded episode count."""
        return as_frame(result_columns(self))

    def __repr__(self) -> str:
        head = f"<Result {self.label} on {self.environment}"
        if not self.finished:
            return f"{head}: unfinished>"
        kind = "estimated regret" if self.is_estimate else "regret"
        return (
            f"{head}: {kind} {self.regret[:, -1].mean():.4g} after {self.planned_episodes:,} "
            f"episodes, tail {self.tail_regret.mean():.2g}, {len(self.seeds)} seed(s)"
            f"{f', {self.stalled.sum()} stalled' * bool(self.stalled.any())}"
            f"{f'. {self.advice}' if self.advice else ''}>"
        )


def _visits(run: Checkpoint) -> Floats | None:
    visits = run.learnt.get("visits")
    if visits is None or run.state_classes is None:
        return visits
    return visits / np.bincount(run.state_classes.astype(int))[:, None]


def _greedy_policy(run: Checkpoint) -> Floats | None:
    actions = run.learnt.get("greedy_actions")
    return None if actions is None else as_probabilities(actions, run.policy.shape[2])


def description_of(result: Result) -> Description:
    return result._description


def styles_of(results: Sequence[Result]) -> dict[str, int]:
    """Each label's style. It follows the order in their study, so it is the same in any figure."""
    keys = {result.label: learner_key(result._description) for result in results}
    studies = dict.fromkeys(result._study for result in results)
    order = dict.fromkeys([*(key for study in studies for key in study), *keys.values()])
    indices = {key: index for index, key in enumerate(order)}
    return {label: indices[key] for label, key in keys.items()}


def has_regret_by_pair(result: Result, most_pairs: int) -> bool:
    is_small = math.prod(result._description.shape) <= most_pairs
    is_counted = result.finished and "visits" in result._runs[0].learnt
    return is_small and is_counted and result.unit == REWARD and not result.rewards_change


def result_columns(result: Result) -> dict[str, Any]:
    size = (240 + 48 * len(result.diagnostics)) * result.regret.size
    memory.require(size, f"the table of {result.label}", "Record fewer points.")
    regret = {"regret": result.regret}
    if result.is_estimate:
        regret = {"regret_estimate": result.regret, "regret_error": result.regret_error}
    if result.rewards_change:
        regret[f"dynamic_regret{'_estimate' * result.is_estimate}"] = result.dynamic_regret
    texts = {"environment": result.environment, "algorithm": result.label, "unit": result.unit}
    return {
        **{name: [text] * result.regret.size for name, text in texts.items()},
        "seed": np.repeat(result.seeds, len(result.episodes)),
        "episodes": np.tile(result.episodes, len(result.seeds)),
        **{name: curve.ravel() for name, curve in (regret | result.diagnostics).items()},
    }

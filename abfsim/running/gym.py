"""Letting an agent learn a Gymnasium environment from episode totals alone."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from abfsim_kernels.arrays import Floats

from .. import checks
from ..algorithms.registry import as_algorithm
from ..algorithms.stepwise import StepwiseAlgorithm
from ..errors import InputError, InputNote
from ..learners.defaults import Resolver
from ..learners.presets import with_preset
from ..learners.settings import Algorithm
from ..models.features import is_one_hot
from ..models.gym import from_gymnasium, layers_of, opened
from ..models.gym_wrappers import System, time_limit
from ..models.mdp import model_of
from ..models.model import Model
from .gym_player import Player
from .gym_teacher import Teacher
from .progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FEWEST_EPISODES_JUDGED = 100


@dataclass(frozen=True, eq=False, repr=False)
class Returns:
    """Observed totals. There is no model, so there is no regret.

    Attributes
    ----------
    returns, uniform_returns : ndarray [seeds, episodes]
        Of the agent, and of the uniform policy on the same seeds.
    agents : list
        Each seed's agent as it ended.

    See `run_gymnasium` for an example.
    """

    environment: str
    label: str
    seeds: tuple[int, ...]
    returns: Floats
    uniform_returns: Floats
    agents: list[Any]

    @property
    def advice(self) -> str | None:
        """A sentence, if the last quarter's returns are not clearly above the uniform policy's."""
        episodes = self.returns.shape[1]
        late, uniform = self.returns[:, 3 * episodes // 4 :], self.uniform_returns
        error = np.sqrt(late.var() / late.size + uniform.var() / uniform.size)
        if episodes < _FEWEST_EPISODES_JUDGED or late.mean() > uniform.mean() + 2 * error:
            return None
        remedy = "preset=auto, or more episodes"
        if self.agents[0].parameters["preset"] == "auto":
            remedy = "more episodes, a tighter reward_range, or other features"
        return (
            f"{self.label} on {self.environment} is no better than uniform: its last quarter "
            f"returns {late.mean():.4g}, and random actions {uniform.mean():.4g}. Try {remedy}."
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw both mean returns, averaged over windows of episodes, with 95% bands."""
        from ..figures.curves import returns_figure

        curves = {self.label: self.returns, "uniform": self.uniform_returns}
        return returns_figure(self.environment, curves, ax)

    def __repr__(self) -> str:
        tail = self.returns[:, 9 * self.returns.shape[1] // 10 :]
        return (
            f"<Returns of {self.label} on {self.environment}: {tail.mean():.4g} in the last "
            f"tenth, uniform {self.uniform_returns.mean():.4g}>"
        )


def run_gymnasium(
    env: Any,
    algorithm: Algorithm | str,
    features: Any = None,
    *,
    horizon: int,
    episodes: int | float,
    seeds: int | Iterable[int] = 1,
    progress: bool | None = None,
    **agent_options: Any,
) -> Returns:
    """Play a Gymnasium environment with discrete actions, hiding its per-step rewards.

    Only the actions that its action mask allows are played. Under preset=auto the agent is tied,
    unless the episodes show that the steps differ. The label then says tied=false.

    Parameters
    ----------
    env : str or gymnasium.Env
    algorithm : RELSVI, REPO or their names
    features : function from an observation to [A, d], or array [S, A, d]
        One-hot by default, if an observation is one or several discrete values.
    horizon : int
        Episodes are cut off here. So they are at a time limit.
    **agent_options
        As for `RELSVI.agent`: `reward_range`, `max_states` and the rest. Under preset=auto, an
        environment that publishes its table supplies `reward_range` and `reward_features`.
        For any other, the range is [0, 1] widened to what 20 random episodes pay.

    Returns
    -------
    Returns

    Examples
    --------
    >>> abfsim.run_gymnasium("FrozenLake-v1", "re-lsvi", horizon=20, episodes=10).returns.shape
    (1, 10)
    """
    settings = as_algorithm(algorithm)
    if not isinstance(settings, StepwiseAlgorithm):
        raise InputError(f"{settings.name} has no step-by-step agent; use re-lsvi or repo")
    horizon, count, listed = checks.horizon(horizon), checks.episodes(episodes), checks.seeds(seeds)
    options = {"planned_episodes": count} | agent_options
    with opened(env) as (system, name):
        horizon = min(horizon, time_limit(layers_of(system)))
        player = Player(system, name, horizon, features, options.get("offered"))
        settings = with_preset(settings, model=None)
        told, shown, model = _told(settings, player, options)
        # A table that the environment has borne out is the same at every step.
        doubts_steps = model is None and told.tied is None and Resolver(told).preset == "auto"
        agents, (returns, uniform) = list[Any](), np.zeros((2, len(listed), count))
        with Progress(returns.size, progress).shown() as bar:
            for row, seed in enumerate(listed):
                teacher = Teacher(player, told, seed, options, doubts_steps)
                system.reset(seed=seed)
                # The environment draws from the plain seed, and the agent from its first two keys.
                rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
                uniform[row] = list(map(teacher.watch, player.uniform_episodes(count, rng)))
                system.reset(seed=seed)
                for episode in range(count):
                    returns[row, episode] = teacher.teach()
                    bar.add(1)
                    bar.refresh()
                teacher.review()
                agents.append(teacher.agent)
                shown |= {"tied": False} if teacher.is_untied else {}
    observed = Returns(name, str(replace(settings, **shown)), listed, returns, uniform, agents)
    if observed.advice:
        warnings.warn(observed.advice, stacklevel=2)
    return observed


def _told(
    settings: Algorithm, player: Player, options: dict[str, Any]
) -> tuple[Any, dict[str, Any], Model | None]:
    """The settings with the rewards' form, those to add to the label, and any published table.

    The rewards' range is added to `options`.
    """
    chosen, features = Resolver(settings), player.features
    needs_form = chosen.reward_features is None
    needs_range = chosen.centred_rewards and options.get("reward_range") is None
    model = _published_model(player.system, player.horizon) if needs_form or needs_range else None
    if needs_range:
        options["reward_range"] = model.centred_scale.range if model else player.reward_range()
    if not (model and needs_form) or callable(features) or not is_one_hot(np.asarray(features)):
        return settings, {}, model
    form = {"reward_features": model.affordable_reward_form()}
    return replace(settings, **form), {} if model.reward_form in form.values() else form, model


def _published_model(system: System, horizon: int) -> Model | None:
    """The environment's table, if it has one that is read without any doubt."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputNote)
        try:
            return model_of(from_gymnasium(system, horizon, discount=1))
        except (InputError, InputNote):
            return None

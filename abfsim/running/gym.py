"""Letting an agent learn a Gymnasium environment from episode totals alone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.episode import segment_starts

from .. import checks
from ..algorithms.registry import as_algorithm
from ..algorithms.stepwise import StepwiseAlgorithm
from ..errors import InputError
from ..learners.settings import Algorithm
from ..models.features import one_hot_features
from ..models.gym import make_gymnasium
from .progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Returns:
    """Observed totals. There is no model, so there is no regret.

    Attributes
    ----------
    returns, uniform_returns : ndarray [seeds, episodes]
        Of the agent, and of the uniform policy on the same seeds.
    agents : list
        Each seed's agent as it ended.
    """

    environment: str
    label: str
    seeds: tuple[int, ...]
    returns: Floats
    uniform_returns: Floats
    agents: list[Any]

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

    Parameters
    ----------
    env : str or gymnasium.Env
    algorithm : RELSVI, REPO or their names
    features : function from an observation to [A, d], or array [S, A, d]
        One-hot by default, if the observations are discrete.
    horizon : int
        Episodes are cut off here. One that stops earlier, for any reason, has ended.
    **agent_options
        As for `RELSVI.agent`: `reward_range`, `max_states` and the rest.
    """
    from gymnasium.spaces import Discrete

    settings = as_algorithm(algorithm)
    if not isinstance(settings, StepwiseAlgorithm):
        raise InputError(f"{settings.name} has no step-by-step agent; use re-lsvi or repo")
    horizon, count, listed = checks.horizon(horizon), checks.episodes(episodes), checks.seeds(seeds)
    system = make_gymnasium(env)
    name = getattr(getattr(system, "spec", None), "id", type(system).__name__)
    if not isinstance(getattr(system, "action_space", None), Discrete):
        raise InputError(f"{name} must be a Gymnasium environment with discrete actions")
    actions, space = int(system.action_space.n), system.observation_space
    if not (callable(features) or isinstance(space, Discrete)):
        raise InputError(f"{name} has no discrete states: give features, such as abfsim.TileCoding")
    if features is None:
        features = one_hot_features(int(space.n), actions)
    shape = np.shape(features(system.reset(seed=0)[0]) if callable(features) else features)
    if shape[-2:-1] != (actions,):
        raise InputError(f"{name} has {actions} actions, and the features have shape {shape}")
    first_state = None if callable(features) else int(space.start)
    player = _Player(system, horizon, settings.segments, first_state)  # type: ignore[attr-defined]
    options = {"planned_episodes": count} | agent_options
    agents = [settings.agent(features, horizon, seed, **options) for seed in listed]
    returns, uniform = np.zeros((2, len(listed), count))
    with Progress(returns.size, progress).shown() as bar:
        for row, (seed, agent) in enumerate(zip(listed, agents, strict=True)):
            system.reset(seed=seed)
            for episode in range(count):
                returns[row, episode] = player.teach(agent)
                bar.add(1)
                bar.refresh()
            system.reset(seed=seed)
            uniform[row] = player.uniform_returns(count, np.random.default_rng(seed))
    return Returns(name, str(settings), listed, returns, uniform, agents)


@dataclass(frozen=True)
class _Player:
    system: Any
    horizon: int
    segments: int
    first_state: int | None  # of discrete observations that index a table of features

    def _state(self, observation: Any) -> Any:
        if self.first_state is not None:
            return int(observation) - self.first_state
        # Some environments write each observation into the same array.
        return observation.copy() if isinstance(observation, np.ndarray) else observation

    def _play(self, act: Callable[[int, Any], int]) -> tuple[list[Any], list[int], Floats, bool]:
        states, actions = [self._state(self.system.reset()[0])], []
        rewards, first_action = np.zeros(self.horizon), int(self.system.action_space.start)
        for step in range(self.horizon):
            actions.append(act(step, states[-1]))
            observation, rewards[step], ended, cut, _ = self.system.step(actions[-1] + first_action)
            states.append(self._state(observation))
            if ended or cut:
                break
        return states, actions, rewards, bool(ended)

    def teach(self, agent: Any) -> float:
        states, actions, rewards, ended = self._play(agent.act)
        sums = np.add.reduceat(rewards, segment_starts(self.horizon, self.segments)[:-1])
        agent.observe(states, actions, sums, ended=ended)
        return float(rewards.sum())

    def uniform_returns(self, episodes: int, rng: np.random.Generator) -> list[float]:
        actions = self.system.action_space.n
        return [self._play(lambda *_: int(rng.integers(actions)))[2].sum() for _ in range(episodes)]

"""Algorithms that can also be driven one step at a time."""

from dataclasses import dataclass
from typing import Any, overload

from numpy.typing import ArrayLike

from ..agents.agents import Agent, FeatureFunction, FunctionAgent, new_agent
from ..learners.settings import Algorithm


@dataclass(frozen=True, kw_only=True)
class StepwiseAlgorithm(Algorithm):
    """Settings that can also make an agent."""

    @overload
    def agent(
        self, features: FeatureFunction, horizon: int, seed: int = 0, **options: Any
    ) -> FunctionAgent: ...

    @overload
    def agent(self, features: ArrayLike, horizon: int, seed: int = 0, **options: Any) -> Agent: ...

    def agent(self, features: Any, horizon: int, seed: int = 0, **options: Any) -> Any:
        """A learner for a system of your own, on the simulator's kernels.

        Parameters
        ----------
        features : array [S, A, d], or a function from a state to an array [A, d]
        horizon, seed : int
        reward_range : (float, float)
            The lowest and highest reward of one step; (0, 1) by default. An episode whose total
            lies far outside it is refused.
        return_bound : float
            A bound on an episode's total. It lowers the default β's.
        planned_episodes : int
            K, for `preset="theory"`.
        offered : bool array [S, A] or [H, S, A]
            With an array of features: the actions that each state offers.
        max_outcomes : int
            With `reward_features="outcome"`: how many outcomes, beyond each pair's first, it has
            room for at first. The room doubles whenever it runs out.
        max_states : int
            With a function: the most states to store. Later ones count as their nearest.
        feature_norm : float
            With a function: a bound on ‖φ‖, by which features are divided; 1 by default.
        """
        return new_agent(self, features, horizon, seed, options)

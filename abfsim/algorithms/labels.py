"""Learning from one binary label an episode, after Chatterji et al. (2021)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.arrays import zeros
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.history_tree import new_history_policy, new_history_tree
from abfsim_kernels.label_ucbvi import LabelPlanner

from ..errors import NotApplicableError
from ..problem import Problem
from . import parts
from .base import Algorithm, Parameters

MOST_TRAJECTORIES = 2_000_000


@dataclass(frozen=True, kw_only=True)
class _LabelAlgorithm(Algorithm):
    _feedback = "labels"
    _uses_features = False
    _tuned = ("beta_p", "beta_r")

    ridge_r: float = 1.0
    tied: bool = False
    scale: float = 4.0
    offset: float | None = None

    def _defaults(self, problem: Problem) -> Parameters:
        digits = problem.horizon * math.log10(problem.states * problem.actions)
        if digits > math.log10(MOST_TRAJECTORIES):
            raise NotApplicableError(
                f"{self.name}: exact regret under labels needs the tree of all histories, and "
                f"(S·A)^H is about 10^{digits:.1f} here; the limit is {MOST_TRAJECTORIES:,}. "
                "Use a shorter horizon or a smaller model"
            )
        return {"offset": problem.horizon / 2}

    def _estimators(self, problem: Problem) -> tuple[Any, Any]:
        # While every episode has H steps, the one-hot features absorb the logit's constant.
        rewards = parts.logistic_rewards(problem, self.tied, self.ridge_r, 1, problem._can_end)
        return rewards, parts.empirical_dynamics(problem, self.tied)


@dataclass(frozen=True, kw_only=True)
class LabelUCBVI(_LabelAlgorithm):
    """Optimistic planning over whole histories, from binary labels. Exponential in H."""

    name = "label-ucbvi"

    beta_r: float = 0.5
    beta_p: float = 0.25

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        states, actions = problem.states, problem.actions
        transitions = zeros(parts.groups(problem, self.tied), states, actions, states + 1)
        tree = new_history_tree(transitions, problem.horizon)
        rewards, dynamics = self._estimators(problem)
        return LabelPlanner(
            rewards,
            dynamics,
            new_forecast(),
            new_history_policy(tree),
            tree,
            bonus=zeros(problem.horizon, states, actions),
            beta_r=self.beta_r,
            beta_p=self.beta_p,
        )


@dataclass(frozen=True, kw_only=True)
class LabelTS(_LabelAlgorithm):
    """Thompson sampling with a Markov policy, from binary labels."""

    name = "label-ts"

    beta_r: float = 2.0
    beta_p: float = 0.75

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        learner = parts.value_iteration(
            problem, *self._estimators(problem), seed, beta_r=self.beta_r, beta_p=self.beta_p
        )
        return learner._replace(ended_reward=0.0)  # the intercept holds any shift of the rewards

"""REPO, for linear and for tabular models."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.arrays import BLOCK, zeros
from abfsim_kernels.count_dynamics import new_count_dynamics
from abfsim_kernels.dynamics import Dynamics
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.policies import new_stochastic
from abfsim_kernels.repo import Epoch, PolicyOptimisation, WarmUp
from abfsim_kernels.streams import new_stream

from ..problem import Problem
from . import parts, presets
from .base import Parameters
from .stepwise import StepwiseAlgorithm


@dataclass(frozen=True, kw_only=True)
class REPO(StepwiseAlgorithm):
    """Randomised ensemble policy optimisation with Hedge, from episode totals."""

    name = "repo"
    _tuned = ("beta_p", "beta_r", "eta_policy", "eta_hedge")

    preset: str = "practical"
    delta: float = 0.05
    ensemble_size: int | None = None
    beta_r: float | None = None
    beta_p: float | None = None
    ridge_r: float | None = None
    ridge_p: float = 1.0
    eta_policy: float | None = None
    eta_hedge: float | None = None
    selector: str = "hedge"
    warmup: int | None = None
    known_threshold: float = 0.5
    tied: bool = False
    segments: int = 1

    def _defaults(self, problem: Problem) -> Parameters:
        horizon, bound = problem.horizon, problem._total_bound
        if self.preset == "practical":
            return {
                "ensemble_size": presets.ensemble_size(self.delta),
                "beta_r": math.sqrt(bound) / 2,
                "beta_p": bound / 10,
                "ridge_r": float(horizon),
                "eta_policy": 30.0,
                "eta_hedge": 30.0,
                "warmup": 0,
            }
        episodes, ridge = presets.planned_episodes(problem), self.ridge_r or horizon
        eta = math.sqrt(problem.dim / (horizon * episodes))
        return {
            "ensemble_size": presets.ensemble_size(self.delta, episodes),
            "beta_r": presets.confidence_radius(problem, self.delta, ridge, self.tied),
            "beta_p": float(problem.dim * horizon),
            "ridge_r": float(horizon),
            "eta_policy": eta,
            "eta_hedge": eta,
            "warmup": math.ceil(math.sqrt(episodes)) if self._uses_features else 0,
        }

    def _dynamics(self, problem: Problem, warms_up: bool) -> Dynamics:
        return parts.ridge_dynamics(problem, self.tied, self.ridge_p, warms_up)

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        members, warmup = parameters["ensemble_size"], parameters["warmup"]
        noise_seed, hedge_seed = seed.spawn(2)
        rewards = parts.ridge_rewards(problem, self.tied, self.segments, parameters["ridge_r"])
        dynamics = self._dynamics(problem, warmup > 0)
        ensemble = parts.ensemble(problem, dynamics, members, noise_seed)
        horizon, rows, columns = ensemble.weights.shape
        return PolicyOptimisation(
            rewards,
            dynamics,
            ensemble,
            new_forecast(members),
            new_stochastic(horizon, problem.states, problem.actions),
            played_weights=zeros(horizon, rows),
            epoch=Epoch(
                begun=zeros(1, dtype=np.int64),
                first_log_dets=zeros(len(dynamics.log_det) + 1),
                summed_weights=zeros(horizon, rows, columns),
                summed_values=zeros(members),
            ),
            warmup=WarmUp(
                remaining=np.array([warmup], np.int64),
                known_threshold=self.known_threshold,
                no_rewards=zeros(len(rewards.estimate)),
                actions=zeros(BLOCK, dtype=np.int64),
            ),
            stream=new_stream(hedge_seed),
            hedge_cumulative=zeros(members),
            logits=zeros(problem.actions, BLOCK, columns),
            beta_r=parameters["beta_r"],
            beta_p=parameters["beta_p"],
            eta_policy=parameters["eta_policy"],
            eta_hedge=parameters["eta_hedge"],
            hedges=self.selector == "hedge",
            ended_reward=problem._scale.ended_reward,
        )


@dataclass(frozen=True, kw_only=True)
class TabularREPO(REPO):
    """REPO on counts, with the empirical transitions in place of the ridge estimate."""

    name = "repo-tabular"
    _uses_features = False

    def _dynamics(self, problem: Problem, warms_up: bool) -> Dynamics:
        groups = parts.groups(problem, self.tied)
        return new_count_dynamics(groups, problem.offered, self.ridge_p, 0.0, 1 / self.ridge_p)

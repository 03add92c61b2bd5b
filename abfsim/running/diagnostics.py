"""Measuring a learner against the true model, at the recorded episodes."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import BLOCK, Floats
from abfsim_kernels.count_dynamics import CountDynamics
from abfsim_kernels.covariance import dense_root
from abfsim_kernels.loop import TOTALS, Tally
from abfsim_kernels.policies import markov_probabilities
from abfsim_kernels.relsvi import ValueIteration
from abfsim_kernels.repo import PolicyOptimisation
from abfsim_kernels.rewards import Means, Regression
from abfsim_kernels.state_table import ENDED_SLOT

from ..models.features import norm_divisor
from ..models.linear import LinearMDP
from .experiment import Setup

Ensembled = ValueIteration | PolicyOptimisation


def measure(setup: Setup, learner: Any, tally: Tally) -> dict[str, float]:
    """Every diagnostic that applies to this learner. The learner is only read."""
    totals = dict(zip(TOTALS, tally.totals, strict=True))
    evaluated, kind = max(totals["evaluated"], 1), setup.algorithm._feedback
    measured = {}
    if kind == "preferences":
        measured["queries"] = float(learner.rewards.rows_used[0])
    if kind in ("labels", "preferences") or setup.algorithm.name == "uniform":
        return measured
    has_values = np.isfinite(totals["optimism_term"])  # a user's learner need not state any
    for name in ("optimistic_members", "optimistic_chosen"):
        measured[name] = totals[name] / evaluated if has_values else np.nan
    measured |= {name: totals[name] for name in ("optimism_term", "estimation_term")}
    if isinstance(learner, ValueIteration) and learner.clip_high < np.inf:
        measured["clip_hits"] = totals["clip_hits"] / evaluated
        if learner.clip_low < 0:
            measured["clip_ratio"] = _largest_reward(setup, learner) / learner.clip_high
    if isinstance(learner, PolicyOptimisation):
        measured |= _epoch_measures(setup, learner)
    if isinstance(learner, Ensembled) and not setup.has_own_features:
        if learner.beta_r > 0 and isinstance(learner.rewards, Regression | Means):
            measured["reward_ratio"] = _reward_error(setup, learner) / learner.beta_r
        if learner.beta_p > 0 and setup.problem._capacity is None:
            measured["transition_ratio"] = _transition_error(setup, learner) / learner.beta_p
    return measured


def _epoch_measures(setup: Setup, learner: PolicyOptimisation) -> dict[str, float]:
    exponents = learner.epoch.summed_values - learner.epoch.summed_values.max()
    with np.errstate(over="ignore"):
        weights = np.exp(learner.eta_hedge * exponents)
    hedge = weights[weights > 0] / weights.sum()
    hedge = hedge[hedge > 0]
    measures = {
        "epochs": float(learner.epoch.begun[0]),
        "hedge_entropy": float(-(hedge * np.log(hedge)).sum()),
    }
    if setup.problem._capacity is None:
        known = learner.dynamics.table.known[:, BLOCK : BLOCK + setup.model.states].mean(axis=0)
        classes = setup.state_classes
        share = known.mean() if classes is None else known[classes].mean()
        measures["known_share"] = float(share) if learner.warmup.remaining[0] == 0 else np.nan
    return measures


def _coordinates(setup: Setup, learner: Ensembled) -> int:
    return len(learner.dynamics.log_det) * setup.problem.dim


def _largest_reward(setup: Setup, learner: ValueIteration) -> float:
    """max |φᵀ(θ̂ + ζ)|, which the analysis needs to stay within β̄."""
    size, members = _coordinates(setup, learner), len(learner.forecast.values)
    perturbed = learner.rewards.estimate[:size, None] + learner.ensemble.noise[:size, :members]
    features = setup.problem._features
    if features is None:
        return float(np.abs(perturbed).max())
    steps = perturbed.reshape(-1, setup.problem.dim, members)
    return float(max(np.abs(features @ weights).max() for weights in steps))


def _true_theta(setup: Setup, step: int) -> Floats:
    """θ_h for the learner's features and units."""
    model, scale = setup.model, setup.model._scale
    if setup.problem._features is None:
        return scale.to_learner(model._mean_rewards(step), 1).ravel()
    assert isinstance(model, LinearMDP)
    constant = model.psi[step].sum(axis=1)  # φᵀ constant = 1
    return scale.to_learner(model.theta[step], constant) * norm_divisor(model.features)


def _norm(root: Floats, vector: Floats) -> float:
    """‖vector‖ in the norm of Λ, where root · rootᵀ = Λ⁻¹."""
    from scipy.linalg import solve_triangular

    return float(np.linalg.norm(solve_triangular(root, vector, check_finite=False)))


def _reward_error(setup: Setup, learner: Ensembled) -> float:
    """‖θ − θ̂‖ in the norm of Λ."""
    rewards, groups = learner.rewards, len(learner.dynamics.log_det)
    theta = np.concatenate([_true_theta(setup, step) for step in range(groups)])
    error = theta - rewards.estimate[: len(theta)]
    if isinstance(rewards, Means):
        return float(np.sqrt((rewards.precision * error**2).sum()))
    assert isinstance(rewards, Regression)
    by_group = np.split(error[rewards.order], rewards.group_starts[1:-1])
    norms = [
        _norm(dense_root(rewards.covariance, group, len(own)), own)
        for group, own in enumerate(by_group)
    ]
    return float(np.linalg.norm(norms))


def _by_state(blocked: Floats, states: int) -> Floats:
    """From [block, n, BLOCK] to [S, n]."""
    return blocked.transpose(0, 2, 1).reshape(-1, blocked.shape[1])[:states]


def _planned_values(setup: Setup, learner: Ensembled, policy: Floats, step: int) -> Floats:
    """V̂_h of the member played, at every state [S]."""
    problem, table = setup.problem, learner.dynamics.table
    group = min(step, len(table.variance) - 1)
    weights = learner.ensemble.weights[step, :, learner.forecast.chosen[0]]
    if problem._features is None:
        q = _by_state(weights.reshape(-1, problem.actions, BLOCK), problem.states)
    else:
        q = problem._features @ weights[: problem.dim]
    if isinstance(learner, PolicyOptimisation):
        q = q * table.known[group, BLOCK : BLOCK + problem.states, None]
    else:
        q = q + learner.beta_p * np.sqrt(_by_state(table.variance[group, 1:], problem.states))
        remaining = problem.horizon - step
        q = np.clip(q, remaining * learner.clip_low, remaining * learner.clip_high)
    return (policy[step] * q).sum(axis=1)


def _transition_error(setup: Setup, learner: Ensembled) -> float:
    """The largest over the steps of ‖(ψ_h − ψ̂_h) V̂_{h+1}‖ in the norm of Λ_h."""
    model, dynamics, largest = setup.model, learner.dynamics, 0.0
    policy = markov_probabilities(learner.policy, model.states, model.actions)
    for step in range(model.horizon - 1):
        group = min(step, len(dynamics.log_det) - 1)
        values = _planned_values(setup, learner, policy, step + 1)
        by_slot = np.zeros(dynamics.table.known.shape[1])
        by_slot[BLOCK : BLOCK + model.states] = values
        by_slot[ENDED_SLOT] = (model.horizon - 1 - step) * learner.ended_reward
        if isinstance(dynamics, CountDynamics):
            visits = dynamics.visits[group]
            sums = (dynamics.counts[group] * by_slot[dynamics.successors[group]]).sum(axis=1)
            true = model._expected_next(step, values, by_slot[ENDED_SLOT]).ravel()
            error = true - sums / np.where(visits > 0, visits + dynamics.shrinkage, 1)
            error *= model.offered[min(step, len(model.offered) - 1)].ravel()
            largest = max(largest, float(np.sqrt(((visits + dynamics.ridge) * error**2).sum())))
        else:
            assert isinstance(model, LinearMDP)
            true = model.psi[step] @ values * norm_divisor(model.features)
            error = true - by_slot @ _by_state(dynamics.psi[group], len(by_slot))[:, : model.dim]
            largest = max(largest, _norm(dense_root(dynamics.covariance, group, model.dim), error))
    return largest

"""Measuring a learner against the true model, at the recorded episodes."""

import math
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.estimators.rewards import Means, Regression
from abfsim_kernels.held.learner import Held
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.learners.warm_up import WarmedUp
from abfsim_kernels.planning.greedy import GreedyBackup
from abfsim_kernels.planning.schedules import Epochs
from abfsim_kernels.state import export_part
from abfsim_kernels.tally import TOTALS

from ..learners.beliefs import Beliefs, on_pairs
from ..models.linear import LinearModel
from .examining import greedy_loss, has_beliefs
from .setup import Setup


def measure(setup: Setup, learner: Any, sums: Floats) -> dict[str, float]:
    """Every diagnostic that applies to this learner. The learner is only read."""
    if setup.feedback.counts_queries:
        return {"queries": float(learner.rewards.rows_used[0])}
    has_one_truth = not setup.model.changes  # for the estimates to be measured against
    has_loss = has_one_truth and has_beliefs(setup)
    measured = {"greedy_loss": greedy_loss(setup, learner)} if has_loss else {}
    if not setup.feedback.compares_values:
        return measured
    totals = dict(zip(TOTALS, sums, strict=True))
    evaluated = max(totals["evaluated"], 1)
    has_values = np.isfinite(totals["optimism_term"])  # a user's learner need not state any
    for name in ("optimistic_members", "optimistic_chosen"):
        measured[name] = totals[name] / evaluated if has_values else np.nan
    measured |= {name: totals[name] for name in ("optimism_term", "estimation_term")}
    learner = learner.learner if isinstance(learner, Held) else learner
    is_warming_up = isinstance(learner, WarmedUp) and learner.remaining[0] > 0
    learner = learner.learner if isinstance(learner, WarmedUp) else learner
    if not isinstance(learner, EnsembleLearner):
        return measured
    parameters, holds_all = setup.blueprint.parameters, setup.blueprint.known.capacity is None
    low, high = learner.backup.clip.of_one_step()
    if high < np.inf:
        measured["clip_hits"] = totals["clip_hits"] / evaluated
        if low < 0 and not parameters.sees_outcomes:
            measured["clip_ratio"] = _largest_reward(setup, learner) / high
    if isinstance(learner.schedule, Epochs):
        measured["epochs"] = float(learner.schedule.epochs[0])
        measured["hedge_entropy"] = _entropy(learner.summed_values, parameters.eta_hedge)
        if holds_all:
            measured["known_share"] = np.nan if is_warming_up else _known_share(setup, learner)
    # The ratios are those of the analysis, which has fixed β's and features of pairs.
    is_analysed = parameters.has_posters_estimates and not parameters.centred_rewards
    is_analysed &= has_one_truth
    if is_analysed and not (setup.has_given_features or setup.blueprint.is_variant):
        if parameters.beta_r > 0 and isinstance(learner.rewards, Regression | Means):
            beta_r = learner.betas.reward[0]
            measured["reward_ratio"] = _reward_error(setup, learner.rewards) / beta_r
        if parameters.beta_p > 0 and holds_all:
            measured["transition_ratio"] = _transition_ratio(setup, learner)
    return measured


def _entropy(summed_values: Floats, eta: float) -> float:
    from scipy.special import entr

    with np.errstate(over="ignore"):
        weights = np.exp(eta * (summed_values - summed_values.max()))
    return float(entr(weights / weights.sum()).sum())


def _known_share(setup: Setup, learner: Any) -> float:
    known = export_part(learner.dynamics.store)["known"].mean(axis=0)
    return float((known if setup.state_classes is None else known[setup.state_classes]).mean())


def _largest_reward(setup: Setup, learner: Any) -> float:
    """max |φᵀ(θ̂ + ζ)|, which the analysis needs to stay within β̄."""
    noise, known = export_part(learner.ensemble)["noise"], setup.blueprint.known
    perturbed = noise + learner.rewards.estimate[: noise[0].size].reshape(noise[0].shape)
    return max(np.abs(on_pairs(known, theta)).max() for theta in perturbed.transpose(1, 2, 0))


def _for_the_learner(setup: Setup, weights: Floats) -> Floats:
    """Weights on the model's features [d], as weights on the learner's."""
    assert setup.encoding.basis
    return setup.encoding.basis.inverse @ weights


def _true_theta(setup: Setup, step: int) -> Floats:
    """θ_h for the learner's features and units."""
    model, scale = setup.model, setup.encoding.scale
    if setup.blueprint.known.features is None:
        return scale.to_learner(model.mean_rewards(step), 1).ravel()
    assert isinstance(model, LinearModel)
    constant = model.psi[step].sum(axis=1)  # φᵀ constant = 1
    return _for_the_learner(setup, scale.to_learner(model.theta[step], constant))


def _norm(root: Floats, vector: Floats) -> float:
    """‖vector‖ in the norm of Λ, where root · rootᵀ = Λ⁻¹."""
    from scipy.linalg.blas import dtrsv

    return math.hypot(*dtrsv(root[: len(vector), : len(vector)], vector).tolist())


def _reward_error(setup: Setup, rewards: Regression | Means) -> float:
    """‖θ − θ̂‖ in the norm of Λ."""
    state = export_part(rewards)
    error = [_true_theta(setup, step) - theta for step, theta in enumerate(state["estimate"])]
    if isinstance(rewards, Means):
        return float(np.sqrt((state["precision"] * np.square(error)).sum()))
    by_group = np.split(np.ravel(error)[rewards.order], rewards.group_starts[1:-1])
    return float(np.linalg.norm(list(map(_norm, state["covariance.root"], by_group))))


def _planned_values(setup: Setup, learner: Any) -> Floats:
    """V̂_h of the member played, at every step and state [H, S]."""
    store, (low, high) = learner.dynamics.store, learner.backup.clip.of_one_step()
    weights = export_part(learner.weights)["vectors"][learner.forecast.chosen[0]]
    q = np.moveaxis(on_pairs(setup.blueprint.known, weights.T), -1, 0)
    if isinstance(learner.backup, GreedyBackup):
        q = q + learner.betas.steps[:, None, None] * np.sqrt(store.variances())
    remaining = np.arange(len(q), 0, -1)[:, None, None]
    q = np.clip(q, remaining * low, remaining * high)
    return (learner.policy.as_probabilities() * q).sum(axis=2) * export_part(store)["known"]


def _transition_ratio(setup: Setup, learner: Any) -> float:
    """The largest over the steps of ‖(ψ_h − ψ̂_h) V̂_{h+1}‖ in the norm of Λ_h, over β_p."""
    model, dynamics, errors = setup.model, learner.dynamics, []
    beliefs = Beliefs(learner, setup.blueprint.known)
    covariance = export_part(dynamics.covariance) if isinstance(dynamics, LinearDynamics) else {}
    for step, values in enumerate(_planned_values(setup, learner)[1:]):
        group, ended = dynamics.store.group(step), (model.horizon - 1 - step) * learner.ended_reward
        estimated, _ = beliefs.future(step, values, ended)
        if isinstance(dynamics, CountDynamics):
            error = model.expected_next(step, values, ended).ravel() - estimated
            error *= model.offered_at(step).ravel()
            errors.append(np.sqrt(((dynamics.visits[group] + dynamics.ridge) * error**2).sum()))
        else:
            assert isinstance(model, LinearModel)
            error = _for_the_learner(setup, model.psi[step] @ values) - estimated
            errors.append(_norm(covariance["root"][group], error))
    return float(max(errors / learner.betas.steps[:-1], default=0.0))

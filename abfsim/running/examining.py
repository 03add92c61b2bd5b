"""What a finished learner has learnt, and what its model cannot fit."""

import dataclasses
import math
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.learners.estimating import EstimatingLearner

from ..archives import Arrays
from ..learners.beliefs import Beliefs
from ..learners.betas import beta_rules
from ..learners.blueprint import Blueprint
from ..learners.defaults import SET_THE_BETAS
from ..learners.settings import Values, given_values
from ..models.model import as_probabilities
from ..results.advice import FEWEST_EPISODES_JUDGED
from .setup import Setup

_FEW_VISITS = 100
_FITTING = {"pair": ("pair", "additive"), "next-state": ("next-state", "additive")}


def has_beliefs(setup: Setup) -> bool:
    """Whether its learner estimates the rewards and transitions at every state."""
    return bool(setup.blueprint.tuned) and setup.feedback.shows_rewards and setup.evaluate == 1


def greedy_loss(setup: Setup, learner: EstimatingLearner) -> float:
    """V* less the value of the best policy in the learner's estimates."""
    model, actions = setup.model, Beliefs(learner, setup.blueprint.known).greedy_actions()
    return model.at_start(model.policy_gaps(as_probabilities(actions, model.actions)))


def examine(setup: Setup, learner: EstimatingLearner) -> tuple[Arrays, dict[str, Any]]:
    """A checkpoint's `learnt` arrays, and the entries of its summary."""
    blueprint, model = setup.blueprint, setup.model
    if not has_beliefs(setup):
        return {}, {}
    beliefs = Beliefs(learner, blueprint.known)
    actions = beliefs.greedy_actions()
    value = model.policy_value(as_probabilities(actions, model.actions))
    is_judged = setup.feedback.compares_values and setup.episodes >= FEWEST_EPISODES_JUDGED
    misfit = _misfit(setup, beliefs, value) if is_judged else None
    learnt: Arrays = {"greedy_actions": actions, "reward_estimate": beliefs.rewards()}
    is_wide = is_judged and _has_wide_betas(setup.blueprint, learner)
    return learnt, {"greedy_value": value, "misfit": misfit, "has_wide_betas": is_wide}


def _has_wide_betas(blueprint: Blueprint, learner: EstimatingLearner) -> bool:
    """Whether a β exceeds the most that the default rule could give by now."""
    algorithm, known = blueprint.algorithm, blueprint.known
    given: Values = dict.fromkeys(given_values(algorithm).keys() & set(SET_THE_BETAS))
    if not (given and blueprint.is_built_in and hasattr(algorithm, "noise_factor")):
        return False
    usual = type(blueprint)(dataclasses.replace(algorithm, **given), known).parameters
    deviation = math.sqrt(learner.rewards.noise_variance()) / learner.rewards.deviation()
    mine, theirs = (
        [rule.at(known.run_length, deviation, known.total_bound) for rule in rules]
        for rules in (beta_rules(blueprint.parameters, known, True), beta_rules(usual, known, True))
    )
    return bool(np.greater(mine, theirs).any())


def _misfit(setup: Setup, beliefs: Beliefs, value: float) -> str | None:
    blueprint, model = setup.blueprint, setup.model
    if blueprint.known.features is not None:
        if not setup.has_given_features:
            return None
        least_loss = model.optimal_value - _best_fitted_value(setup, blueprint.known.features)
        return "features" if least_loss > (model.optimal_value - value) / 4 else None
    parameters = blueprint.parameters
    if (
        parameters.segments == model.horizon and not parameters.sees_outcomes
    ):  # no later step shares a row
        return None
    needed = model.reward_form
    fits = parameters.reward_features in (needed, "outcome", *_FITTING.get(needed, ()))
    return None if fits or _has_shunned_the_optimum(setup, beliefs) else needed


def _best_fitted_value(setup: Setup, features: Floats) -> float:
    """The value of least-squares value iteration on these features, given the true model."""
    model = setup.model
    policy, values = np.zeros((model.horizon, *features.shape[:2])), np.zeros(model.states)
    features = np.pad(features, [(0, 0), (0, 0), (0, 1)], constant_values=1.0)
    for step in reversed(range(model.horizon)):
        offered = model.offered_at(step)
        targets = model.action_values(step, values)[offered]
        weights = np.linalg.lstsq(features[offered], targets, rcond=None)[0]
        q = np.where(offered, features @ weights, -np.inf)
        policy[step, np.arange(model.states), q.argmax(axis=1)], values = 1.0, q.max(axis=1)
    return model.policy_value(policy)


def _has_shunned_the_optimum(setup: Setup, beliefs: Beliefs) -> bool:
    """Whether every optimal policy often takes a step that the learner has hardly tried."""
    model, gaps = setup.model, setup.model.gaps()
    rare_steps = np.zeros(model.states)
    for step in reversed(range(model.horizon)):
        rare = (beliefs.visits(step) < _FEW_VISITS) + model.expected_next(step, rare_steps)
        rare_steps = np.where(model.offered_at(step) & (gaps[step] == 0), rare, np.inf).min(axis=1)
    return model.at_start(rare_steps) > 0.5

"""PARTED: pessimistic value iteration on a fixed log of trajectories and their totals."""

import numpy as np

from tests.reference.estimators import ENDED, Estimators, norm
from tests.reference.planning import greedy_plan, offered_mask


def fit_log(log, features, horizon, *, ridge_r=1.0, ridge_p=1.0, tied=False):
    """Fit (states, actions, total) episodes. The state after step H-1 may be left out."""
    fit = Estimators(features, horizon, ridge_r=ridge_r, ridge_p=ridge_p, tied=tied)
    for states, actions, total in log:
        fit.observe_rewards(states, actions, [total])
        # A log does not say where step H-1 led. Untied, that step can count all the same, since
        # every successor is worth 0. Tied, it would mislead the other steps.
        usable = actions[: horizon - 1] if tied else actions
        fit.observe_transitions([*states[:horizon], ENDED], usable)
    return fit


def parted(
    log,
    features,
    horizon,
    *,
    beta_r,
    beta_p,
    beta_clip=None,
    clip="loose",
    ridge_r=1.0,
    ridge_p=1.0,
    tied=False,
    ended_reward=0.0,
    offered=None,
    start=0,
):
    fit = fit_log(log, features, horizon, ridge_r=ridge_r, ridge_p=ridge_p, tied=tied)
    theta = fit.reward_estimate()
    inverse_blocks = np.linalg.inv(fit.reward_gram()).reshape(*theta.shape, *theta.shape)

    def backup(h, next_values):
        group = fit.group(h)
        w = theta[group] + fit.transition_estimate(h, next_values)
        reward_penalty = beta_r * norm(fit.features, inverse_blocks[group, :, group, :])
        return fit.features @ w - reward_penalty - beta_p * fit.uncertainty(h)

    return greedy_plan(
        backup,
        horizon,
        start,
        offered_mask(features, offered),
        clip=clip,
        beta_clip=beta_clip,
        ended_reward=ended_reward,
    )

"""PARTED: pessimistic value iteration on a fixed log of trajectories and their totals."""

import numpy as np

from tests.reference.estimators import ENDED, Estimators, gram_matrix, norm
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
    rewards=None,
):
    """Penalised `rewards` [H, S, A] take the place of the regression on pairs."""
    fit = fit_log(log, features, horizon, ridge_r=ridge_r, ridge_p=ridge_p, tied=tied)
    theta = fit.reward_estimate()
    grams = np.array([ridge_r * np.eye(theta.shape[1])] * len(theta))
    for states, actions, _ in log:
        for h, action in enumerate(actions):
            grams[fit.group(h)] += np.outer(*[fit.features[states[h], action]] * 2)

    def backup(h, next_values):
        future = fit.features @ fit.transition_estimate(h, next_values)
        if h < horizon - 1:
            future = future - beta_p * fit.uncertainty(h)
        if rewards is not None:
            return rewards[h] + future
        reward_penalty = beta_r * norm(fit.features, np.linalg.inv(grams[fit.group(h)]))
        return fit.features @ theta[fit.group(h)] - reward_penalty + future

    return greedy_plan(
        backup,
        horizon,
        start,
        offered_mask(features, offered),
        clip=clip,
        beta_clip=beta_clip,
        ended_reward=ended_reward,
    )


def outcome_rewards(log, shape, form, tied, ridge):
    """r-hat and visits, both [H, S, A]. A last state is None if unknown, or ("end", which)."""

    def columns(cell, arrival):
        if form == "outcome" or arrival in (None, ("end", None)):
            return [(cell, arrival)]
        return [(cell[0], arrival), *[cell] * (form == "additive")]

    steps = [
        [((0 if tied else h, states[h], action), states[h + 1]) for h, action in enumerate(actions)]
        for states, actions, _ in log
    ]
    arrivals = {}
    for cell, arrival in (step for episode in steps for step in episode):
        arrivals.setdefault(cell, []).append(arrival)
    names = list({name for cell, own in arrivals.items() for x in own for name in columns(cell, x)})

    def features(cell, arrival):
        return np.array([name in columns(cell, arrival) for name in names], float)

    means = {
        cell: np.mean([features(cell, x) for x in [x for x in own if x is not None] or own], axis=0)
        for cell, own in arrivals.items()
    }
    rows = np.array(
        [sum(means[cell] if x is None else features(cell, x) for cell, x in own) for own in steps]
    )
    totals = [total for *_, total in log]
    theta = np.linalg.solve(gram_matrix(rows, ridge), rows.T @ totals)
    rewards, visits = np.zeros((2, *shape))
    for (group, *pair), mean in means.items():
        place = (slice(None) if tied else group, *pair)
        rewards[place], visits[place] = mean @ theta, len(arrivals[(group, *pair)])
    return rewards, visits

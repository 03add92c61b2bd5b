"""What the default betas follow, as docs/parameters.md states them."""

import math

import numpy as np


def root_log(episodes):
    return math.sqrt(math.log(max(episodes, 1)))


class Measurements:
    """A plan measures if the episodes have grown by more than an eighth since the last that did."""

    def __init__(self):
        self.last = None

    def is_due(self, episodes):
        is_due = self.last is None or 8 * episodes > 9 * self.last
        self.last = episodes if is_due else self.last
        return is_due


def total_deviation(fit, squares):
    """sigma, from a ridge regression and the sum of its squared targets."""
    theta = fit.reward_estimate().ravel()
    predicted = fit.reward_rows @ theta
    misfit = squares - 2 * predicted @ fit.reward_targets + fit.reward_counts @ predicted**2
    rows = fit.reward_counts[fit.reward_rows.any(axis=1)].sum()
    return math.sqrt((misfit + fit.ridge_r * theta @ theta) / (rows + len(theta)) + 1 / 4)


def spans(fit, values, ended_reward, total_bound):
    """[H], from the members' values [m, H, S]."""
    found = np.zeros(fit.horizon)
    for h in range(fit.horizon - 1):
        steps_left, seen = fit.horizon - 1 - h, fit.transitions_at(h)[2]
        means = np.append(values[:, h + 1].mean(axis=0), steps_left * ended_reward)
        found[h] = min(np.ptp(means[seen]), steps_left, total_bound) if len(seen) else 0.0
    return found

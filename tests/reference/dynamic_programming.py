"""Exact values in a known model with transitions [H, S, A, S] and rewards [H, S, A].

A row of transitions may sum to less than 1: the rest ends the episode with value 0.
"""

import numpy as np


def optimal_values(transitions, rewards, offered=True):
    """V* at step 0, [S]."""
    values = np.zeros(rewards.shape[1])
    for h in reversed(range(len(rewards))):
        q = rewards[h] + transitions[h] @ values
        values = np.where(offered, q, -np.inf).max(axis=1)
    return values


def policy_values(transitions, rewards, policy):
    """The value at step 0, [S], of a policy given as probabilities [H, S, A]."""
    values = np.zeros(rewards.shape[1])
    for h in reversed(range(len(rewards))):
        q = rewards[h] + transitions[h] @ values
        values = (policy[h] * q).sum(axis=1)
    return values

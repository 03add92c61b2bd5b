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


def optimal_policy(transitions, rewards, offered=True):
    """As probabilities [H, S, A]."""
    policy, values = np.zeros(rewards.shape), np.zeros(rewards.shape[1])
    for h in reversed(range(len(rewards))):
        q = np.where(offered, rewards[h] + transitions[h] @ values, -np.inf)
        policy[h], values = np.eye(q.shape[1])[q.argmax(axis=1)], q.max(axis=1)
    return policy


def both_regrets(transitions, rewards, policies, starts, offered=True):
    """After each episode: regret against the best fixed policy so far, and dynamic regret.

    Each episode has its rewards, its policy, and the weights [S] of its starts.
    """
    played = [
        s @ policy_values(transitions, *own)
        for s, *own in zip(starts, rewards, policies, strict=True)
    ]
    optimal = [
        s @ optimal_values(transitions, r, offered) for s, r in zip(starts, rewards, strict=True)
    ]
    fixed = []
    for count in range(1, len(rewards) + 1):
        best = optimal_policy(transitions, np.sum(rewards[:count], axis=0), offered)
        fixed.append(
            sum(starts[k] @ policy_values(transitions, rewards[k], best) for k in range(count))
        )
    return fixed - np.cumsum(played), np.cumsum(optimal) - np.cumsum(played)

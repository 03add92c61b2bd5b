"""The backward induction that all greedy learners share."""

from typing import NamedTuple

import numpy as np


class Plan(NamedTuple):
    policy: np.ndarray  # probabilities [H, S, A]
    q: np.ndarray  # unclipped [H, S, A]
    value: float  # unclipped, at the start state


def offered_mask(features, offered):
    return np.ones(features.shape[:2], bool) if offered is None else np.asarray(offered, bool)


def with_ended(values, steps_left, ended_reward):
    """Append the known value of an ended episode, where the index ENDED = -1 finds it."""
    return np.append(values, steps_left * ended_reward)


def clip_bounds(clip, steps_left, beta_clip):
    if clip == "loose":
        return -steps_left * beta_clip, steps_left * beta_clip
    return {"tight": (0, steps_left), "none": (-np.inf, np.inf)}[clip]


def greedy_plan(backup, horizon, start, offered, *, clip="none", beta_clip=None, ended_reward=0):
    """Act greedily on Q_h = backup(h, V_{h+1}), where V_{h+1} is [S + 1] with ENDED last."""
    n_states, n_actions = offered.shape
    q = np.empty((horizon, n_states, n_actions))
    values = np.zeros(n_states + 1)
    for h in reversed(range(horizon)):
        q[h] = np.where(offered, backup(h, values), -np.inf)
        clipped = np.clip(q[h].max(axis=1), *clip_bounds(clip, horizon - h, beta_clip))
        values = with_ended(clipped, horizon - h, ended_reward)
    return Plan(policy=np.eye(n_actions)[q.argmax(axis=2)], q=q, value=q[0, start].max())

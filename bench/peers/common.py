"""What the NumPy and the JAX peers share."""

import math
from typing import NamedTuple

import numpy as np

START_STATE = 0

# One-hot determinants double exactly, and rounding must not decide whether that counts.
LOG_DOUBLING = math.log(2) - 1e-9

# Softmax weights below exp(-100) change no sum, while underflow and denormals are very slow.
LOGIT_FLOOR = -100.0


class Episode(NamedTuple):
    """Everything that is needed to replay one episode in another implementation."""

    theta_hat: np.ndarray  # [H, d], from the earlier episodes
    noise: np.ndarray  # [H, d, m]
    member_values: np.ndarray  # [m], unclipped, at the start state
    member: int
    policy: np.ndarray  # actions [H, S] for RE-LSVI, probabilities [H, A, S] for REPO
    states: np.ndarray  # [H + 1]
    actions: np.ndarray  # [H]
    total_reward: float
    regret: float


def optimal_value(features, psi, theta):
    """Return V* at the start state."""
    values = np.zeros(len(features))
    for step in reversed(range(len(theta))):
        values = (features @ (theta[step] + psi[step] @ values)).max(axis=1)
    return values[START_STATE]


def next_state_thresholds(psi):
    """Return [H, d, S - 1] weights that turn features into the next state's distribution function.

    The last state has no threshold, so that rounding cannot send a draw past it.
    """
    return np.ascontiguousarray(np.cumsum(psi, axis=2)[:, :, :-1])

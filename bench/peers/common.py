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


class Table(NamedTuple):
    """A model with one-hot features. The pair (s, a) has the index a * S + s."""

    transitions: np.ndarray  # [H, A * S, S]
    rewards: np.ndarray  # [H, A * S]
    thresholds: np.ndarray  # [H, A * S, S - 1]
    optimal_value: float


def as_table(features, psi, theta):
    """Return the `Table`, and the index of the pair that each feature stands for."""
    features, psi, theta = (np.asarray(array, dtype=float) for array in (features, psi, theta))
    rows = features.transpose(1, 0, 2).reshape(-1, features.shape[2])
    pairs, columns = rows.argmax(axis=0), rows.argmax(axis=1)
    if not np.array_equal(rows[pairs], np.eye(len(rows))):
        raise ValueError("a table needs one-hot features, with one column for each pair")
    transitions, rewards = psi.take(columns, axis=1), theta.take(columns, axis=1)
    thresholds = next_state_thresholds(transitions)
    return Table(transitions, rewards, thresholds, optimal_value(features, psi, theta)), pairs


class TableRecords:
    """Shows a table peer's estimates in the order of the features. No timed run calls these."""

    def _in_feature_order(self, episode):
        pairs = self.feature_pairs
        return episode._replace(
            theta_hat=episode.theta_hat[:, pairs], noise=episode.noise[:, pairs]
        )

    @property
    def reward_factor(self):
        factor, ridged_visits = self._uncertainties()
        by_step = np.reshape(factor, (*ridged_visits.shape, -1))
        return by_step[:, self.feature_pairs].reshape(factor.shape)

    @property
    def step_inverses(self):
        _, ridged_visits = self._uncertainties()
        return np.eye(len(self.feature_pairs)) / ridged_visits[:, self.feature_pairs, None]

    def _uncertainties(self):
        """Return R with R Rᵀ = Λ⁻¹, and the diagonals [H, A * S] of the Λ_h."""
        raise NotImplementedError

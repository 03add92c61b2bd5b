"""Estimating rewards from labels or preferences, by ridge logistic regression."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import BLOCK, Floats, Ints, stores, zeros
from .compiling import kernel, part
from .copying import copy_array, fill_array
from .covariance import Covariance, new_covariance
from .dynamics import Dynamics
from .elementary import dot
from .ensemble import Ensemble
from .episode import Episode
from .rewards import new_estimate

_RIDGE = 1.0
_MOST_NEWTON_STEPS = 100
_CONVERGED = 1e-7  # a Newton step that moves no logit further leaves an error of its square


@kernel
def sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-logit))


@part
@stores("estimate", "spread", "hessian", "pairs", "labels", "rows_used")
class LogisticRewards(NamedTuple):
    """One Newton step for each row, and an exact refit whenever the rows have doubled.

    That keeps a run linear in K. A row is φ^τ of one episode, or its difference between two,
    and is kept as state-action pairs.
    """

    estimate: Floats  # ŵ
    spread: Covariance  # Σ = κI + Σ xxᵀ, for noise and bonuses
    hessian: Covariance
    pairs: NDArray[np.int32]  # 1 + x·A + a, or 0 after the end [row, episodes in a row, H]
    labels: NDArray[np.int8]  # [row]
    rows_used: Ints  # [1]
    size: int  # the coordinates, of which the last is the intercept if there is one
    has_intercept: bool
    stride: int
    row: Floats  # scratch
    direction: Floats  # scratch

    def learn_rewards(self, dynamics: Dynamics, episode: Episode) -> None:
        self.note_episode(dynamics, episode, 0)
        self.learn_label(dynamics, episode.feedback[0])

    def note_episode(self, dynamics: Dynamics, episode: Episode, side: int) -> None:
        """Put an episode into the coming row: side 0 is added and side 1 subtracted."""
        for step in range(len(episode.actions)):
            pair = episode.states[step] * len(dynamics.table.bonus) + episode.actions[step]
            self.pairs[self.rows_used[0], side, step] = 1 + pair if step < episode.length[0] else 0

    def load_row(self, dynamics: Dynamics, index: int) -> float:
        """Set `row` to a stored row, and return its logit."""
        fill_array(self.row, 0.0)
        actions = len(dynamics.table.bonus)
        for side in range(self.pairs.shape[1]):
            for step in range(self.pairs.shape[2]):
                pair = self.pairs[index, side, step] - 1
                if pair >= 0:
                    sign, first = 1.0 - 2.0 * side, step * self.stride
                    dynamics.add_features(pair // actions, pair % actions, sign, self.row, first)
        if self.has_intercept:
            self.row[self.size - 1] = 1.0
        return dot(self.row, self.estimate)

    def learn_label(self, dynamics: Dynamics, label: float) -> None:
        index = self.rows_used[0]
        self.labels[index] = label
        self.rows_used[0] += 1
        predicted = sigmoid(self.load_row(dynamics, index))
        self.spread.rank_one_update(0, self.row, self.size)
        if index & (index + 1) == 0:
            _refit(self, dynamics)
            return
        _add_curvature(self, predicted)
        self.load_row(dynamics, index)
        _solve(self.hessian, self.row, self.size)
        for j in range(self.size):
            self.estimate[j] += (label - predicted) * self.row[j]

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        """N(0, scale² Σ⁻¹) for each member."""
        self.spread.sample(0, self.size, self.size, ensemble)
        for j in range(self.size):
            ensemble.mix_noise(j, 0.0, j, scale)


@kernel
def _add_curvature(fit: LogisticRewards, predicted: float) -> None:
    """Hessian += p(1 − p) xxᵀ for the row in `row`, which it overwrites."""
    weight = math.sqrt(predicted * (1.0 - predicted))
    for j in range(fit.size):
        fit.row[j] *= weight
    fit.hessian.rank_one_update(0, fit.row, fit.size)


@kernel
def _solve(hessian: Covariance, vector: Floats, size: int) -> None:
    """vector ← RRᵀ vector."""
    hessian.whiten(0, vector, size)
    for i in range(size):
        vector[i] = 0.0
        for j in range(i, size):
            vector[i] += hessian.root[0, i // BLOCK, j, i % BLOCK] * hessian.whitened[j]


@kernel
def _refit(fit: LogisticRewards, dynamics: Dynamics) -> None:
    """Newton's method on all rows, ending with the Hessian at the optimum."""
    largest_move = math.inf
    for _ in range(_MOST_NEWTON_STEPS):
        fill_array(fit.hessian.root, 0.0)
        for j in range(fit.size):
            fit.hessian.root[0, j // BLOCK, j, j % BLOCK] = _RIDGE**-0.5
        copy_array(fit.estimate, fit.direction)
        for j in range(fit.size):
            fit.direction[j] *= -_RIDGE
        for index in range(fit.rows_used[0]):
            predicted = sigmoid(fit.load_row(dynamics, index))
            for j in range(fit.size):
                fit.direction[j] += (fit.labels[index] - predicted) * fit.row[j]
            _add_curvature(fit, predicted)
        if largest_move < _CONVERGED:
            return
        _solve(fit.hessian, fit.direction, fit.size)
        largest_move = 0.0
        for index in range(fit.rows_used[0]):
            fit.load_row(dynamics, index)
            largest_move = max(largest_move, abs(dot(fit.row, fit.direction)))
        # The loss is self-concordant in the logits, so this step length always descends.
        length = math.log1p(largest_move) / largest_move if largest_move > 0.0 else 1.0
        for j in range(fit.size):
            fit.estimate[j] += length * fit.direction[j]


def new_logistic_rewards(
    horizon: int, dim: int, tied: bool, ridge: float, sides: int, rows: int, has_intercept: bool
) -> LogisticRewards:
    size = (dim if tied else horizon * dim) + has_intercept
    return LogisticRewards(
        estimate=new_estimate(size),
        spread=new_covariance([size], ridge),
        hessian=new_covariance([size], _RIDGE),
        pairs=zeros(rows, sides, horizon, dtype=np.int32),
        labels=zeros(rows, dtype=np.int8),
        rows_used=zeros(1, dtype=np.int64),
        size=size,
        has_intercept=has_intercept,
        stride=0 if tied else dim,
        row=new_estimate(size),
        direction=new_estimate(size),
    )

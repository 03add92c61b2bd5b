"""Estimating rewards from binary labels or preferences, by ridge logistic regression."""

import math

import numpy as np

from ..arrays import integers, zeros
from ..exchange.episode import ENDED, Episode, segment_starts
from ..simd.copying import copy_array, fill_array
from ..simd.elementary import dot, sigmoid
from ..simd.layout import PACK, padded
from ..simd.matrices import add_multiple, add_square, clear, matrices
from ..simd.memory import load, store
from ..state import Listing, Stored, require
from .covariance import Covariance
from .ensemble import Ensemble
from .protocols import Dynamics
from .rewards import Rewards, new_estimate
from .root_update import RootUpdate

_RIDGE = 1.0
_MOST_NEWTON_STEPS = 100
_CONVERGED = 1e-7  # a Newton step that moves no logit further leaves an error of its square


class LogisticRewards(Rewards):
    """Estimates θ from labels whose chance of a 1 is the logistic function of φ^τᵀθ.

    It takes one Newton step for each new row, and refits exactly whenever the rows have doubled.
    That keeps a run linear in K. The refit needs all rows, so it keeps the pairs that were played,
    `pairs` [episodes, sides, H].

    A row is φ^τ of one segment. With two `sides` it is the difference of that between two episodes.
    If it `is_laplace`, its noise follows the fit's Hessian I + Σ p(1 − p) xxᵀ, in which an all but
    certain label counts little.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        tied: bool,
        ridge: float,
        sides: int,
        episodes: int,
        intercept: bool,
        segments: int = 1,
        is_laplace: bool = False,
    ) -> None:
        self.horizon, self.sides = dynamics.horizon, sides
        self.segments, self.segment_starts = segments, segment_starts(self.horizon, segments)
        self.pair_count = dynamics.states * dynamics.actions
        self.has_intercept = intercept  # as the last coordinate
        self.size = dynamics.groups * dynamics.dim + intercept
        self.stride = 0 if tied else dynamics.dim
        self.estimate = new_estimate(self.size)
        self.covariance = Covariance([self.size], ridge)  # Σ = κI + Σ xxᵀ, for noise and bonuses
        self.hessian = Covariance([self.size], _RIDGE)
        self.update, self.curvature = RootUpdate(self.hessian), matrices(self.size, self.size)
        self.sampled = self.hessian if is_laplace else self.covariance
        self.pairs = zeros(episodes, sides, self.horizon, dtype=np.int32)  # x·A + a, or ENDED
        self.outcomes = zeros(episodes * segments, dtype=np.int8)  # 0 or 1
        self.rows_used = integers(1)
        self.row = new_estimate(self.size)  # scratch
        self.gradient = new_estimate(self.size)  # scratch

    def learn_rewards(self, dynamics: Dynamics, episode: Episode) -> None:
        self.note_episode(dynamics, episode, 0)
        for label in episode.feedback:
            self.learn_outcome(dynamics, label)

    def note_episode(self, dynamics: Dynamics, episode: Episode, side: int) -> None:
        """Put an episode into the coming rows: side 0 is added and side 1 subtracted."""
        pairs = self.pairs[self.rows_used[0] // self.segments, side]
        for step in range(self.horizon):
            pair = episode.states[step] * dynamics.actions + episode.actions[step]
            pairs[step] = pair if step < episode.length[0] else ENDED

    def load_row(self, dynamics: Dynamics, index: int) -> float:
        """Set `row` to a stored row, and return its logit."""
        fill_array(self.row, 0.0)
        episode, segment = divmod(index, self.segments)
        for side in range(self.sides):
            for step in range(self.segment_starts[segment], self.segment_starts[segment + 1]):
                pair = self.pairs[episode, side, step]
                if pair != ENDED:
                    state, action = pair // dynamics.actions, pair % dynamics.actions
                    sign = 1.0 - 2.0 * side
                    dynamics.add_features(state, action, sign, self.row, step * self.stride)
        if self.has_intercept:
            self.row[self.size - 1] = 1.0
        return dot(self.row, self.estimate)

    def uncertainty(self) -> float:
        """‖row‖ in the norm of Σ⁻¹."""
        return math.sqrt(self.covariance.whiten(0, self.row, self.size))

    def learn_outcome(self, dynamics: Dynamics, outcome: float) -> None:
        """Add the next noted row with its label, 0 or 1."""
        index = self.rows_used[0]
        self.outcomes[index] = outcome
        self.rows_used[0] += 1
        predicted = sigmoid(self.load_row(dynamics, index))
        self.covariance.add_row(0, self.row, self.size)
        if index & (index + 1) == 0:
            self._fit_exactly(dynamics)
            return
        self._weigh_row(predicted)
        self.hessian.add_row(0, self.row, self.size)
        self.load_row(dynamics, index)
        self.hessian.set_gain(0, self.row, self.size)
        for j in range(self.size):
            self.estimate[j] += (outcome - predicted) * self.hessian.gain[j]

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        self.sampled.sample(0, self.size, ensemble)
        for j in range(self.size):
            ensemble.mix_noise(j, 0.0, j, scale)

    def noise_variance(self) -> float:
        return 0.25  # the most that a label has

    def total_log_det(self) -> float:
        return self.covariance.total_log_det()

    def _weigh_row(self, predicted: float) -> None:
        """Scale `row` so that its square is the Hessian's term p(1 − p) xxᵀ."""
        weight = math.sqrt(predicted * (1.0 - predicted))
        for j in range(0, self.size, PACK):
            store(self.row, (j,), load(self.row, (j,)) * weight)

    def _fit_exactly(self, dynamics: Dynamics) -> None:
        """Newton's method on all rows, ending with the Hessian at the optimum."""
        largest_move, size = math.inf, padded(self.size)
        for _ in range(_MOST_NEWTON_STEPS):
            clear(self.curvature, size, size)
            copy_array(self.estimate, self.gradient)
            for j in range(self.size):
                self.gradient[j] *= -_RIDGE
            for index in range(self.rows_used[0]):
                predicted = sigmoid(self.load_row(dynamics, index))
                add_multiple(self.gradient, self.outcomes[index] - predicted, self.row, size)
                self._weigh_row(predicted)
                add_square(self.curvature, self.row, size)
            self.update.replace(0, self.curvature, size, _RIDGE)
            if largest_move < _CONVERGED:
                return
            self.hessian.set_gain(0, self.gradient, self.size)
            largest_move = 0.0
            for index in range(self.rows_used[0]):
                self.load_row(dynamics, index)
                largest_move = max(largest_move, abs(dot(self.hessian.gain, self.row)))
            # The loss is self-concordant in the logits, so this step length always descends.
            length = math.log1p(largest_move) / largest_move if largest_move > 0.0 else 1.0
            for j in range(self.size):
                self.estimate[j] += length * self.hessian.gain[j]

    def stored(self) -> Listing:
        yield "estimate", self.estimate[: self.size]
        yield "covariance", self.covariance
        yield "hessian", self.hessian
        room, is_whole = len(self.outcomes), self.segments == 1
        yield "rows_used", Stored(self.rows_used, least=0, most=room, counts_episodes=is_whole)
        require(self.rows_used[0] % self.segments == 0, "it has only some labels of an episode")
        played = slice(self.rows_used[0] // self.segments)
        yield "pairs", Stored(self.pairs, played, least=ENDED, most=self.pair_count - 1)
        yield "outcomes", Stored(self.outcomes, slice(self.rows_used[0]), least=0, most=1)

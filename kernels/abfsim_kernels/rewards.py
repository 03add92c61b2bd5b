"""Estimating θ from sums of rewards, and drawing the noise ζ around it.

A reward model has `estimate` (θ̂, flat, step after step), `learn_rewards`, `draw_noise` and
`total_log_det`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .arrays import BLOCK, Floats, Ints, padded, stores, zeros
from .compiling import kernel, part
from .copying import copy_array
from .covariance import Covariance, new_covariance
from .dynamics import Dynamics
from .ensemble import Ensemble
from .episode import Episode, segment_starts


@part
@stores("estimate", "covariance", "order", "active")
class Regression(NamedTuple):
    """Ridge regression of each segment's sum on its features: θ̂ = Λ⁻¹ Σ φ v.

    Untied segments share no coordinate, so each is a group of its own. Within a group the
    coordinates stand in the order of their first use, which keeps the unused ones diagonal.
    """

    estimate: Floats  # θ̂ [coordinates]
    covariance: Covariance
    order: Ints  # the coordinate at each position of each group, group after group
    active: Ints  # the coordinates used so far [group]
    group_starts: Ints  # the first coordinate of each group [groups + 1]
    segment_starts: Ints  # [M + 1]
    stride: int  # coordinates from one step to the next: d, or 0 if tied
    features: Floats  # scratch, φ^τ by coordinate; zero between episodes
    row: Floats  # scratch, φ^τ by position

    def learn_rewards(self, dynamics: Dynamics, episode: Episode) -> None:
        for segment in range(len(episode.feedback)):
            first = self.segment_starts[segment]
            stop = min(self.segment_starts[segment + 1], episode.length[0])
            for step in range(first, stop):
                state, action = episode.states[step], episode.actions[step]
                dynamics.add_features(state, action, 1.0, self.features, step * self.stride)
            if first < stop:
                _regress(self, segment if self.stride else 0, episode.feedback[segment])

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        """ζ ~ N(0, scale² Λ⁻¹) for each member."""
        for group in range(len(self.active)):
            first, stop = self.group_starts[group], self.group_starts[group + 1]
            self.covariance.sample(group, stop - first, self.active[group], ensemble)
            for position in range(stop - first):
                ensemble.mix_noise(self.order[first + position], 0.0, position, scale)

    def total_log_det(self) -> float:
        return self.covariance.total_log_det()


@kernel
def _regress(regression: Regression, group: int, target: float) -> None:
    """One step of recursive least squares on the row in `features`, which it clears."""
    features, row, estimate = regression.features, regression.row, regression.estimate
    order = regression.order[regression.group_starts[group] : regression.group_starts[group + 1]]
    active = regression.active[group]
    for position in range(active, len(order)):
        if features[order[position]] != 0.0:
            order[position], order[active] = order[active], order[position]
            active += 1
    regression.active[group] = active
    residual = target
    for position in range(active):
        row[position], features[order[position]] = features[order[position]], 0.0
        residual -= row[position] * estimate[order[position]]
    for position in range(active, min(active + BLOCK, len(row))):
        row[position] = 0.0
    step_size = residual / regression.covariance.rank_one_update(group, row, active)
    for position in range(active):
        estimate[order[position]] += step_size * regression.covariance.gain[position]


def new_regression(horizon: int, dim: int, tied: bool, segments: int, ridge: float) -> Regression:
    starts = segment_starts(horizon, segments)
    group_starts = np.array([0, dim], np.int64) if tied else starts * dim
    coordinates = int(group_starts[-1])
    covariance = new_covariance(np.diff(group_starts).tolist(), ridge)
    return Regression(
        estimate=new_estimate(coordinates),
        covariance=covariance,
        order=np.arange(coordinates, dtype=np.int64),
        active=zeros(len(group_starts) - 1, dtype=np.int64),
        group_starts=group_starts,
        segment_starts=starts,
        stride=0 if tied else dim,
        features=zeros(coordinates),
        row=zeros(len(covariance.gain)),
    )


def new_estimate(coordinates: int) -> Floats:
    """Zeros for θ̂, with room for the last step's tile to overhang."""
    return zeros(padded(coordinates) + BLOCK)


@part
@stores("estimate", "precision", "log_det")
class Means(NamedTuple):
    """The same regression for one-hot features and a reward at every step: Λ is diagonal."""

    estimate: Floats
    precision: Floats  # λ + visits [coordinates]
    log_det: Floats  # [1]
    stride: int

    def learn_rewards(self, dynamics: Any, episode: Episode) -> None:
        for step in range(episode.length[0]):
            pair = dynamics.pair(episode.states[step], episode.actions[step])
            coordinate = step * self.stride + pair
            if self.precision[coordinate] > 0.0:
                self.log_det[0] += math.log1p(1.0 / self.precision[coordinate])
            self.precision[coordinate] += 1.0
            residual = episode.feedback[step] - self.estimate[coordinate]
            self.estimate[coordinate] += residual / self.precision[coordinate]

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        ensemble.draw_normals(len(self.precision))
        for coordinate in range(len(self.precision)):
            deviation = scale / math.sqrt(self.precision[coordinate])
            ensemble.mix_noise(coordinate, 0.0, coordinate, deviation)

    def total_log_det(self) -> float:
        return self.log_det[0]


def new_means(horizon: int, pairs: int, tied: bool, ridge: float) -> Means:
    coordinates = pairs if tied else horizon * pairs
    return Means(
        new_estimate(coordinates), np.full(coordinates, ridge), zeros(1), 0 if tied else pairs
    )


@part
@stores("current", "published")
class RarelySwitching(NamedTuple):
    """A tied regression whose θ̂ and Λ are published only when det Λ has grown by a factor."""

    estimate: Floats  # the array of `published`
    current: Regression
    published: Regression
    log_factor: float

    def learn_rewards(self, dynamics: Dynamics, episode: Episode) -> None:
        current, published = self.current, self.published
        current.learn_rewards(dynamics, episode)
        if has_grown(current.total_log_det() - published.total_log_det(), self.log_factor):
            copy_array(current.estimate, published.estimate)
            copy_array(current.covariance.root, published.covariance.root)
            published.covariance.log_det[0] = current.covariance.log_det[0]
            published.active[0] = current.active[0]
            for position in range(len(current.order)):
                published.order[position] = current.order[position]

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        self.published.draw_noise(ensemble, scale)


def new_rarely_switching(horizon: int, dim: int, ridge: float, factor: float) -> RarelySwitching:
    current, published = (new_regression(horizon, dim, True, 1, ridge) for _ in range(2))
    return RarelySwitching(published.estimate, current, published, math.log(factor))


@kernel
def has_grown(log_growth: float, log_factor: float) -> bool:
    """One-hot determinants hit a factor such as 2 exactly, so rounding must not decide."""
    return log_growth > log_factor - 1e-9

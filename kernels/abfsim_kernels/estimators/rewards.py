"""Estimating θ from sums of rewards."""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Floats, full, integers, is_measuring, zeros
from ..exchange.episode import Episode, segment_starts
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.layout import PACK, padded
from ..state import Listing, Stored, require
from .count_dynamics import CountDynamics
from .covariance import Covariance
from .ensemble import Ensemble
from .growth import has_grown
from .protocols import Dynamics

SQUARES, ROWS = range(2)
UNSEEN_VARIANCE = 0.25
"""The most by which a neglected pair's reward, in [0, 1], can vary more than those played."""


def new_estimate(coordinates: int) -> Floats:
    """Zeros for θ̂, with room for the last step's tile to overhang."""
    return zeros(padded(coordinates) + PACK)


class Rewards(Part):
    """The reward estimate θ̂ with its Λ."""

    estimate: Floats  # θ̂, flat, step after step
    coordinates: int  # the number of its entries
    learn_rewards: Callable[..., None]  # adds an episode's feedback; the dynamics give its features
    draw_noise: Callable[..., None]  # ζ ← N(0, scale² σ̂² Λ⁻¹) for each member of an ensemble
    total_log_det: Callable[..., float]  # log (det Λ / det λI)
    misfit: Floats  # the least Σ (v − φᵀθ)² + λ‖θ‖², and the number of rows

    def noise_variance(self) -> float:
        """The variance that a total may have. The ridge counts as a row for each coordinate."""
        rows = self.misfit[ROWS] + self.coordinates
        return max(self.misfit[SQUARES], 0.0) / rows + UNSEEN_VARIANCE

    def lasting_variance(self) -> float:
        """The part of that which the β's must go on allowing for, though later totals vary less."""
        return self.noise_variance()

    def deviation(self) -> float:
        """σ̂, the totals' deviation as measured. It is 1 where the β's are absolute."""
        return 1.0

    def refit(self) -> None:
        """An epoch begins: bring θ̂ up to date, if it waits for that."""


class Regression(Rewards):
    """The poster's ridge regression of each segment's total on its features φ^τ.

    Untied segments share no coordinate, so each is a group of the covariance. Within a group, the
    coordinates stand in the order of their first use. That keeps the unused ones diagonal, and so a
    table pays only for the pairs that it has played.

    Attributes
    ----------
    estimate : array [G·d], θ̂ by coordinate
    order : array [G·d], the coordinate that stands at each position
    active : array [groups], how many coordinates have been used
    """

    def __init__(self, dynamics: Dynamics, tied: bool, segments: int, ridge: float) -> None:
        self.dim, self.coordinates = dynamics.dim, dynamics.groups * dynamics.dim
        self.stride = 0 if tied else self.dim  # coordinates from one step to the next
        self.segment_starts = segment_starts(dynamics.horizon, segments)
        self.group_starts = self.dim * (np.arange(2) if tied else self.segment_starts)
        self.covariance = Covariance(np.diff(self.group_starts).tolist(), ridge)
        self.estimate, self.misfit = new_estimate(self.coordinates), zeros(2)
        self.order = integers(self.coordinates)
        self.active = integers(self.covariance.groups)
        self.features = zeros(self.coordinates)  # scratch, φ^τ by coordinate; 0 between episodes
        self.row = zeros(padded(self.covariance.size))  # scratch, φ^τ by position
        if not is_measuring():
            self.order[:] = np.arange(self.coordinates)

    def learn_rewards(self, dynamics: Dynamics, episode: Episode) -> None:
        """Add a row for each segment of the episode in which a step was taken."""
        for segment in range(len(episode.feedback)):
            first = self.segment_starts[segment]
            stop = min(self.segment_starts[segment + 1], episode.length[0])
            for step in range(first, stop):
                dynamics.add_step(episode, step, self.features, step * self.stride)
            if first < stop:
                group = segment if self.stride else 0
                self._gather_row(group)
                self.regress(group, episode.feedback[segment])

    def _gather_row(self, group: int) -> None:
        """Move `features` into `row`, giving the next positions to coordinates not used before."""
        features, row, active = self.features, self.row, self.active[group]
        order = self.order[self.group_starts[group] : self.group_starts[group + 1]]
        for position in range(active, len(order)):
            if features[order[position]] != 0.0:
                order[position], order[active] = order[active], order[position]
                active += 1
        self.active[group] = active
        for position in range(active):
            row[position], features[order[position]] = features[order[position]], 0.0
        for position in range(active, min(active + PACK, len(row))):
            row[position] = 0.0

    def regress(self, group: int, total: float) -> None:
        """θ̂ = Λ⁻¹ Σ φ v, kept up for one more row as θ̂ += Λ⁻¹φ (v − φᵀθ̂)."""
        row, estimate, active = self.row, self.estimate, self.active[group]
        order = self.order[self.group_starts[group] :]
        residual = total
        for position in range(active):
            residual -= row[position] * estimate[order[position]]
        step_size = residual / self.covariance.add_row(group, row, active)
        self.misfit[SQUARES] += step_size * residual
        self.misfit[ROWS] += 1.0
        for position in range(active):
            estimate[order[position]] += step_size * self.covariance.gain[position]

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        """ζ ← N(0, scale² σ̂² Λ⁻¹), for each member."""
        scale *= self.deviation()
        for group in range(len(self.active)):
            first, stop = self.group_starts[group], self.group_starts[group + 1]
            self.covariance.sample(group, self.active[group], ensemble)
            for position in range(stop - first):
                ensemble.mix_noise(self.order[first + position], 0.0, position, scale)

    def total_log_det(self) -> float:
        return self.covariance.total_log_det()

    def stored(self) -> Listing:
        yield "estimate", self.estimate[: self.coordinates].reshape(-1, self.dim)
        yield "covariance", self.covariance
        yield "misfit", self.misfit
        yield "order", self.order
        yield "active", Stored(self.active, least=0)

    def restored(self) -> None:
        by_group = np.split(self.order, self.group_starts[1:-1])
        is_order = np.concatenate([np.sort(order) for order in by_group]) == np.arange(
            self.coordinates
        )
        require(is_order.all(), "its order does not list each coordinate once")
        require((self.active <= self.covariance.sizes).all(), "it uses coordinates that it has not")


class Means(Rewards):
    """The regression for one-hot features and a reward at every step, whose Λ is diagonal."""

    def __init__(self, dynamics: Dynamics, tied: bool, ridge: float, prior: float = 0.0) -> None:
        self.dim, self.coordinates = dynamics.dim, dynamics.groups * dynamics.dim
        self.stride = 0 if tied else self.dim
        self.estimate, self.misfit = new_estimate(self.coordinates), zeros(2)
        self.estimate.fill(prior)
        self.precision = full(ridge, self.coordinates)  # λ + visits
        self.log_det = zeros(1)

    def learn_rewards(self, dynamics: CountDynamics, episode: Episode) -> None:
        for step in range(episode.length[0]):
            pair = dynamics.pair(episode.states[step], episode.actions[step])
            self.add_rewards(step * self.stride + pair, 1.0, episode.feedback[step])

    def add_rewards(self, coordinate: int, count: float, summed: float) -> None:
        """Add `count` rewards of one coordinate, given their sum."""
        if self.precision[coordinate] > 0.0:
            self.log_det[0] += math.log1p(count / self.precision[coordinate])
        self.precision[coordinate] += count
        residual = summed - count * self.estimate[coordinate]
        self.estimate[coordinate] += residual / self.precision[coordinate]
        self.misfit[SQUARES] += residual * residual * (1 / count - 1 / self.precision[coordinate])
        self.misfit[ROWS] += count

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        ensemble.draw_normals(self.coordinates)
        for coordinate in range(self.coordinates):
            deviation = scale / math.sqrt(self.precision[coordinate])
            ensemble.mix_noise(coordinate, 0.0, coordinate, deviation)

    def total_log_det(self) -> float:
        return self.log_det[0]

    def stored(self) -> Listing:
        yield "estimate", self.estimate[: self.coordinates].reshape(-1, self.dim)
        yield "precision", Stored(self.precision.reshape(-1, self.dim), least=0)
        yield "log_det", Stored(self.log_det, least=0)
        yield "misfit", self.misfit


class RarelySwitching(Rewards):
    """A tied regression whose θ̂ and Λ are published only when det Λ has grown by a factor."""

    def __init__(self, dynamics: Dynamics, ridge: float, factor: float) -> None:
        self.current = Regression(dynamics, True, 1, ridge)
        self.published = Regression(dynamics, True, 1, ridge)
        self.estimate, self.misfit = self.published.estimate, self.current.misfit
        self.coordinates, self.log_factor = self.current.coordinates, math.log(factor)

    def learn_rewards(self, dynamics: Dynamics, episode: Episode) -> None:
        current, published = self.current, self.published
        current.learn_rewards(dynamics, episode)
        if has_grown(current.total_log_det() - published.total_log_det(), self.log_factor):
            published.covariance.copy_from(current.covariance)
            copy_array(current.estimate, published.estimate)
            copy_array(current.order, published.order)
            copy_array(current.active, published.active)

    def draw_noise(self, ensemble: Ensemble, scale: float) -> None:
        self.published.draw_noise(ensemble, scale)

    def total_log_det(self) -> float:
        return self.published.total_log_det()

    def stored(self) -> Listing:
        yield "current", self.current
        yield "published", self.published

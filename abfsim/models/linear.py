"""Models given by features and their factors. Nothing here forms an S×S matrix."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.world.branches import FactorBranches
from abfsim_kernels.world.models import LinearFactors

from .. import archives, checks, memory
from ..errors import InputError
from .distributions import ROUNDING_MISS, SILENT_MISS, row_divisors
from .features import distinct_rows
from .model import Model

_MOST_PRODUCTS_CHECKED = 2e10
_SAMPLED = " (signs checked on a sample)"
_NEGATIVE_ROUNDING = -1e-9


class LinearModel(Model):
    """A validated linear model: φ [S, A, d], ψ [H, d, S] and θ [H, d]."""

    features: Floats

    def __init__(
        self,
        features: ArrayLike,
        psi: ArrayLike,
        theta: ArrayLike,
        horizon: int | None,
        **options: Any,
    ) -> None:
        features = checks.feature_array(features)
        self.states, self.actions, self.dim = features.shape
        self.horizon, psi, theta = _checked_factors(features, psi, theta, horizon)
        self.stationary = bool((psi == psi[0]).all() and (theta == theta[0]).all())
        if self.stationary:
            psi, theta = psi[:1], theta[:1]
        firsts, self._classes = distinct_rows(features)
        self._firsts = firsts
        _normalise(features, psi, firsts, self._classes)
        distinct = features[firsts]
        if not _check_nonnegative(distinct, psi, firsts):
            options["name"] = str(options["name"]).removesuffix(_SAMPLED) + _SAMPLED
        self._store(features, psi, theta)
        self.can_end = False
        self.offered = checks.offered_actions(None, self.horizon, self.states, self.actions)
        means = [np.einsum("sad,d->sa", distinct, row) for row in theta]
        self._distinct: LinearModel | None = None
        self.set_options(min(map(np.min, means)), max(map(np.max, means)), **options)
        self.merge_duplicates()

    def merge_duplicates(self) -> None:
        if len(self._firsts) < self.states:
            self._distinct = self._joined(self._firsts, self._classes)

    def _store(self, features: Floats, psi: Floats, theta: Floats) -> None:
        features.flags.writeable = False
        self.features = features
        self.psi = np.broadcast_to(psi, (self.horizon, *psi.shape[1:]))
        self.theta = np.broadcast_to(theta, (self.horizon, theta.shape[1]))

    def mean_rewards(self, step: int) -> Floats:
        return self._on_pairs(self.theta[step])

    def expected_next(self, step: int, values: Floats, ended_value: float = 0.0) -> Floats:
        return self._on_pairs(self._next_weights(step, values))

    def action_values(self, step: int, values: Floats) -> Floats:
        return self._on_pairs(self.theta[step] + self._next_weights(step, values))

    def arrivals(self, step: int, masses: Floats) -> Floats:
        mixed = np.einsum("sa,sad->d", masses, self.features)
        return np.maximum(np.einsum("d,ds->s", mixed, self.psi[step]), 0.0)

    def _next_weights(self, step: int, values: Floats) -> Floats:
        return np.einsum("ds,s->d", self.psi[step], values)

    def _on_pairs(self, weights: Floats) -> Floats:
        return np.einsum("sad,d->sa", self.features, weights)

    def dense_transitions(self) -> Floats:
        psi = self._layers(self.psi)
        size = 16 * len(psi) * self.states**2 * self.actions
        memory.require(size, f"the dense transitions of {self.name}", "Use a smaller model.")
        dense = np.maximum(np.einsum("sad,hdt->hsat", self.features, psi), 0.0)
        return np.pad(dense, [(0, 0)] * 3 + [(0, 1)])

    @functools.cached_property
    def compiled(self) -> LinearFactors:
        return LinearFactors(self.features, self.psi, self.theta)

    @functools.cached_property
    def mixture(self) -> tuple[Floats, Floats]:
        """Nonnegative factors as distributions: each pair's over the rows of ψ, and each row's."""
        masses = self.psi.sum(axis=2)
        weights = self.features.reshape(-1, self.dim) * masses[:, None]
        return weights, np.ascontiguousarray(self.psi / np.where(masses > 0, masses, 1)[..., None])

    def compile_branches(self, gaps: Floats, fewest_together: Ints) -> FactorBranches:
        return FactorBranches(self.compiled, gaps, fewest_together)

    def repeat_chances(self, step: int) -> Floats:
        overlaps = np.einsum("is,js->ij", self.psi[step], self.psi[step])
        mixed = np.einsum("sai,ij->saj", self.features, overlaps)
        return np.einsum("saj,saj->sa", mixed, self.features)

    def _layers(self, factor: Floats) -> Floats:
        return factor[:1] if self.stationary else factor

    def defining_arrays(self) -> archives.Arrays:
        step = 0 if self.stationary else slice(None)
        return {"features": self.features, "psi": self.psi[step], "theta": self.theta[step]}

    def merged(self, features: Floats | None) -> tuple[Model, Ints | None]:
        if self._distinct is None:
            return self, None
        if features is None:
            return self._distinct, self._classes
        both = np.column_stack([self._classes, distinct_rows(features)[1]])
        firsts, classes = distinct_rows(both.astype(float))
        return self._joined(firsts, classes), classes

    def _joined(self, firsts: Ints, classes: Ints) -> "LinearModel":
        """States with the same features have the same future, so their columns of ψ add up."""
        joined = self.unsolved_copy()
        joined.states = len(firsts)
        psi = np.array([[np.bincount(classes, row) for row in p] for p in self._layers(self.psi)])
        joined._store(self.features[firsts], psi, self._layers(self.theta))
        joined.initial = np.bincount(classes, self.initial).astype(float)
        joined.offered, joined.state_labels = self.offered[:, firsts], range(len(firsts))
        joined._distinct = None
        return joined


def _checked_factors(
    features: Floats, psi: ArrayLike, theta: ArrayLike, horizon: int | None
) -> tuple[int, Floats, Floats]:
    """The horizon, ψ [H or 1, d, S] and θ [H or 1, d]."""
    states, _, dim = features.shape
    psi, theta = checks.finite_array("psi", psi), checks.finite_array("theta", theta)
    if psi.ndim not in (2, 3) or psi.shape[-2:] != (dim, states):
        raise InputError(f"psi must have shape [H, d, S] = (H, {dim}, {states}), not {psi.shape}")
    if theta.ndim not in (1, 2) or theta.shape[-1] != dim:
        raise InputError(f"theta must have shape [H, d] = (H, {dim}), not {theta.shape}")
    steps = {"horizon": None if horizon is None else checks.horizon(horizon)}
    steps["psi"] = len(psi) if psi.ndim == 3 else None
    steps["theta"] = len(theta) if theta.ndim == 2 else None
    given = {source: count for source, count in steps.items() if count is not None}
    if not given:
        raise InputError("horizon is missing, and neither psi nor theta has an axis for the step")
    if len(set(given.values())) > 1:
        counts = ", ".join(f"{source} has {count}" for source, count in given.items())
        raise InputError(f"the numbers of steps differ: {counts}")
    return max(given.values()), psi.reshape(-1, dim, states), theta.reshape(-1, dim)


def _describe(step: int, state: int, action: int) -> str:
    return f"features[{state}, {action}] @ psi[{step}]"


def _normalise(features: Floats, psi: Floats, firsts: Ints, classes: Ints) -> None:
    """Check that every φᵀψ_h sums to 1, and repair in place factors that were rounded."""

    def sums() -> Floats:
        return np.einsum("sad,hd->hsa", features[firsts], psi.sum(axis=2))

    def describe(place: tuple[int, ...]) -> str:
        return _describe(place[0], firsts[place[1]], place[2])

    if (row_divisors(sums(), describe) == 1).all():
        return
    masses = psi.sum(axis=2, keepdims=True)
    if (np.abs(masses - 1) <= ROUNDING_MISS).all():
        psi /= masses
    features /= sums().mean(axis=0)[classes, :, None]
    if (misses := np.abs(sums() - 1) > SILENT_MISS).any():
        raise InputError(
            f"{describe(checks.first_place(misses))} misses a sum of 1 by different amounts at "
            "different steps, which no rescaling mends. Give the factors with more digits"
        )


def _check_nonnegative(features: Floats, psi: Floats, states: Ints) -> bool:
    """Check that no φᵀψ_h has a negative entry, and return whether all entries were checked.

    `states` numbers the rows of `features`. Large signed factors would take hours to multiply out,
    so only a sample of their pairs is checked.
    """
    _, actions, dim = features.shape
    rows, is_whole = features.reshape(-1, dim), True
    positive, negative = np.maximum(rows, 0), np.minimum(rows, 0)
    for step, factor in enumerate(psi):
        # A bound from the range of each row of ψ settles all nonnegative factors at once.
        bounds = positive @ factor.min(axis=1) + negative @ factor.max(axis=1)
        doubtful = np.flatnonzero(bounds < _NEGATIVE_ROUNDING)
        if not len(doubtful):
            continue
        columns, _ = distinct_rows(factor.T)
        affordable = max(1, int(_MOST_PRODUCTS_CHECKED / (len(psi) * len(columns) * dim)))
        if len(doubtful) > affordable:
            is_whole = False
            doubtful = np.random.default_rng(step).choice(doubtful, affordable, replace=False)
        distinct, chunk = factor[:, columns], max(1, 2**21 // len(columns))
        for first in range(0, len(doubtful), chunk):
            probabilities = rows[doubtful[first : first + chunk]] @ distinct
            if probabilities.min() < _NEGATIVE_ROUNDING:
                row, column = checks.first_place(probabilities < _NEGATIVE_ROUNDING)
                state, action = divmod(doubtful[first + row], actions)
                raise InputError(
                    f"{_describe(step, states[state], action)} gives state {columns[column]} "
                    f"probability {probabilities[row, column]:.6g}; it cannot be negative"
                )
    return is_whole

"""Models whose rewards follow a sequence that is fixed in advance.

Such a model's own rewards and values are those of the mean over the sequence, or over a run. Its
range, and whatever else a learner is told, covers every phase.
"""

import abc
import functools
from dataclasses import replace
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.jit.parts import replaced
from abfsim_kernels.world.branches import Branches
from abfsim_kernels.world.changing_models import ChangingFactors, ChangingModel, ChangingOutcomes
from abfsim_kernels.world.changing_world import ChangingWorld

from .. import archives, memory
from .linear import LinearModel
from .model import Model
from .outcomes import Outcomes
from .reward_forms import fitting_forms
from .tabular import TabularModel

SAVED = ("phase_rewards", "phase_lengths")
"""The arrays that a saved model has beside those of its first phase."""

_PRODUCTS_AT_ONCE = 2**20


class Changing(Model):
    """Phase i has the rewards `sequence[i]`, for `lengths[i]` episodes. Then all begin again."""

    changes = True
    sequence: Floats
    lengths: Ints
    first: Model  # the model of the first phase
    extremes: tuple[float, float]  # of the mean rewards

    def mean_over(self, episodes: int | None) -> Floats:
        """The mean of the sequence over so many episodes, or over one cycle."""
        counts = self.lengths.astype(float)
        if episodes is not None:
            cycles, rest = divmod(episodes, counts.sum())
            counts = cycles * counts + np.clip(rest - (counts.cumsum() - counts), 0, counts)
        return np.einsum("n,n...->...", counts / counts.sum(), self.sequence)

    def averaged(self, episodes: int) -> Model:
        model = self.unsolved_copy()
        model.take_mean(self.mean_over(episodes))
        return model

    @abc.abstractmethod
    def take_mean(self, rewards: Floats) -> None:
        """Make these its own rewards."""

    @abc.abstractmethod
    def for_one_run(self, for_blocks: bool) -> ChangingModel:
        """The model as a part with rewards of its own, into which a run writes each phase."""

    def new_world(self, seed: np.random.SeedSequence, for_blocks: bool = False) -> ChangingWorld:
        rows = 1 if for_blocks else len(self.initial.nonzero()[0])
        size = 8 * rows * self.horizon * self.states * self.actions
        remedy = "Use fewer starts, or hold the plans."
        memory.require(4 * size, f"summing the gaps of {self.name}", remedy)
        model, noise = self.for_one_run(for_blocks), (self.noise, self.noise_scale)
        return ChangingWorld(model, self.lengths, for_blocks, self.initial, *noise, seed)

    def comparator_in(self, world: Any) -> Floats:
        return world.optimum.values

    def branches_in(self, world: Any) -> Branches:
        # A table's branches read its means from the model, and leave these unused.
        own = {"model": world.model, "gaps": world.optimum.gaps, "means": world.model.means}
        return replaced(self.branches, **own)

    def given_sequence(self) -> Floats:
        """As `with_rewards` takes it."""
        return self.sequence

    def defining_arrays(self) -> archives.Arrays:
        phases = dict(zip(SAVED, (self.given_sequence(), self.lengths), strict=True))
        return self.first.saved_arrays() | phases

    def saved_arrays(self) -> archives.Arrays:
        return self.archive()


class ChangingTable(Changing, TabularModel):
    """In place of a reward, each of its outcomes has its place in a phase [H or 1, S, A, ·]."""

    def __init__(
        self, placed: Outcomes, sequence: Floats, lengths: Ints, first: Model, **options: Any
    ) -> None:
        self.lay_out(placed, first.horizon, first.discount)
        self.sequence, self.lengths, self.first = sequence, lengths, first
        self.board, self.steps_cut = first.board, first.steps_cut
        self.take_mean(self.mean_over(None))
        self._highest = sequence.max(axis=0)
        lowest = paying(self.outcomes, sequence.min(axis=0)).rewards
        self.extremes = float(lowest.min()), float(self.best_outcomes().rewards.max())
        self.set_rewards(*self.extremes, **options)

    def take_mean(self, rewards: Floats) -> None:
        self.means = paying(self.outcomes, rewards).means()

    def best_outcomes(self) -> Outcomes:
        return paying(self.outcomes, self._highest)

    @functools.cached_property
    def reward_forms(self) -> list[str]:  # type: ignore[override]
        """The forms are linear, so one that fits a random blend of the phases fits each."""
        weights = np.random.default_rng(0).uniform(1, 2, len(self.sequence))
        blend = np.einsum("n,n...->...", weights / weights.sum(), self.sequence)
        return fitting_forms(paying(self.naming_endings().drawn, blend))

    def for_one_run(self, for_blocks: bool) -> ChangingOutcomes:
        return ChangingOutcomes(self.compiled, self.sequence.reshape(len(self.sequence), -1))

    def given_sequence(self) -> Floats:
        return self.sequence[..., :-1] if self.sequence.shape[-1] > 1 else self.sequence[..., 0]


class ChangingLinear(Changing, LinearModel):
    """A linear model whose θ follows a `sequence` [phases, H or 1, d]."""

    def __init__(self, sequence: Floats, lengths: Ints, first: LinearModel, **options: Any) -> None:
        vars(self).update(vars(first.unsolved_copy()))
        self.sequence, self.lengths, self.first = sequence, lengths, first
        self.stationary &= sequence.shape[1] == 1
        self.extremes = _extremes(first.merged(None)[0].features, sequence)
        self.take_mean(self.mean_over(None))
        self.set_options(*self.extremes, **options)
        self.merge_duplicates()

    def take_mean(self, rewards: Floats) -> None:
        self.theta = np.broadcast_to(rewards, self.theta.shape)
        self.merge_duplicates()

    def for_one_run(self, for_blocks: bool) -> ChangingFactors:
        return ChangingFactors(self.compiled, self.sequence, lists_means=for_blocks)


def _extremes(features: Any, sequence: Floats) -> tuple[float, float]:
    """The least and the largest φᵀθ. BLAS only finds them, since its rounding may vary."""
    rows, thetas = features.reshape(-1, features.shape[2]), sequence.reshape(-1, sequence.shape[2])
    size, found = max(1, _PRODUCTS_AT_ONCE // len(rows)), []
    for chunk in (thetas[first : first + size] for first in range(0, len(thetas), size)):
        products = chunk @ rows.T
        for theta in chunk[np.array([products.argmin(), products.argmax()]) // len(rows)]:
            means = np.einsum("sad,d->sa", features, theta)
            found += [means.min(), means.max()]
    return float(min(found)), float(max(found))


def paying(placed: Outcomes, rewards: Floats) -> Outcomes:
    """Outcomes that have places in a phase, with what that phase pays there."""
    return replace(placed, rewards=rewards.ravel()[placed.rewards.astype(np.int64)])

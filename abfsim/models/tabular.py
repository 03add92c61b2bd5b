"""Models given by a table of transitions."""

from typing import Any, cast

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import ENDED
from abfsim_kernels.world.branches import TableBranches
from abfsim_kernels.world.models import OutcomeList

from .. import archives, memory
from .model import Model
from .outcomes import Outcomes


class TabularModel(Model):
    def __init__(self, outcomes: Outcomes, horizon: int, **options: Any) -> None:
        self._outcomes = outcomes = outcomes.canonical()
        layers, self.states, self.actions = outcomes.shape
        self.horizon, self.dim = horizon, self.states * self.actions
        self.offered = outcomes.offered()
        if (self.offered == self.offered[0]).all():
            self.offered = self.offered[:1]
        self.stationary = layers == 1
        self.can_end = bool((outcomes.next_states == ENDED).any())
        self.means = outcomes.per_row(outcomes.probabilities * outcomes.rewards)
        self.set_options(outcomes.rewards.min(), outcomes.rewards.max(), **options)
        if self.can_end and self.return_bound is None and self.noise == "none":
            self.return_bound = float(outcomes.largest_totals(horizon)[self.initial > 0].max())

    def mean_rewards(self, step: int) -> Floats:
        return self.means[min(step, len(self.means) - 1)]

    def expected_next(self, step: int, values: Floats, ended_value: float = 0.0) -> Floats:
        layer = self._outcomes.of_step(step)
        next_values = np.append(values, ended_value)[layer.next_states]
        return layer.per_row(layer.probabilities * next_values)[0]

    def dense_transitions(self) -> Floats:
        outcomes, width = self._outcomes, self.states + 1
        size = self.means.size * width
        memory.require(8 * size, f"the dense transitions of {self.name}", "Use a smaller model.")
        places = outcomes.rows * width + outcomes.next_states % width
        dense = np.bincount(places, outcomes.probabilities, size).astype(float, copy=False)
        return dense.reshape(*outcomes.shape, width)

    def compile(self) -> OutcomeList:
        own = self._outcomes
        return OutcomeList(
            self.horizon, own.rows, own.next_states, own.probabilities, own.rewards, self.means
        )

    def compile_branches(self, gaps: Floats, fewest_together: Ints) -> TableBranches:
        return TableBranches(cast(OutcomeList, self.compiled), gaps, fewest_together)

    def repeat_chances(self, step: int) -> Floats:
        layer = self._outcomes.of_step(step)
        return layer.per_row(layer.probabilities**2)[0]

    def defining_arrays(self) -> archives.Arrays:
        arrays = {f"outcome_{name}": own for name, own in vars(self._outcomes).items()}
        arrays |= {"state_labels": self.state_labels, "action_labels": self.action_labels}
        return {name: np.asarray(own) for name, own in arrays.items()}

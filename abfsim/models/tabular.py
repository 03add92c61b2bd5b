"""Models given by a table of transitions."""

import copy
import functools
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import ENDED
from abfsim_kernels.world.branches import TableBranches
from abfsim_kernels.world.models import OutcomeList

from .. import archives, memory
from ..errors import note
from .model import Model
from .outcomes import Outcomes
from .reward_forms import fitting_forms

# Their regression takes about a gigabyte. Free memory must not decide, as that would change a run.
_MOST_OUTCOME_COLUMNS = 6000


class TabularModel(Model):
    """A validated table, kept as a sparse list of its outcomes."""

    layout = "sas"  # of the arrays that it was given

    def __init__(self, outcomes: Outcomes, horizon: int, discount: float, **options: Any) -> None:
        self.lay_out(outcomes, horizon, discount)
        self.means = self.outcomes.means()
        self.set_rewards(self.outcomes.rewards.min(), self.outcomes.rewards.max(), **options)

    def lay_out(self, outcomes: Outcomes, horizon: int, discount: float) -> None:
        self.discount, self._undiscounted = discount, outcomes.canonical() if discount < 1 else None
        if self._undiscounted:
            self.only_discount_ends = bool((self._undiscounted.next_states >= 0).all())
            outcomes = self._undiscounted.discounted(discount)
        # Only learners that ask are told endings apart, since that changes the draws.
        self._with_endings = outcomes if (outcomes.next_states < ENDED).any() else None
        self.outcomes = self.drawn = outcomes = outcomes.without_endings().canonical()
        layers, self.states, self.actions = outcomes.shape
        self.horizon, self.dim = horizon, self.states * self.actions
        self.offered = outcomes.offered()
        if (self.offered == self.offered[0]).all():
            self.offered = self.offered[:1]
        self.stationary = layers == 1
        self.can_end = bool((outcomes.next_states == ENDED).any())
        self.branching = outcomes.per_row().reshape(layers, -1)

    def set_rewards(self, lowest: float, highest: float, **options: Any) -> None:
        self.set_options(lowest, highest, **options)
        if self.can_end and self.return_bound is None and self.noise == "none":
            self.return_bound = self.largest_total()

    def naming_endings(self) -> "TabularModel":
        return self._named or self

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_named"}

    @functools.cached_property
    def _named(self) -> "TabularModel | None":
        if self._with_endings is None:
            return None
        named, drawn = copy.copy(self), self._with_endings.canonical()
        named.drawn, named._with_endings = drawn, None
        named.branching = drawn.per_row().reshape(drawn.shape[0], -1)
        return named

    @functools.cached_property
    def reward_forms(self) -> list[str]:  # type: ignore[override]
        return fitting_forms(self.naming_endings().drawn)

    def affordable_reward_form(self) -> str:
        columns = len(self.outcomes.rows)
        is_costly = columns > max(_MOST_OUTCOME_COLUMNS, 2 * self.offered.sum())
        if self.reward_form != "outcome" or not is_costly:
            return self.reward_form
        note(
            f"{self.name} has {columns:,} outcomes, too many to learn a reward for each. So "
            "preset=auto takes reward_features=additive, which the label shows"
        )
        return "additive"

    def pays_in_few_steps(self, share: float) -> bool:
        limit = share * self.horizon * self.best_outcomes().rewards.max()
        return bool(self.optimal_value < limit and self.largest_total() < limit)

    def largest_total(self) -> float:
        return float(self.best_outcomes().largest_totals(self.horizon)[self.initial > 0].max())

    def best_outcomes(self) -> Outcomes:
        """Each outcome with the most that it ever pays."""
        return self.outcomes

    def listed_outcomes(self) -> Outcomes:
        """As they were given: without the discount, and with the states in which episodes end."""
        return self._undiscounted or self._with_endings or self.outcomes

    def mean_rewards(self, step: int) -> Floats:
        return self.means[min(step, len(self.means) - 1)]

    def expected_next(self, step: int, values: Floats, ended_value: float = 0.0) -> Floats:
        layer = self.outcomes.of_step(step)
        next_values = np.concatenate((values, [ended_value]))[layer.next_states]
        return layer.per_row(layer.probabilities * next_values)[0]

    def arrivals(self, step: int, masses: Floats) -> Floats:
        layer = self.outcomes.of_step(step)
        flows = masses.ravel()[layer.rows] * layer.probabilities
        return np.bincount(layer.next_states - ENDED, flows, self.states + 1)[1:].astype(float)

    def dense_transitions(self) -> Floats:
        outcomes, width = self.outcomes, self.states + 1
        size = self.means.size * width
        memory.require(8 * size, f"the dense transitions of {self.name}", "Use a smaller model.")
        places = outcomes.rows * width + outcomes.next_states % width
        dense = np.bincount(places, outcomes.probabilities, size).astype(float, copy=False)
        return dense.reshape(*outcomes.shape, width)

    @functools.cached_property
    def compiled(self) -> OutcomeList:
        drawn = self.drawn
        means = np.broadcast_to(self.means, drawn.shape)
        return OutcomeList(
            self.horizon, drawn.rows, drawn.next_states, drawn.probabilities, drawn.rewards, means
        )

    def compile_branches(self, gaps: Floats, fewest_together: Ints) -> TableBranches:
        return TableBranches(self.compiled, gaps, fewest_together)

    def repeat_chances(self, step: int) -> Floats:
        layer = self.outcomes.of_step(step)
        return layer.per_row(layer.probabilities**2)[0]

    def defining_arrays(self) -> archives.Arrays:
        labels = {"state_labels": self.state_labels, "action_labels": self.action_labels}
        return _as_arrays(self.outcomes) | {
            name: np.asarray(array) for name, array in labels.items()
        }

    def saved_arrays(self) -> archives.Arrays:
        discount = {"discount": np.array(self.discount)} if self._undiscounted else {}
        return self.archive() | _as_arrays(self.listed_outcomes()) | discount


def _as_arrays(outcomes: Outcomes) -> archives.Arrays:
    return {f"outcome_{name}": np.asarray(array) for name, array in vars(outcomes).items()}

"""Models given by a table of transitions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats
from abfsim_kernels.episode import ENDED
from abfsim_kernels.models import OutcomeTable

from .. import archives, memory
from .features import one_hot_features
from .mdp import MDP, Labels, Start
from .outcomes import Outcomes
from .table_arrays import outcomes_from_arrays


class TabularMDP(MDP):
    """A model with one-hot features.

    Parameters
    ----------
    transitions : array [S, A, S] or [H, S, A, S]
        Or SciPy sparse: one matrix [S·A, S], or a list of A matrices [S, S].
    rewards : array [S, A] or [H, S, A]
        Or [S], or shaped like `transitions` if a reward depends on the next state.
    horizon : int
        Needed unless `transitions` has a step axis.
    layout : {"sas", "ass", "ssa"}
        The order of state, action and next state. "ass" is pymdptoolbox's, "ssa" MATLAB's.
    initial : int, str or array [S]
        The first state by index or label, or its distribution.
    noise : {"bernoulli", "gaussian", "none"}
        Bernoulli by default if the rewards are means in [0, 1], and otherwise none.
    noise_scale : float
        The deviation of Gaussian noise; by default half of `reward_range`.
    return_bound : float
        A bound on an episode's total, in the user's units. It lowers the default β's.
    offered : bool array [S, A] or [H, S, A]
        The actions that each state offers. The rows of the others are ignored.
    state_labels, action_labels : sequence
        Names for the outputs.
    name : str
        What results call this model.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        horizon: int | None = None,
        *,
        layout: str = "sas",
        initial: Start = 0,
        noise: str | None = None,
        noise_scale: float | None = None,
        return_bound: float | None = None,
        offered: ArrayLike | None = None,
        state_labels: Labels | None = None,
        action_labels: Labels | None = None,
        name: str = "tabular",
    ) -> None:
        outcomes, horizon, pays_by_outcome = outcomes_from_arrays(
            transitions, rewards, horizon, layout, offered
        )
        self._adopt(
            outcomes,
            horizon,
            name=name,
            initial=initial,
            noise="none" if noise is None and pays_by_outcome else noise,
            noise_scale=noise_scale,
            return_bound=return_bound,
            state_labels=state_labels,
            action_labels=action_labels,
        )

    @classmethod
    def _from_outcomes(cls, outcomes: Outcomes, horizon: int, **options: Any) -> "TabularMDP":
        """From normalised outcomes, which pay their own reward unless told otherwise."""
        model = cls.__new__(cls)
        defaults: dict[str, Any] = {"noise": "none", "noise_scale": None, "return_bound": None}
        model._adopt(outcomes, horizon, **defaults | options)
        return model

    def _adopt(self, outcomes: Outcomes, horizon: int, name: str, **options: Any) -> None:
        self._outcomes = outcomes = outcomes.canonical()
        layers, self.states, self.actions = outcomes.shape
        self.horizon, self.name = horizon, str(name)
        self.offered = outcomes.offered()
        if (self.offered == self.offered[0]).all():
            self.offered = self.offered[:1]
        self.stationary = layers == 1
        self.can_end = bool((outcomes.next_states == ENDED).any())
        self._means = outcomes.per_row(outcomes.probabilities * outcomes.rewards)
        self._set_up(outcomes.rewards.min(), outcomes.rewards.max(), **options)
        if self.can_end and self.return_bound is None and self.noise == "none":
            largest = float(outcomes.largest_totals(horizon)[self.initial > 0].max())
            vars(self)["return_bound"] = largest

    @property
    def features(self) -> Floats:
        return one_hot_features(self.states, self.actions)

    @property
    def dim(self) -> int:
        return self.states * self.actions

    @property
    def transitions(self) -> Floats:
        """Probabilities [H, S, A, S]. What a row lacks of 1 is the chance that the episode ends."""
        shape = (self.horizon, self.states, self.actions, self.states)
        return np.broadcast_to(self._dense_transitions()[..., :-1], shape)

    @property
    def rewards(self) -> Floats:
        """Mean rewards [H, S, A]."""
        return np.broadcast_to(self._means, (self.horizon, self.states, self.actions))

    def _mean_rewards(self, step: int) -> Floats:
        return self._means[min(step, len(self._means) - 1)]

    def _expected_next(self, step: int, values: Floats, ended_value: float = 0.0) -> Floats:
        layer = self._outcomes.of_step(step)
        next_values = np.append(values, ended_value)[layer.next_states]
        return layer.per_row(layer.probabilities * next_values)[0]

    def _dense_transitions(self) -> Floats:
        outcomes, width = self._outcomes, self.states + 1
        size = self._means.size * width
        memory.require(8 * size, f"the dense transitions of {self.name}", "Use a smaller model.")
        places = outcomes.rows * width + outcomes.next_states % width
        dense = np.bincount(places, outcomes.probabilities, size).astype(float, copy=False)
        return dense.reshape(*outcomes.shape, width)

    def _kernel_model(self) -> OutcomeTable:
        outcomes = self._outcomes
        starts = np.searchsorted(outcomes.rows, np.arange(self._means.size + 1))
        # Summing each row on its own keeps its small probabilities exact in a long table.
        cumulative = outcomes.probabilities.copy()
        lengths = np.diff(starts)
        for place in range(1, lengths.max()):
            later = starts[:-1][lengths > place] + place
            cumulative[later] += cumulative[later - 1]
        return OutcomeTable(
            starts,
            outcomes.next_states.astype(np.int64),
            outcomes.probabilities.copy(),
            cumulative,
            outcomes.rewards.copy(),
            self._means.copy(),
            self.horizon,
        )

    def _defining_arrays(self) -> archives.Arrays:
        outcomes = self._outcomes
        return {
            "outcome_shape": np.array(outcomes.shape),
            "outcome_rows": outcomes.rows,
            "outcome_next_states": outcomes.next_states,
            "outcome_probabilities": outcomes.probabilities,
            "outcome_rewards": outcomes.rewards,
            "state_labels": np.array(self.state_labels),
            "action_labels": np.array(self.action_labels),
        }

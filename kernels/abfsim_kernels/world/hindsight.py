"""The best fixed policy for the episodes so far.

The tally counts each episode against its own optimum, and the two regrets differ by what that
fixed policy loses. A policy loses the gaps V*_h(x) − Q*_h(x, a) that it meets, so the best one
meets the least of their sums over the episodes. Sums of values would give the same loss, as a
difference in which nearly all digits cancel.
"""

import math

import numpy as np

from ..arrays import Floats, Ints, integers, zeros
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import add_compensated
from ..state import Listing, Stored
from .changing_models import TIE, Optimum


class Hindsight(Part):
    """Sums the gaps over the phases, and finds from them what the best fixed policy loses.

    `gaps` is [rows, H, S, A]. It has a row for each start, or just one if regret is taken in the
    mean over the starts. `present` has the gaps of the phase under way.
    """

    def __init__(self, present: Optimum, initial: Floats, by_start: bool) -> None:
        self.present, model = present, present.model
        self.starts: Ints = np.flatnonzero(initial)
        self.start_masses = initial[self.starts]
        self.row_of = integers(len(initial))
        self.row_of[self.starts] = np.arange(len(self.starts)) * by_start
        rows = len(self.starts) if by_start else 1
        self.gaps = zeros(rows, *present.gaps.shape)  # summed over the phases that are over
        self.rounding = zeros(*self.gaps.shape)  # of those sums
        self.counts = integers(rows)  # the episodes of the phase under way
        self.choices = integers(model.horizon, model.states)  # scratch, as the next two are
        self.losses, self.q = zeros(model.scratch_size), zeros(model.states, model.actions)

    def count(self, start: int, episodes: int) -> None:
        self.counts[self.row_of[start]] += episodes

    def end_phase(self) -> None:
        """Add the present gaps to the sums, once for each episode of the phase."""
        for row, count in enumerate(self.counts):
            if count > 0:
                sums, rounding = self.gaps[row].flat, self.rounding[row].flat
                for place, gap in enumerate(self.present.gaps.flat):
                    added = add_compensated(sums[place], rounding[place], count * gap)
                    sums[place], rounding[place] = added
                self.counts[row] = 0

    def loss(self, ahead: int) -> float:
        """Σ_k V*_k − V_k^π of the best fixed π, with `ahead` more episodes of this phase."""
        self._choose_policy(ahead)
        loss = 0.0
        for row, start in enumerate(self.starts):
            if len(self.counts) > 1:  # each start has met other rewards
                self._evaluate(row)
                loss += self.losses[start]
            else:
                loss += self.start_masses[row] * self.losses[start]
        return loss

    def _choose_policy(self, ahead: int) -> None:
        """Write the best `choices`, and their `losses` over all rows. Ties go to the lowest."""
        model, q = self.present.model, self.q
        fill_array(self.losses, 0.0)
        for step in range(model.horizon - 1, -1, -1):
            model.back_up(step, self.losses, q, False)
            for state in range(model.states):
                least = math.inf
                for action in range(model.actions):
                    loss = q[state, action] + ahead * self.present.gaps[step, state, action]
                    for row in range(len(self.counts)):
                        loss += self._summed_gap(row, step, state, action)
                    if -math.inf < loss < least * (1.0 - TIE):
                        least, self.choices[step, state] = loss, action
                self.losses[state] = least

    def _evaluate(self, row: int) -> None:
        """Write the `losses` of `choices` over the episodes of one row."""
        model = self.present.model
        fill_array(self.losses, 0.0)
        for step in range(model.horizon - 1, -1, -1):
            model.back_up(step, self.losses, self.q, False)
            for state, action in enumerate(self.choices[step]):
                later = self.q[state, action]
                self.losses[state] = later + self._summed_gap(row, step, state, action)

    def _summed_gap(self, row: int, step: int, state: int, action: int) -> float:
        present = self.counts[row] * self.present.gaps[step, state, action]
        return self.gaps[row, step, state, action] + present

    def stored(self) -> Listing:
        yield "gaps", Stored(self.gaps, least=0, most=1e308)
        yield "counts", Stored(self.counts, least=0, counts_episodes=True)

    def shortcuts(self) -> Listing:
        yield "rounding", Stored(self.rounding, least=-1e308, most=1e308)

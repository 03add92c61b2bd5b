"""The best fixed policy for the episodes so far.

Values are linear in the rewards, so it is the optimal policy for their sum. The tally counts each
episode against its own optimum, and the two regrets differ by what that fixed policy loses.
"""

import numpy as np

from ..arrays import Floats, Ints, integers, zeros
from ..exchange.policies import Deterministic
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..state import Listing, Stored
from .changing_models import ChangingModel, Optimum


class Hindsight(Part):
    """Sums over the episodes of each start, or of all if regret is in the mean over the starts.

    `present` solves the phase under way, and `spare` is another model, to hold the sums.
    """

    def __init__(
        self, present: Optimum, spare: ChangingModel, initial: Floats, by_start: bool
    ) -> None:
        self.present, self.summed = present, Optimum(spare, keeps_gaps=False)
        self.starts: Ints = np.flatnonzero(initial)
        self.start_masses = initial[self.starts]
        self.row_of = integers(len(initial))
        self.row_of[self.starts] = np.arange(len(self.starts)) * by_start
        rows = len(self.starts) if by_start else 1
        # Of the phases that are over: Σ r, and Σ V*. Of the one under way: its episodes.
        self.terms, self.optima = zeros(rows, len(spare.terms)), zeros(rows)
        self.counts = integers(rows)
        self.policy = Deterministic(spare.horizon, spare.states, spare.actions)
        self.masses = zeros(2, spare.scratch_size)  # scratch

    def count(self, start: int, episodes: int) -> None:
        self.counts[self.row_of[start]] += episodes

    def end_phase(self) -> None:
        for row in range(len(self.counts)):
            if self.counts[row] > 0:
                self.optima[row] += self.counts[row] * self._at_start(self.present.values, row)
                self._add_present(self.counts[row], self.terms[row])
                self.counts[row] = 0

    def loss(self, ahead: int) -> float:
        """Σ_k V*_k − V_k^π of the best fixed π, with `ahead` more episodes of this phase."""
        spare, rows, loss = self.summed.model, len(self.counts), 0.0
        fill_array(spare.terms, 0.0)
        for row in range(rows):
            self._add_row(row, self.counts[row] + ahead, spare.terms)
        self.summed.write_policy(self.policy)
        for row in range(rows):
            fixed, count = self._at_start(self.summed.values, row), self.counts[row] + ahead
            if rows > 1:  # each start has met other rewards
                fill_array(spare.terms, 0.0)
                self._add_row(row, count, spare.terms)
                fixed = spare.evaluate(self.policy, self.starts[row], self.masses)
            loss += self.optima[row] + count * self._at_start(self.present.values, row) - fixed
        return max(loss, 0.0)

    def _add_row(self, row: int, count: int, out: Floats) -> None:
        for place in range(len(out)):
            out[place] += self.terms[row, place]
        self._add_present(count, out)

    def _add_present(self, count: int, out: Floats) -> None:
        for place in range(len(out)):
            out[place] += count * self.present.model.terms[place]

    def _at_start(self, values: Floats, row: int) -> float:
        if len(self.counts) > 1:
            return values[self.starts[row]]
        mean = 0.0
        for place in range(len(self.starts)):
            mean += self.start_masses[place] * values[self.starts[place]]
        return mean

    def stored(self) -> Listing:
        yield "rewards", Stored(self.summed.model.unpadded(self.terms), least=-1e308, most=1e308)
        yield "optima", Stored(self.optima, least=-1e308, most=1e308)
        yield "counts", Stored(self.counts, least=0, counts_episodes=True)

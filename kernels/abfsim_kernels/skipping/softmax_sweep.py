"""REPO's backup, on the candidates alone."""

from ..arrays import Ints, flags, integers, zeros
from ..estimators.ensemble import At
from ..estimators.state_store import FIRST_SLOT
from ..exchange.policies import UNSURE
from ..planning.betas import Betas
from ..planning.sweep import Sweep
from ..simd.lanes import height, width
from ..simd.layout import PACK, pack_start, packs
from ..simd.memory import load_row, store
from ..state import Listing
from .candidates import Candidates
from .folding import Fold
from .late import LateSweep
from .shortlists import ListedDynamics

# The largest share of a full sweep's products with which the lists still repay their own cost.
_WORTHWHILE_SHARE = 0.95


class SoftmaxSweep(LateSweep):
    """A `Sweep` for a `SoftmaxBackup`. Each state's first candidate is folded, and the backup
    runs on shortlists of the states with more. A step that they do not cover takes the full sweep.
    """

    def __init__(
        self, full: Sweep, betas: Betas, candidates: Candidates, listed: ListedDynamics, fold: Fold
    ) -> None:
        super().__init__(full, betas, fold)
        dynamics, horizon = full.dynamics, full.dynamics.horizon
        self.candidates, self.listed = candidates, listed
        self.is_worthwhile = flags(horizon)
        self.is_settled = flags(horizon)  # whether the policy is right at all unlisted states
        self.values = zeros(PACK, full.ensemble.columns)  # scratch: one tile
        self.lengths = integers(dynamics.states)  # scratch: candidates, or 0 if none is listed

    def restart(self) -> None:
        if self.has_begun():
            self.candidates.restart()

    def back_up(self, step: int, start: int) -> None:
        """Back up only the listed states if the candidates still hold, and otherwise all."""
        if step > 0 and self.has_begun() and self.candidates.review(step):
            self.take_candidates(step)
        is_covered = self.is_worthwhile[step] and self.candidates.hold(step)
        self.is_skipping[step] = is_covered and not self.needs_every_value[0]
        if not self.is_skipping[step]:
            self.full.back_up(step, start)
            return
        ensemble, lists = self.ensemble, self.listed.store
        if not self.is_listed[step]:
            self._count(step)
            self.listed.write(step, self.candidates.is_kept[step], self.lengths)
            self.is_listed[step], self.is_settled[step] = True, False
        for place in range(0, lists.count[step], height(ensemble.tile)):
            for lane in range(0, ensemble.lanes, width(ensemble.tile)):
                value = self.backup.value(self.listed, self.weights, At(step, place, lane))
                store(self.values, (0, 0), value)
                for row in range(height(ensemble.tile)):
                    row_values = load_row(ensemble.tile, self.values, (row, 0))
                    store(ensemble.values, (lists.slots[step, place + row], lane), row_values)

    def listed_slots(self, step: int) -> tuple[Ints, int]:
        return self.listed.store.arrival_slots(step)

    def write_listed_policy(self, step: int, is_whole: bool) -> bool:
        """An unlisted state has one candidate, so one full pass settles its policy."""
        lists, was_settled = self.listed.store, self.is_settled[step]
        self.is_settled[step] = is_whole and self.is_skipping[step]
        is_short = lists.count[step] <= packs(self.dynamics.states)
        if not (was_settled and self.is_settled[step] and is_short):
            return False
        done = 0
        for place in range(lists.count[step]):
            state = lists.ascending[step, 1 + place] - FIRST_SLOT
            if state >= done:
                done = pack_start(state) + PACK
                self.full.write_policy(range(step, step + 1), range(state, state + 1))
        return True

    def take_candidates(self, step: int) -> None:
        """Decide whether lists pay: an action takes about three products, check and fold 2d."""
        products = 3 * self._count(step) + 2 * self.dynamics.dim
        pairs = self.dynamics.store.slots_needed(step)[1] * self.dynamics.actions
        self.is_worthwhile[step] = products < _WORTHWHILE_SHARE * 3 * pairs
        self.is_listed[step] = False
        self.fold.restart(step, self.listed.folds and self.is_worthwhile[step])

    def _count(self, step: int) -> int:
        """Fill in `lengths` and the actions to fold. Returns the number of pairs to list."""
        states = self.dynamics.store
        listed, known = 0, states.known[states.group(step), FIRST_SLOT:]
        for state in range(self.dynamics.states):
            count = first = 0
            for action, is_kept in enumerate(self.candidates.is_kept[step, state]):
                count, first = count + is_kept, first if count else action
            is_folded = self.listed.folds and known[state] > 0.0
            self.fold.actions[step, state] = first if is_folded else UNSURE
            self.lengths[state] = 0 if is_folded and count == 1 else count
            listed += self.lengths[state]
        return listed

    def findings(self) -> Listing:
        yield from super().findings()
        yield "candidates", self.candidates
        yield "is_worthwhile", self.is_worthwhile[1:]

"""REPO's backup, on the candidates alone."""

from typing import Any

from ..arrays import Floats, flags, integers
from ..estimators.ensemble import At, Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.state_store import FIRST_SLOT
from ..exchange.policies import UNSURE, Stochastic
from ..planning import sweep
from ..planning.clock import Clock
from ..planning.softmax import SoftmaxBackup
from ..planning.weights import MemberWeights, PlayedWeights
from ..simd.lanes import height, width
from ..simd.layout import BLOCK
from ..simd.memory import store_rows
from ..state import Listing
from .candidates import Candidates
from .folding import Fold
from .late import LateSweep

# The largest share of a full sweep's products with which the lists still repay their own cost.
_WORTHWHILE_SHARE = 0.95
# The same for a policy, whose features the lists must gather one by one.
_WORTHWHILE_POLICY_SHARE = 0.3


class SoftmaxSweep(LateSweep):
    """A `Sweep` for a `SoftmaxBackup`. Each state's first candidate is folded, and the backup
    runs on shortlists of the states with more. A step that they do not cover takes the full sweep.
    """

    def __init__(
        self,
        dynamics: LinearDynamics,
        clock: Clock,
        candidates: Candidates,
        listed: Any,
        fold: Fold,
    ) -> None:
        super().__init__(dynamics, clock, fold)
        horizon = dynamics.horizon
        self.candidates, self.listed = candidates, listed
        self.is_worthwhile = flags(horizon)
        self.is_short = flags(horizon)  # whether they serve the policy too
        self.has_settled_policy = flags(horizon)  # it is written but for the listed pairs
        self.ranked_policy = Stochastic(horizon, dynamics.states, dynamics.actions)  # scratch
        self.lengths = integers(dynamics.states)  # scratch: candidates, or 0 if none is listed

    def restart(self) -> None:
        if self.has_begun():
            self.candidates.restart()

    def fit_weights(
        self, dynamics: LinearDynamics, step: int, estimate: Floats, ensemble: Ensemble, out: Floats
    ) -> None:
        slots, count = dynamics.arrival_slots(step)
        if self.is_skipping[step + 1]:
            slots, count = self.listed.store.arrival_slots(step + 1)
        dynamics.fit_weights_on(slots[:count], step, estimate, ensemble, out)
        if self.is_skipping[step + 1] and self.listed.folds:
            self.fold.add(step + 1, ensemble, out)

    def back_up(
        self,
        backup: SoftmaxBackup,
        dynamics: LinearDynamics,
        ensemble: Ensemble,
        weights: MemberWeights,
        step: int,
        start: int,
    ) -> None:
        if (
            step > 0
            and self.has_begun()
            and self.candidates.review(backup, dynamics, weights, step)
        ):
            self.take_candidates(dynamics, step)
        self.is_skipping[step] = self.is_worthwhile[step] and self.candidates.hold(backup, step)
        if not self.is_skipping[step]:
            sweep.back_up(backup, dynamics, ensemble, weights, step, start)
            return
        tile, lists = ensemble.tile, self.listed.store
        if not self.is_listed[step]:
            share = self._count(dynamics, step) / (dynamics.states * dynamics.actions)
            self.listed.write(step, self.candidates.is_kept[step], self.lengths)
            self.is_listed[step], self.has_settled_policy[step] = True, False
            self.is_short[step] = share < _WORTHWHILE_POLICY_SHARE
        for place in range(0, lists.count[step], height(tile)):
            for lane in range(0, ensemble.lanes, width(tile)):
                value = backup.value(self.listed, weights, At(step, place, lane))
                store_rows(ensemble.values, lane, lists.slots, (step, place), value)

    def write_policy(
        self,
        backup: SoftmaxBackup,
        dynamics: LinearDynamics,
        played: PlayedWeights,
        steps: range,
        states: range,
        policy: Stochastic,
    ) -> None:
        """Once a full pass has written what the lists leave out, that stays right."""
        is_whole, first, lists = len(states) == dynamics.states, steps.start, self.listed.store
        for step in range(steps.start, steps.stop + 1):
            is_over = step == steps.stop
            is_covered = not is_over and is_whole and self.is_skipping[step] and self.is_short[step]
            if not (is_over or (is_covered and self.has_settled_policy[step])):
                self.has_settled_policy[step] = is_covered
                continue
            # Neighbouring steps share a full pass, which reads the features once.
            if first < step:
                sweep.write_policy(backup, dynamics, played, range(first, step), states, policy)
            first, ranked = step + 1, self.ranked_policy
            if not is_over:
                for place in range(0, lists.count[step], BLOCK):
                    backup.write_policy(self.listed, played, At(step, place, 0), place, ranked)
                lists.copy_policy(step, ranked.probabilities[step], policy.probabilities[step])

    def take_candidates(self, dynamics: LinearDynamics, step: int) -> None:
        """An action takes about three products: logit, exp and Q. Check and fold take 2d."""
        products = 3 * self._count(dynamics, step) + 2 * dynamics.dim
        _, needed = dynamics.store.slots_needed(step)
        self.is_worthwhile[step] = products < _WORTHWHILE_SHARE * 3 * needed * dynamics.actions
        self.is_listed[step] = False
        self.fold.restart(dynamics, step, self.listed.folds and self.is_worthwhile[step])

    def _count(self, dynamics: LinearDynamics, step: int) -> int:
        """Fill in `lengths` and the actions to fold. Returns the number of pairs to list."""
        listed, known = 0, dynamics.store.known[dynamics.store.group(step), FIRST_SLOT:]
        for state in range(dynamics.states):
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

"""RE-LSVI's backup, as the leaders' values plus what a rival adds to them."""

import math

from ..arrays import Floats
from ..estimators.ensemble import Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..exchange.policies import UNSURE, Deterministic
from ..planning import sweep
from ..planning.clock import Clock
from ..planning.greedy import GreedyBackup
from ..planning.protocols import VectorBonus
from ..planning.weights import MemberWeights, PlayedWeights
from ..simd.layout import blocks
from ..state import Listing, require
from .advantages import Advantages
from .folding import Fold
from .late import LateSweep
from .leaders import ROOM, Leaders
from .rivals import Rivals
from .tracking import Tracker


class GreedySweep(LateSweep):
    """A `Sweep` for a `GreedyBackup` whose bonus rises with ‖φ‖. Away from the clip,

        V(x) = Q(x, a*) + max(0, max_a Q(x, a) − Q(x, a*)).

    The first term is folded. The second, the *advantage*, stands in `ensemble.values` at the few
    states where a rival passes its test. A step that the leaders do not cover takes the full sweep.
    """

    def __init__(
        self, dynamics: LinearDynamics, ensemble: Ensemble, clock: Clock, bonus: VectorBonus
    ) -> None:
        super().__init__(dynamics, clock, Fold(dynamics))
        self.tracker = Tracker(dynamics, ensemble)
        self.leaders = Leaders(dynamics, self.tracker.ellipsoids, self.fold.actions, bonus)
        self.rivals = Rivals(dynamics, self.leaders)
        self.advantages = Advantages(dynamics, ensemble, self.leaders)

    def restart(self) -> None:
        pass

    def fit_weights(
        self, dynamics: LinearDynamics, step: int, estimate: Floats, ensemble: Ensemble, out: Floats
    ) -> None:
        slots, count = dynamics.arrival_slots(step)
        if self.is_skipping[step + 1]:
            slots, count = self.advantages.slots, self.advantages.slot_count[0]
        dynamics.fit_weights_on(slots[:count], step, estimate, ensemble, out)
        if self.is_skipping[step + 1]:
            self.fold.set_offsets(dynamics, step + 1, self.leaders.bonuses)
            self.fold.add(step + 1, ensemble, out)

    def back_up(
        self,
        backup: GreedyBackup,
        dynamics: LinearDynamics,
        ensemble: Ensemble,
        weights: MemberWeights,
        step: int,
        start: int,
    ) -> None:
        if step > 0 and self.has_begun() and self.tracker.moves(step, weights, self.episodes[0]):
            self.choose_leaders(backup, dynamics, step)
        distance = math.inf
        if self.fold.is_on[step]:
            if not self.is_listed[step]:
                self._list(dynamics, step)
            distance = self.leaders.distance(dynamics, weights, step)
        self.is_skipping[step] = distance < math.inf
        if self.is_skipping[step]:
            advantages = self.advantages
            advantages.counts[step] = self.rivals.screen(step, distance, advantages.rivals[step])
            advantages.write(dynamics, ensemble, weights, step)
        else:
            sweep.back_up(backup, dynamics, ensemble, weights, step, start)

    def write_policy(
        self,
        backup: GreedyBackup,
        dynamics: LinearDynamics,
        played: PlayedWeights,
        steps: range,
        states: range,
        policy: Deterministic,
    ) -> None:
        is_whole, first = len(states) == dynamics.states, steps.start
        for step in range(steps.start, steps.stop + 1):
            if step == steps.stop or (is_whole and self.is_skipping[step]):
                # Neighbouring steps share a full pass, which reads the features once.
                if first < step:
                    sweep.write_policy(backup, dynamics, played, range(first, step), states, policy)
                if step < steps.stop:
                    self.advantages.write_choices(step, played.member[0], policy.choices[step])
                first = step + 1

    def choose_leaders(self, backup: GreedyBackup, dynamics: LinearDynamics, step: int) -> None:
        # A bonus falls like 1/√k, so this allows four times its usual loss in the coming period.
        age = self.episodes[0]
        self.leaders.choose(backup, dynamics, step, (age / (age + self.tracker.period(age))) ** 2)
        self.is_listed[step] = False
        self.fold.restart(dynamics, step, self._would_pay(dynamics, step))

    def _would_pay(self, dynamics: LinearDynamics, step: int) -> bool:
        """Both costs are rough counts of vector instructions."""
        if self.leaders.radii[step] < self.leaders.farthest / ROOM:
            return False
        dim, lanes = dynamics.dim, self.tracker.ellipsoids.lanes
        product, (_, needed) = dim * blocks(lanes), dynamics.store.slots_needed(step)
        backup = needed * (dynamics.actions + 1) * (product + 8)
        policy = dynamics.states * dynamics.actions * (dim + 8) / 4
        tested, passing = self.rivals.count(dynamics, step)
        overhead = 400 + 2 * dim * product + 4 * dynamics.states
        screen = tested * lanes * (dim + 2) / 36
        advantages = passing * (1.5 * product + 90) + min(passing, dynamics.states) * product
        return overhead + screen + advantages < backup + policy

    def _list(self, dynamics: LinearDynamics, step: int) -> None:
        self.rivals.count(dynamics, step)
        self.rivals.write(dynamics, step)
        self.leaders.locate(dynamics, step)
        self.is_listed[step] = True

    def findings(self) -> Listing:
        yield from super().findings()
        yield "tracker", self.tracker
        yield "leaders", self.leaders

    def restored(self) -> None:
        require((self.fold.actions != UNSURE).all(), "it has no leader at some state")

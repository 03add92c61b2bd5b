"""RE-LSVI's backup, as the leaders' values plus what a rival adds to them."""

import math

from ..arrays import Ints
from ..exchange.policies import UNSURE
from ..planning.betas import Betas
from ..planning.sweep import Sweep
from ..simd.layout import packs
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

    def __init__(self, full: Sweep, betas: Betas) -> None:
        super().__init__(full, betas, Fold(full.dynamics))
        self.tracker = Tracker(full.dynamics, full.ensemble)
        self.leaders = Leaders(
            full.backup, full.dynamics, self.tracker.ellipsoids, self.fold.actions
        )
        self.rivals, self.advantages = Rivals(self.leaders), Advantages(self.leaders, full)

    def back_up(self, step: int, start: int) -> None:
        """Write only the advantages if the leaders cover this plan, and otherwise every value."""
        is_measuring = self.needs_every_value[0]
        if step > 0 and self.has_begun():
            has_moved = self.tracker.moves(step, self.weights, self.episodes[0])
            if has_moved or (is_measuring and self.fold.is_on[step]):  # the bonus may have risen
                self.choose_leaders(step)
        distance = math.inf
        if self.fold.is_on[step] and not is_measuring:
            if not self.is_listed[step]:
                self._list(step)
            distance = self.leaders.distance(self.weights, step)
        self.is_skipping[step] = distance < math.inf
        if self.is_skipping[step]:
            advantages = self.advantages
            advantages.counts[step] = self.rivals.screen(step, distance, advantages.rivals[step])
            advantages.write(step)
            self.fold.set_offsets(step, self.leaders.bonuses)
        else:
            self.full.back_up(step, start)

    def listed_slots(self, step: int) -> tuple[Ints, int]:
        return self.advantages.slots, self.advantages.slot_count[0]

    def write_listed_policy(self, step: int, is_whole: bool) -> bool:
        if is_listed := is_whole and self.is_skipping[step]:
            self.advantages.write_choices(step, self.played.member[0], self.policy.choices[step])
        return is_listed

    def choose_leaders(self, step: int) -> None:
        """Choose a step's leaders anew, and decide whether skipping pays with them."""
        # A bonus falls like 1/√k, so this allows four times its usual loss in the coming period.
        age = self.episodes[0]
        self.leaders.choose(step, (age / (age + self.tracker.period(age))) ** 2)
        self.is_listed[step] = False
        self.fold.restart(step, self._would_pay(step))

    def _would_pay(self, step: int) -> bool:
        """Whether skipping beats the full sweep, by rough counts of vector instructions."""
        if self.leaders.radii[step] < self.leaders.farthest / ROOM:
            return False
        dynamics, dim, lanes = self.dynamics, self.dynamics.dim, self.ensemble.lanes
        product, (_, needed) = dim * packs(lanes), dynamics.store.slots_needed(step)
        backup = needed * (dynamics.actions + 1) * (product + 8)
        policy = dynamics.states * dynamics.actions * (dim + 8) / 4
        tested, passing = self.rivals.count(step)
        overhead = 400 + 2 * dim * product + 4 * dynamics.states
        screen = tested * lanes * (dim + 2) / 36
        advantages = passing * (1.5 * product + 90) + min(passing, dynamics.states) * product
        return overhead + screen + advantages < backup + policy

    def _list(self, step: int) -> None:
        self.rivals.count(step)
        self.rivals.write(step)
        self.is_listed[step] = True

    def findings(self) -> Listing:
        yield from super().findings()
        yield "tracker", self.tracker
        yield "leaders", self.leaders

    def restored(self) -> None:
        require((self.fold.actions != UNSURE).all(), "it has no leader at some state")

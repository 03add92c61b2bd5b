"""Users' parts as the planner takes them. Each adapter checks what the user's code returns."""

import math
from typing import Any

from ..arrays import Floats, full, integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics, Rewards
from ..jit.compiling import autovectorised, kernel
from ..jit.parts import Part
from ..learners.ensemble_learner import EnsembleLearner
from ..planning.clip import Clip
from ..planning.greedy import GreedyBackup
from ..planning.schedules import DeterminantDoubling
from ..simd.copying import copy_array
from ..simd.lanes import Lanes, full_block, total
from ..simd.layout import BLOCK, unsigned
from ..simd.memory import load, store
from ..state import Listing, Stored
from .kinds import Bonus, Epoch, EpochRule, Noise, Selector
from .perturbation import PartError, Perturbation, begin_draw
from .random_numbers import Random


class NoiseAdapter(Part):
    def __init__(self, own: Noise, zeta: Perturbation) -> None:
        self.own, self.zeta, self.growth = own, zeta, full(1.0, 1)

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        noise, rows = ensemble.noise, ensemble.groups * ensemble.dim
        begin_draw(self.zeta)
        self.own.draw(self.zeta)
        summed = full_block(0.0)
        for lane in range(0, ensemble.columns, BLOCK):
            for row in range(rows):
                grown = load(noise, (row, lane)) * self.growth[0]
                store(noise, (row, lane), grown)
                summed = summed + grown
        if not math.isfinite(total(summed)):
            raise PartError("its noise is not finite")

    def stored(self) -> Listing:
        yield "own", self.own
        yield "random", self.zeta.random


class BonusAdapter(Part):
    def __init__(self, own: Bonus) -> None:
        self.own, self.growth, self.scratch = own, full(1.0, 1), zeros(BLOCK)

    @autovectorised
    def replace(self, step: int, norms: Floats) -> None:
        """Each norm by its bonus."""
        own, growth, are_finite = self.own, self.growth[0], True
        for place in range(unsigned(len(norms))):
            bonus = norms[place] = own.of(step, norms[place]) * growth
            are_finite &= abs(bonus) < math.inf
        if not are_finite:
            raise PartError("its bonus is not finite at some width, perhaps at 0")

    def of_norms(self, step: int, norms: Lanes) -> Lanes:
        store(self.scratch, (0,), norms)
        self.replace(step, self.scratch)
        return load(self.scratch, (0,))


class AdaptedBonusBackup(GreedyBackup):
    bonus: Any

    def __init__(self, dynamics: Dynamics, bonus: Any, clip: Clip) -> None:
        super().__init__(dynamics, bonus, clip)
        self.in_a_row = self.bonuses.reshape(-1)

    def prepare(self, dynamics: Dynamics, step: int, slot: int) -> None:
        states, bonuses = dynamics.store, self.bonuses
        for action in range(dynamics.actions):
            store(bonuses, (action, 0), states.norms(step, slot, action))
        self.bonus.replace(step, self.in_a_row)
        for action in range(dynamics.actions):
            barriers = states.barriers(step, slot, action)
            store(bonuses, (action, 0), load(bonuses, (action, 0)) + barriers)


class SelectorAdapter(Part):
    def __init__(self, own: Selector, random: Random) -> None:
        self.own, self.random = own, random

    def choose(self, values: Floats, summed_values: Floats) -> int:
        member = self.own.choose(values, summed_values, self.random)
        if not 0 <= member < len(values):
            raise PartError("its selector chose a member outside range(len(values))")
        return member

    def stored(self) -> Listing:
        yield "own", self.own
        yield "random", self.random


class OwnSchedule(DeterminantDoubling):
    def __init__(self, own: EpochRule, dynamics: Dynamics) -> None:
        super().__init__(dynamics)
        self.own, self.start, self.age = own, integers(1), integers(1)

    def begins_epoch(self, rewards: Any, dynamics: Dynamics) -> bool:
        log_det, growth = rewards.total_log_det(), 0.0
        for group in range(dynamics.groups):
            growth = max(growth, dynamics.log_det[group] - self.transition_log_dets[group])
        number, start, age = self.epochs[0], self.start[0], self.age[0]
        epoch = Epoch(number, start, age, log_det - self.reward_log_det[0], growth)
        if number > 0 and not self.own.is_over(epoch):
            return False
        self.epochs[0], self.start[0], self.age[0] = number + 1, start + age, 0
        self.reward_log_det[0] = log_det
        copy_array(dynamics.log_det, self.transition_log_dets)
        return True

    def stored(self) -> Listing:
        yield from super().stored()
        yield "own", self.own
        yield "start", Stored(self.start, least=0, counts_episodes=True)
        yield "age", Stored(self.age, least=0, counts_episodes=True)


_improve = kernel(EnsembleLearner.improve)  # compiled code has no super()


class AgeingLearner(EnsembleLearner):
    """Tells its `OwnSchedule` how many episodes have passed."""

    schedule: OwnSchedule

    def improve(self, episodes: int) -> None:
        _improve(self, episodes)
        self.schedule.age[0] += episodes

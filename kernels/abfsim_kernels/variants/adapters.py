"""Users' parts as the planner takes them. Each adapter checks what the user's code returns."""

import math

from ..arrays import Floats, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.compiling import autovectorised
from ..jit.parts import Part
from ..planning.clock import Clock
from ..simd.lanes import Lanes
from ..simd.layout import PACK, unsigned
from ..simd.memory import load, store
from ..state import Listing
from .kinds import Bonus, Noise, Selector
from .perturbation import PartError, Perturbation, scale_noise
from .random_numbers import Random


class NoiseAdapter(Part):
    """A user's `Noise` as an `EnsembleNoise`."""

    def __init__(self, part: Noise, zeta: Perturbation, clock: Clock) -> None:
        self.part, self.zeta, self.growth = part, zeta, clock.growth

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        scale_noise(self.zeta, 0.0)
        self.part.draw(self.zeta)
        scale_noise(self.zeta, self.growth[0])

    def stored(self) -> Listing:
        yield "part", self.part
        yield "random", self.zeta.random


class BonusAdapter(Part):
    """A user's `Bonus` as a `VectorBonus`."""

    def __init__(self, part: Bonus, clock: Clock) -> None:
        self.part, self.growth, self.scratch = part, clock.growth, zeros(PACK)

    def of(self, step: int, widths: Lanes) -> Lanes:
        store(self.scratch, (0,), widths)
        self.replace(step, self.scratch)
        return load(self.scratch, (0,))

    @autovectorised
    def replace(self, step: int, widths: Floats) -> None:
        """Replace each width by its bonus."""
        part, growth, are_finite = self.part, self.growth[0], True
        for place in range(unsigned(len(widths))):
            bonus = widths[place] = part.of(step, widths[place]) * growth
            are_finite &= abs(bonus) < math.inf
        if not are_finite:
            raise PartError("its bonus is not finite at some width, perhaps at 0")


class SelectorAdapter(Part):
    """A user's `Selector` as a `MemberChoice`."""

    def __init__(self, part: Selector, random: Random) -> None:
        self.part, self.random = part, random

    def choose(self, values: Floats, summed_values: Floats) -> int:
        member = self.part.choose(values, summed_values, self.random)
        if not 0 <= member < len(values):
            raise PartError("its selector chose a member outside range(len(values))")
        return member

    def stored(self) -> Listing:
        yield "part", self.part
        yield "random", self.random

"""Users' parts as the planner takes them. Each adapter checks what the user's code returns."""

import math

from ..arrays import Floats, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.compiling import autovectorised
from ..jit.parts import Part
from ..planning.betas import Betas
from ..simd.lanes import Lanes
from ..simd.layout import PACK, unsigned
from ..simd.memory import load, store
from ..state import Listing
from .kinds import Bonus, Noise, Selector
from .perturbation import PartError, Perturbation, clear_noise, grow_noise
from .random_numbers import Random


class NoiseAdapter(Part):
    """A user's `Noise` as an `EnsembleNoise`."""

    def __init__(self, part: Noise, zeta: Perturbation) -> None:
        self.part, self.zeta = part, zeta

    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        clear_noise(self.zeta)
        self.part.draw(self.zeta)
        grow_noise(self.zeta)

    def stored(self) -> Listing:
        yield "part", self.part
        yield "random", self.zeta.random


class BonusAdapter(Part):
    """A user's `Bonus` as a `VectorBonus`."""

    def __init__(self, part: Bonus, betas: Betas) -> None:
        self.part, self.betas, self.scratch = part, betas, zeros(PACK)

    def of(self, step: int, widths: Lanes) -> Lanes:
        store(self.scratch, (0,), widths)
        self.replace(step, self.scratch)
        return load(self.scratch, (0,))

    @autovectorised
    def replace(self, step: int, widths: Floats) -> None:
        """Replace each width by its bonus."""
        part, are_finite = self.part, True
        factor = self.betas.step_rule.in_units(self.betas.steps[step])
        for place in range(unsigned(len(widths))):
            bonus = widths[place] = part.of(step, widths[place]) * factor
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

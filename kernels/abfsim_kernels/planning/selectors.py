"""The two ways to pick a member of an ensemble."""

import math
from typing import Protocol

import numpy as np

from ..arrays import Floats, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.elementary import NEGLIGIBLE_EXPONENT
from ..simd.streams import new_stream, search, uniform
from ..state import Listing


class MemberChoice(Protocol):
    """What a learner asks of a selector. Both of its arguments are arrays [m]."""

    def choose(self, values: Floats, summed_values: Floats) -> int:
        """The member to play, from V̂ⁱ(x₁) and its sum over the epoch's earlier episodes."""


class Argmax(Part):
    """RE-LSVI's selector, which plays the most optimistic member."""

    def choose(self, values: Floats, summed_values: Floats) -> int:
        """i ∈ argmax_i V̂ⁱ(x₁). Ties go to the lowest index."""
        return _argmax(values)


class Hedge(Part):
    """REPO's selector, which favours the members whose values have been highest in this epoch."""

    def __init__(self, members: int, eta: float, seed: np.random.SeedSequence) -> None:
        self.members, self.eta = members, eta
        self.stream = new_stream(seed)
        self.cumulative = zeros(members)  # the running sums of the last p, unnormalised

    def choose(self, values: Floats, summed_values: Floats) -> int:
        """i ~ p, where p(i) ∝ exp(η Σ V̂ⁱ(x₁))."""
        top, mass = summed_values[_argmax(summed_values)], 0.0
        for member in range(self.members):
            exponent = self.eta * (summed_values[member] - top)
            if exponent > NEGLIGIBLE_EXPONENT:
                mass += math.exp(exponent)
            self.cumulative[member] = mass
        return search(self.cumulative, 0, self.members, uniform(self.stream) * mass)

    def stored(self) -> Listing:
        yield "stream", self.stream


@kernel
def _argmax(values: Floats) -> int:
    best = 0
    for member in range(1, len(values)):
        if values[member] > values[best]:
            best = member
    return best

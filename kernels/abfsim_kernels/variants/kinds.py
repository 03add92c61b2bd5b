"""The kinds of part that a user can write. `abfsim.parts` exports them."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from ..arrays import Floats
from ..jit.parts import Part
from ..state import Listing, Stored
from .perturbation import Perturbation
from .random_numbers import Random


class UserPart(Part):
    """Its methods are compiled with bounds checks, and its arrays go into checkpoints."""

    def stored(self) -> Listing:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                yield name, Stored(value, least=-math.inf, most=math.inf)
            elif isinstance(value, Part):
                yield name, value


class Noise(UserPart):
    """Perturbs each member's reward weights."""

    def draw(self, zeta: Perturbation) -> None:
        """Add to ζ, which is 0 at first. Called whenever an epoch begins."""
        raise NotImplementedError


class Bonus(UserPart):
    """What RE-LSVI adds to Q for uncertain transitions.

    Set `is_rising` if `of` is never negative, never falls as the width rises, and changes no array.
    Long runs then skip the actions that cannot matter, as they do with the built-in bonus.
    """

    is_rising: ClassVar[bool] = False

    def of(self, step: int, width: float) -> float:
        """b_h(x, a), from width = ‖φ(x, a)‖ in the norm of Λ_h⁻¹. It must be finite at 0 too."""
        raise NotImplementedError


class Contraction(UserPart):
    """Makes REPO's Q = ρ·φᵀw + (1 − ρ)·(the most that the remaining steps can pay)."""

    def of(self, step: int, width: float) -> float:
        """ρ_h(x, a) in [0, 1], from the width as for a `Bonus`. It stays for the whole epoch."""
        raise NotImplementedError


class Selector(UserPart):
    """Picks the member whose policy is played."""

    def choose(self, values: Floats, summed_values: Floats, random: Random) -> int:
        """From each member's V̂(x₁), and its sum over the epoch's earlier episodes."""
        raise NotImplementedError


class Epoch(NamedTuple):
    """The epoch under way."""

    number: int  # from 1
    start: int  # the episodes before it, without those of a warm-up
    age: int  # its own episodes so far
    reward_growth: float  # of ln det Λ since it began
    transition_growth: float  # the largest growth of any ln det Λ_h


class EpochRule(UserPart):
    """Says when to draw fresh noise. REPO's policies and all sums then start again."""

    def is_over(self, epoch: Epoch) -> bool:
        """Asked before each plan but the first."""
        raise NotImplementedError

"""The kinds of part that a user can write. `abfsim.parts` exports them."""

import math
from typing import ClassVar

import numpy as np

from ..arrays import Floats
from ..jit.parts import Part
from ..planning.schedules import Epoch
from ..state import Listing, Stored
from .perturbation import Perturbation
from .random_numbers import Random


class UserPart(Part):
    """A user's part. Its methods have bounds checks, and its arrays go into checkpoints."""

    def stored(self) -> Listing:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                yield name, Stored(value, least=-math.inf, most=math.inf)
            elif isinstance(value, Part):
                yield name, value


class Noise(UserPart):
    """Perturbs each member's reward weights.

    Examples
    --------
    >>> class Halved(abfsim.parts.Noise):
    ...     def draw(self, zeta):
    ...         zeta.set_reward_noise(0.5)
    """

    def draw(self, zeta: Perturbation) -> None:
        """Add to ζ, which is 0 at first. Called whenever an epoch begins."""
        raise NotImplementedError


class Bonus(UserPart):
    """What RE-LSVI adds to Q for uncertain transitions.

    Set `is_rising` if `of` is never negative, never falls as the width rises, and changes no array.
    Long runs then skip the actions that cannot matter, as they do with the built-in bonus.

    Examples
    --------
    >>> class Squared(abfsim.parts.Bonus):
    ...     is_rising = True
    ...     def of(self, step, width):
    ...         return width * width
    """

    is_rising: ClassVar[bool] = False

    def of(self, step: int, width: float) -> float:
        """b_h(x, a), from the pair's width. It must be finite at 0 too.

        The width is ‖φ(x, a)‖ in the norm of Λ_h⁻¹, or a table's under `transition_widths`.
        """
        raise NotImplementedError


class Contraction(UserPart):
    """Makes REPO's Q = ρ·φᵀw + (1 − ρ)·(the most that the remaining steps can pay).

    Examples
    --------
    >>> class Cautious(abfsim.parts.Contraction):
    ...     def of(self, step, width):
    ...         return 1 / (1 + width)
    """

    def of(self, step: int, width: float) -> float:
        """ρ_h(x, a) in [0, 1], from width = ‖φ(x, a)‖ in the norm of Λ_h⁻¹, for a whole epoch."""
        raise NotImplementedError


class Selector(UserPart):
    """Picks the member whose policy is played.

    Examples
    --------
    >>> class AnyMember(abfsim.parts.Selector):
    ...     def choose(self, values, summed_values, random):
    ...         return int(random.uniform() * len(values))
    """

    def choose(self, values: Floats, summed_values: Floats, random: Random) -> int:
        """The member to play, from each V̂(x₁) and its sum over the epoch's earlier episodes."""
        raise NotImplementedError


class EpochRule(UserPart):
    """Says when to draw fresh noise. REPO's policies and all sums then start again.

    See `algorithm` for an example.
    """

    def is_over(self, epoch: Epoch) -> bool:
        """Asked before each plan but the first."""
        raise NotImplementedError

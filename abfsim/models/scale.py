"""Between the user's reward units and the learner's, in which a reward lies in [0, 1]."""

from dataclasses import dataclass, replace
from typing import Any

from .. import checks
from ..errors import InputError

_ROUNDING = 1e-9
LARGEST_SUM = 1e300
WRONG_SHIFT = (
    "cannot go on: it was stored with its rewards shifted by a constant that its features cannot "
    "express, which biases θ̂. Start it afresh"
)
_FAR_OUTSIDE, _DEFAULT_DEVIATION = 6.0, 0.5  # deviations, and ranges


@dataclass(frozen=True)
class RewardScale:
    """A reward r reaches the learner as (r − low) / span, or unshifted as r / span.

    A centred one is shifted by the middle of the range. The shift is linear in the features only
    if a constant lies in their span.
    """

    low: float = 0.0
    span: float = 1.0
    is_shifted: bool = True
    is_centred: bool = False
    after_end: float = 0.0  # what a step after an episode's end counts as, in the user's units

    @classmethod
    def covering(
        cls, lowest: float, highest: float, can_end: bool, is_centred: bool = False
    ) -> "RewardScale":
        """Rewards within [0, 1] are left as they are, unless they are to be centred."""
        if lowest >= -_ROUNDING and highest <= 1 + _ROUNDING and not is_centred:
            return cls()
        if can_end:  # the steps after the end pay 0
            lowest, highest = min(lowest, 0.0), max(highest, 0.0)
        span = checks.number("the range of the rewards", float(highest) - float(lowest))
        return cls(float(lowest), span or 1.0, is_centred=is_centred)

    @classmethod
    def from_range(cls, reward_range: object, is_centred: bool = False) -> "RewardScale":
        """The scale of a system whose episodes may end, from a (lowest, highest) step reward."""
        bounds = checks.finite_array("reward_range", reward_range)
        if bounds.shape != (2,) or bounds[0] > bounds[1]:
            raise InputError(f"reward_range must be (lowest, highest), not {reward_range!r}")
        return cls.covering(bounds[0], bounds[1], can_end=True, is_centred=is_centred)

    def unshifted(self) -> "RewardScale":
        widened = self.covering(*self.range, can_end=True, is_centred=self.is_centred)
        return replace(widened, is_shifted=False)

    @property
    def shift(self) -> float:
        return self.low + self.is_centred * self.span / 2 if self.is_shifted else 0.0

    def limits(self, low: float, high: float) -> tuple[float, float]:
        """An interval for a shifted reward, as one for the reward that the learner sees."""
        lowest = self.to_learner(self.low, steps=1)
        return low + lowest, high + lowest

    def distances(self, totals: Any, steps: Any) -> Any:
        """How far totals lie from the middle of the range, in ranges and for one step's noise."""
        return abs(totals - steps * (self.low + self.span / 2)) / (self.span * steps**0.5)

    def are_far_outside(self, totals: Any, steps: Any, deviation: float = 0.0) -> Any:
        """Whether noise cannot explain them: not the default one, nor one of this `deviation`."""
        excess = self.distances(totals, steps) - steps**0.5 / 2
        return excess > _FAR_OUTSIDE * max(deviation, _DEFAULT_DEVIATION)

    @property
    def range(self) -> tuple[float, float]:
        return self.low, self.low + self.span

    @property
    def is_identity(self) -> bool:
        return self == RewardScale()

    @property
    def ended_reward(self) -> float:
        """What the learner is paid for each step after an episode has ended."""
        return self.to_learner(self.after_end, steps=1)

    def to_learner(self, total: Any, steps: Any) -> Any:
        return (total - steps * self.shift) / self.span

    def to_user(self, total: Any, steps: Any) -> Any:
        return total * self.span + steps * self.shift

"""Between the user's reward units and the learner's, in which a reward lies in [0, 1]."""

from dataclasses import dataclass
from typing import Any

from .. import checks
from ..errors import InputError

_ROUNDING = 1e-9


@dataclass(frozen=True)
class RewardScale:
    """A reward r reaches the learner as (r − low) / span."""

    low: float = 0.0
    span: float = 1.0

    @classmethod
    def covering(cls, lowest: float, highest: float, can_end: bool) -> "RewardScale":
        if lowest >= -_ROUNDING and highest <= 1 + _ROUNDING:
            return cls()
        if can_end:  # the steps after the end pay 0
            lowest, highest = min(lowest, 0.0), max(highest, 0.0)
        span = checks.number("the range of the rewards", float(highest) - float(lowest))
        return cls(float(lowest), span or 1.0)

    @classmethod
    def from_range(cls, reward_range: Any) -> "RewardScale":
        """For a system whose episodes may end, from the user's (lowest, highest) step reward."""
        bounds = checks.finite_array("reward_range", reward_range)
        if bounds.shape != (2,) or bounds[0] > bounds[1]:
            raise InputError(f"reward_range must be (lowest, highest), not {reward_range!r}")
        return cls.covering(bounds[0], bounds[1], can_end=True)

    @property
    def range(self) -> tuple[float, float]:
        return self.low, self.low + self.span

    @property
    def is_identity(self) -> bool:
        return self == RewardScale()

    @property
    def ended_reward(self) -> float:
        """What the learner is paid for each step after an episode has ended."""
        return self.to_learner(0.0, steps=1)

    def to_learner(self, total: Any, steps: Any) -> Any:
        return (total - steps * self.low) / self.span

    def to_user(self, total: Any, steps: Any) -> Any:
        return total * self.span + steps * self.low

"""The limits on a value."""

import math

from ..jit.parts import Part


class Clip(Part):
    """V_h stays within [low, high] times the H + 1 − h steps that remain."""

    def __init__(self, horizon: int, low: float = -math.inf, high: float = math.inf) -> None:
        self.horizon, self.low, self.high = horizon, low, high

    def limits(self, step: int) -> tuple[float, float]:
        """V_h ∈ (H + 1 − h) · [low, high]. Members are ranked unclipped, so step 0 has none."""
        if step == 0:
            return -math.inf, math.inf
        return (self.horizon - step) * self.low, (self.horizon - step) * self.high

    def at_start(self, value: float) -> float:
        return min(max(value, self.horizon * self.low), self.horizon * self.high)

    def is_met(self, value: float, step: int) -> bool:
        remaining = self.horizon - step
        return not remaining * self.low < value < remaining * self.high

"""The limits on a value."""

import math

from ..jit.parts import Part
from ..simd.lanes import Lanes, maximum, minimum


class Clip(Part):
    """V_h stays within [low, high] times the H + 1 − h steps that remain."""

    def __init__(self, horizon: int, low: float = -math.inf, high: float = math.inf) -> None:
        self.horizon, self.low, self.high = horizon, low, high

    def apply(self, values: Lanes, step: int) -> Lanes:
        """V_h ← clip V_h. Members are ranked by their unclipped value, so step 0 is left alone."""
        remaining = self.horizon - step
        if step == 0:
            return values
        return minimum(maximum(values, remaining * self.low), remaining * self.high)

    def at_start(self, value: float) -> float:
        return min(max(value, self.horizon * self.low), self.horizon * self.high)

    def is_met(self, value: float, step: int) -> bool:
        remaining = self.horizon - step
        return not remaining * self.low < value < remaining * self.high

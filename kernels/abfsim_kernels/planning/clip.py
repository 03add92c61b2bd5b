"""The limits on a value."""

import math

from ..jit.parts import Part
from .betas import Betas


class Clip(Part):
    """V_h stays within [low, high] times the H + 1 − h steps that remain.

    The noise can move value from one step to another, by an amount that follows β_r. So the
    interval is widened until it reaches `per_beta` · β_r to either side of its middle.
    """

    def __init__(self, betas: Betas, low: float, high: float, per_beta: float = 0.0) -> None:
        self.horizon, self.beta_r = betas.horizon, betas.reward
        self.low, self.high, self.per_beta = low, high, per_beta

    def of_one_step(self) -> tuple[float, float]:
        """The interval for one remaining step, widened for the present β_r."""
        widening = max(self.per_beta * self.beta_r[0] - (self.high - self.low) / 2, 0.0)
        return self.low - widening, self.high + widening

    def limits(self, step: int) -> tuple[float, float]:
        """V_h ∈ (H + 1 − h) · [low, high]. Members are ranked unclipped, so step 0 has none."""
        if step == 0:
            return -math.inf, math.inf
        low, high = self.of_one_step()
        return (self.horizon - step) * low, (self.horizon - step) * high

    def at_start(self, value: float) -> float:
        """A value of x₁, clipped for the diagnostics."""
        low, high = self.of_one_step()
        return min(max(value, self.horizon * low), self.horizon * high)

    def is_met(self, value: float, step: int) -> bool:
        (low, high), remaining = self.of_one_step(), self.horizon - step
        return not remaining * low < value < remaining * high

"""Blocks that also say how far the totals of equal trajectories lie apart."""

from typing import Any

from ..simd.counts import Multinomial
from ..simd.streams import gamma
from .blocks import Blocks
from .splitting import Splitter
from .world import BERNOULLI, GAUSSIAN, World


class ScatteredBlocks(Blocks):
    """Blocks in which a column's sum and Σ (v − v̄)² have the joint law of separate episodes."""

    def __init__(self, splitter: Splitter, *arguments: Any) -> None:
        super().__init__(splitter, *arguments)
        self.by_total = Multinomial(splitter.horizon + 1)

    def draw_feedback(self, world: World, steps: range, segment: int, column: int) -> float:
        """Return a column's summed rewards, and write its Σ (v − v̄)² into `scatter`."""
        count, scatters = self.observation.counts[column], self.observation.scatter[segment]
        if world.noise == BERNOULLI:
            summed, scatters[column] = self._draw_totals(world, steps, column)
            return summed - float(count) * len(steps) * self.low
        summed = self.draw_sum(world, steps, segment, column)
        if world.noise == GAUSSIAN and count > 1:
            variance = len(steps) * (world.noise_scale / self.span) ** 2
            scatters[column] = variance * 2.0 * gamma(world.stream, (count - 1) / 2)
        return summed

    def _draw_totals(self, world: World, steps: range, column: int) -> tuple[float, float]:
        """Divide the episodes among the totals that their coins can have."""
        masses, counts, most = self.by_total.masses, self.by_total.counts, 0
        masses[0] = 1.0
        for step in steps:
            chance, most = min(max(self.rewards[step, column], 0.0), 1.0), most + 1
            masses[most] = 0.0
            for total in range(most, 0, -1):
                masses[total] = masses[total] * (1.0 - chance) + masses[total - 1] * chance
            masses[0] *= 1.0 - chance
        episodes, summed, scatter = self.observation.counts[column], 0.0, 0.0
        self.by_total.divide(world.stream, episodes, most + 1)
        for total in range(most + 1):
            summed += float(counts[total]) * total
        for total in range(most + 1):
            scatter += counts[total] * (total - summed / episodes) ** 2
        return summed, scatter

"""The rules for when to plan anew. Each part here is a `Schedule`."""

import math
from typing import Any

from ..arrays import integers, zeros
from ..estimators.adaptive import AdaptiveRegression
from ..estimators.protocols import Dynamics
from ..estimators.rewards import has_grown
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..state import Listing, Stored

LOG_TWO = math.log(2)
_SHARE_BETWEEN_FITS = 20


class EveryEpisode(Part):
    def begins_epoch(self, rewards: Any, dynamics: Dynamics) -> bool:
        return True

    def pace(self, rewards: Any) -> float:
        return 1.0


class DeterminantDoubling(Part):
    """An epoch lasts until det Λ or any det Λ_h has doubled."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.epochs = integers(1)  # begun so far
        # The log-determinants when this epoch began.
        self.reward_log_det, self.transition_log_dets = zeros(1), zeros(dynamics.groups)

    def begins_epoch(self, rewards: Any, dynamics: Dynamics) -> bool:
        if not self.has_doubled(rewards.total_log_det() - self.reward_log_det[0], dynamics):
            return False
        self.epochs[0] += 1
        self.reward_log_det[0] = rewards.total_log_det()
        copy_array(dynamics.log_det, self.transition_log_dets)
        return True

    def has_doubled(self, reward_growth: float, dynamics: Dynamics) -> bool:
        growth = reward_growth
        for group in range(dynamics.groups):
            growth = max(growth, dynamics.log_det[group] - self.transition_log_dets[group])
        return self.epochs[0] == 0 or has_grown(growth, LOG_TWO)

    def pace(self, rewards: Any) -> float:
        return 1.0

    def stored(self) -> Listing:
        yield "epochs", Stored(self.epochs, least=0)
        yield "reward_log_det", self.reward_log_det
        yield "transition_log_dets", self.transition_log_dets


class RefitEveryPlan(EveryEpisode):
    def begins_epoch(self, rewards: AdaptiveRegression, dynamics: Dynamics) -> bool:
        rewards.refit()
        return True


class RefitEveryEpoch(DeterminantDoubling):
    """θ̂ is fixed within an epoch. The movement stands in for log det Λ, whose ridge changes."""

    def __init__(self, dynamics: Dynamics, cost: int) -> None:
        super().__init__(dynamics)
        self.cost, self.earliest = cost, integers(1)  # the episode at which an epoch may begin

    def begins_epoch(self, rewards: AdaptiveRegression, dynamics: Dynamics) -> bool:
        episodes = rewards.episodes[0]
        if episodes < self.earliest[0] or not self.has_doubled(rewards.movement(), dynamics):
            return False
        self.epochs[0] += 1
        self.earliest[0] = episodes + fewest_between_fits(episodes, self.cost)
        copy_array(dynamics.log_det, self.transition_log_dets)
        rewards.refit()
        return True

    def pace(self, rewards: AdaptiveRegression) -> float:
        return 1.0 / rewards.deviation()

    def stored(self) -> Listing:
        yield from super().stored()
        yield "earliest", Stored(self.earliest, least=0)


@kernel
def fewest_between_fits(episodes: int, cost: int) -> int:
    """A twentieth of the episodes so far, but no more than a fit costs in episodes."""
    return min(episodes // _SHARE_BETWEEN_FITS, cost)

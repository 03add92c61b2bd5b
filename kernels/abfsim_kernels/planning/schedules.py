"""The rules for when to plan anew. Each part here is a `Schedule`."""

import math

from ..arrays import integers, zeros
from ..estimators.protocols import Dynamics, Rewards
from ..estimators.rewards import has_grown
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..state import Listing, Stored

_LOG_TWO = math.log(2)


class EveryEpisode(Part):
    def begins_epoch(self, rewards: Rewards, dynamics: Dynamics) -> bool:
        return True


class DeterminantDoubling(Part):
    """An epoch lasts until det Λ or any det Λ_h has doubled."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.epochs = integers(1)  # begun so far
        # The log-determinants when this epoch began.
        self.reward_log_det, self.transition_log_dets = zeros(1), zeros(dynamics.groups)

    def begins_epoch(self, rewards: Rewards, dynamics: Dynamics) -> bool:
        growth = rewards.total_log_det() - self.reward_log_det[0]
        for group in range(dynamics.groups):
            growth = max(growth, dynamics.log_det[group] - self.transition_log_dets[group])
        if self.epochs[0] > 0 and not has_grown(growth, _LOG_TWO):
            return False
        self.epochs[0] += 1
        self.reward_log_det[0] = rewards.total_log_det()
        copy_array(dynamics.log_det, self.transition_log_dets)
        return True

    def stored(self) -> Listing:
        yield "epochs", Stored(self.epochs, least=0)
        yield "reward_log_det", self.reward_log_det
        yield "transition_log_dets", self.transition_log_dets

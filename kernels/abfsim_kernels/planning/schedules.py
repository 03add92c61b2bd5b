"""When a learner begins an epoch: with fresh noise, and without what it had summed."""

import math
from typing import Any, NamedTuple

from ..arrays import integers, zeros
from ..estimators.growth import has_grown
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..state import Listing, Stored

LOG_TWO = math.log(2)


class Schedule(Part):
    """Says when an epoch begins. In this one, which is value iteration's, each plan is an epoch."""

    def begins_epoch(self, rewards: Rewards, dynamics: Dynamics) -> bool:
        """Asked before each plan. The first answer is yes, and each yes refits the rewards."""
        rewards.refit()
        return True

    def count(self, episodes: int) -> None:
        """This many more episodes of the epoch are over."""


class Epoch(NamedTuple):
    """The epoch under way, as an `EpochRule` sees it.

    Attributes
    ----------
    number : int
        It counts from 1.
    start, age : int
        The episodes before it, without those of a warm-up, and its own episodes so far.
    reward_growth, transition_growth : float
        How much ln det Λ has grown since it began, and the most that any ln det Λ_h has.

    See `algorithm` for an example.
    """

    number: int
    start: int
    age: int
    reward_growth: float
    transition_growth: float


class Epochs(Schedule):
    """A schedule whose epochs last for many plans.

    Before each plan it asks its `rule`, which may be a user's, whether the epoch is over.
    """

    def __init__(self, dynamics: Dynamics, rule: Any) -> None:
        self.rule = rule
        self.epochs, self.start, self.age = integers(1), integers(1), integers(1)
        # The log-determinants when this epoch began.
        self.reward_log_det, self.transition_log_dets = zeros(1), zeros(dynamics.groups)

    def begins_epoch(self, rewards: Rewards, dynamics: Dynamics) -> bool:
        """Ask the rule. If the epoch is over, refit the rewards and note the new determinants."""
        growth = 0.0
        for group in range(dynamics.groups):
            growth = max(growth, dynamics.log_det[group] - self.transition_log_dets[group])
        number, start, age = self.epochs[0], self.start[0], self.age[0]
        epoch = Epoch(number, start, age, rewards.total_log_det() - self.reward_log_det[0], growth)
        if number > 0 and not self.is_over(epoch):
            return False
        self.epochs[0], self.start[0], self.age[0] = number + 1, start + age, 0
        rewards.refit()
        self.reward_log_det[0] = rewards.total_log_det()
        copy_array(dynamics.log_det, self.transition_log_dets)
        self.mark_start()
        return True

    def is_over(self, epoch: Epoch) -> bool:
        return self.rule.is_over(epoch)

    def mark_start(self) -> None:
        """An epoch has begun."""

    def count(self, episodes: int) -> None:
        self.age[0] += episodes

    def stored(self) -> Listing:
        yield "epochs", Stored(self.epochs, least=0)
        yield "start", Stored(self.start, least=0, counts_episodes=True)
        yield "age", Stored(self.age, least=0, counts_episodes=True)
        yield "reward_log_det", self.reward_log_det
        yield "transition_log_dets", self.transition_log_dets
        yield "rule", self.rule


class FitPace(Part):
    """Spaces the fits of a regression, so that they take a bounded share of a run's time.

    A fit takes as long as `cost` episodes. The first `free` episodes never wait. After those, at
    least `fits` fits are allowed while the episodes grow by a factor of e.
    """

    def __init__(self, cost: int = 0, free: int = 0, fits: int = 1) -> None:
        self.cost, self.free, self.fits = cost, free, fits

    def wait(self, episodes: int) -> int:
        """For how many episodes to keep a fit that was made after so many."""
        return min(max(episodes - self.free, 0) // self.fits, self.cost)


class DeterminantDoubling(Part):
    """REPO's rule. A costly fit makes an epoch last longer."""

    def __init__(self, pace: FitPace) -> None:
        self.pace = pace

    def is_over(self, epoch: Epoch) -> bool:
        """Whether det Λ or any det Λ_h has doubled."""
        has_doubled = has_grown(max(epoch.reward_growth, epoch.transition_growth), LOG_TWO)
        return has_doubled and epoch.age >= self.pace.wait(epoch.start)

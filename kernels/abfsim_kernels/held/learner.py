"""A learner that keeps each plan for blocks of episodes, until its data have grown."""

import copy
from typing import Any

from ..arrays import flags, integers
from ..estimators.growth import has_grown
from ..exchange.batch import Batch
from ..exchange.flow import BatchOrFlow, Flow
from ..jit.compiling import entry_point
from ..jit.parts import Part
from ..learners.estimating import EstimatingLearner
from ..planning.schedules import FitPace
from ..state import Listing, Stored, require
from .flow_rewards import AdaptiveFlows, MeansFlows, RegressionFlows
from .flow_transitions import CountFlows, LinearFlows
from .new_data import HeldEstimator

RewardFlows = RegressionFlows | AdaptiveFlows | MeansFlows

_LONGEST_BLOCK = 2 * 10**15  # beyond any run, and still exact as a float


@entry_point
def _settle(new_data: HeldEstimator) -> None:
    new_data.settle()


class Held(EstimatingLearner):
    """Wraps a learner, so that it plans only between blocks of episodes.

    Value iteration plays one plan for blocks of 1, 1, 2, 4, … episodes. After each block it asks
    whether Λ or some Λ_h has grown by the share `hold` in any direction, and plans again if so.

    A learner that `improves` its policy, as REPO does, plans before every block. The block's length
    is then the share `hold` of the epoch's age.

    Parameters
    ----------
    learner : the learner that plans
    new_data : keeps what it has been shown since its last plan
    warmup : the first so many episodes follow the rule of value iteration
    pace : lengthens value iteration's first block where fits are costly
    """

    def __init__(
        self,
        learner: EstimatingLearner,
        new_data: HeldEstimator,
        *,
        hold: float,
        improves: bool,
        warmup: int,
        pace: FitPace,
    ) -> None:
        self.learner, self.new_data = learner, new_data
        self.policy, self.forecast = learner.policy, learner.forecast
        self.rewards, self.dynamics = learner.rewards, learner.dynamics
        self.hold, self.improves, self.warmup, self.pace = hold, improves, warmup, pace
        self.episodes, self.plans = integers(1), integers(1)  # observed, and made
        self.epoch_start, self.block_start, self.block_end = integers(1), integers(1), integers(1)
        self.keeps_plan = flags(1)

    def plan(self, start: int) -> None:
        """Begin a block, unless one is under way."""
        episodes = self.episodes[0]
        if episodes < self.block_end[0]:
            return
        if not self.keeps_plan[0]:
            self._plan_anew(start)
        age = episodes - self.epoch_start[0]
        length = age if age > 0 else self.first_block()
        if self._is_improving():
            length = int(min(self.hold * age, _LONGEST_BLOCK))
        self.block_start[0], self.block_end[0] = episodes, episodes + max(1, length)
        if episodes < self.warmup:
            self.block_end[0] = min(self.block_end[0], self.warmup)

    def extend_block(self, episodes: int) -> None:
        """The plan is sure to last this long, so its first blocks can be played as one."""
        self.block_end[0] = max(self.block_end[0], self.block_start[0] + episodes)

    def first_block(self) -> int:
        """The length of a plan's first block, which is 1 unless a fit is costly."""
        return max(1, self.pace.wait(self.epoch_start[0]))

    def _plan_anew(self, start: int) -> None:
        self.learner.plan(start)
        self.plans[0] += 1
        if self.learner.began_epoch[0]:
            self.epoch_start[0] = self.episodes[0]

    def _is_improving(self) -> bool:
        return self.improves and self.episodes[0] >= self.warmup

    def write_policy(self, steps: range, states: range) -> None:
        self.learner.write_policy(steps, states)

    def observe(self, batch: Batch) -> None:
        self.new_data.add(batch)
        self._count(batch.episodes())

    def _count(self, episodes: int) -> None:
        """Count observed episodes. At the end of a block, decide whether the plan stays."""
        self.episodes[0] += episodes
        if self.episodes[0] >= self.block_end[0]:
            self.keeps_plan[0] = not (self._is_improving() or self.new_data.has_grown(self.hold))
            if not self.keeps_plan[0]:
                self.new_data.commit()
            self.learner.improve(self.block_end[0] - self.block_start[0])

    def settled(self) -> "Held":
        """A copy for `export_state`. It shares the learner, which settling leaves as it is."""
        shared = (self.learner, self.rewards, self.dynamics, getattr(self, "flow_data", None))
        twin = copy.deepcopy(self, {id(part): part for part in shared})
        _settle(twin.new_data)
        return twin

    def stored(self) -> Listing:
        yield from self.learner.stored()
        yield "new_data", self.new_data
        for name in ("episodes", "plans", "epoch_start", "block_start"):
            yield name, Stored(getattr(self, name), least=0, most=_LONGEST_BLOCK)
        yield "block_end", Stored(self.block_end, least=0, most=2 * _LONGEST_BLOCK)
        yield "keeps_plan", self.keeps_plan

    def restored(self) -> None:
        self.learner.restored()
        counts = (self.epoch_start, self.block_start, self.episodes, self.block_end)
        require(list(counts) == sorted(counts), "its block does not hold its last episode")


class FlowData(Part):
    """Adds flows to the two estimators' new data."""

    def __init__(self, rewards: RewardFlows, transitions: CountFlows | LinearFlows) -> None:
        self.rewards, self.transitions = rewards, transitions

    def add(self, flow: Flow) -> None:
        self.rewards.add(flow)
        self.transitions.add(flow)

    def growth(self, flow: Flow, threshold: float) -> float:
        """How far this flow alone would make a covariance grow. The flow is not added.

        The number is on the true one's side of the threshold, or above it if the flow reaches a
        column that was never used. For the threshold 0 it is an estimate.
        """
        growth = self.transitions.growth(flow, threshold)
        if threshold > 0.0 and has_grown(growth, threshold):
            return growth
        return max(growth, self.rewards.growth(flow, threshold))


class FlowingHeld(Held):
    """A held learner that also takes a whole block as a flow."""

    def __init__(
        self, learner: EstimatingLearner, new_data: HeldEstimator, flow_data: FlowData, **rules: Any
    ) -> None:
        super().__init__(learner, new_data, **rules)
        self.flow_data, self.flowed = flow_data, integers(1)  # the episodes, since it was built

    def observe(self, block: BatchOrFlow) -> None:  # type: ignore[override]
        """Take in a turn, which is a batch of exact episodes or a flow."""
        if block.flowing[0] == 0:
            self.new_data.add(block.batch)
        else:
            self.flow_data.add(block.flow)
        self.flowed[0] += block.flowing[0]
        self._count(block.flowing[0] or block.batch.episodes())

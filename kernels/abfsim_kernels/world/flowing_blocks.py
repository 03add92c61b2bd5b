"""The feedback of a held plan whose long blocks are flows."""

import math

import numpy as np

from ..arrays import flags, full, zeros
from ..estimators.growth import has_grown
from ..exchange.flow import BatchOrFlow
from ..exchange.policies import Policy
from ..held.learner import FlowingHeld, Held
from ..simd.streams import derive_stream, new_stream
from ..state import Listing
from .blocks import Blocks
from .feedback import Feedback
from .flow_counts import FlowCounts
from .flow_graph import FlowGraph
from .flow_rewards import FlowRewards
from .world import World

EXACT_EPISODES = 2**16
"""No flow comes before these, so a shorter run does not compile any."""
SHORTEST_FLOW = 2**10

_PLANS_PER_MEAN = 8  # a late plan lasts about this many times the mean of those before it
_AIM = 0.9  # of `hold`, for the growth by the episodes that are drawn ahead
_LONGEST_LEAP = 2**49
_ROWS_PER_PATH = 8  # the cost of splitting off a trajectory, in rollouts
_UNSET = -1
# A flow lacks the noise that a misfit brings, so corrupted totals must first have become few.
_PER_CORRUPTED = 64


class FlowingBlocks(Feedback):
    """Plays a held learner's long blocks as flows, and leaves the others to `exact`.

    A block is long if it has at least `cost` episodes, which take about as long as one flow.

    Value iteration's blocks double until a covariance has grown, so one plan has dozens of blocks.
    Growth only rises, and so a plan first *leaps*: it draws one flow up to the last boundary before
    the one at which it is expected to end. If the plan has ended there already, the flow is halved
    until it has not. The plan then ends where it would have, had each block been drawn on its own.

    A change of the rewards cuts a block into pieces, each of which is a flow or is not.

    A flow's random numbers follow from its first episode. Nothing of it is stored, since a resumed
    run draws the same one again.
    """

    def __init__(
        self, exact: Blocks, graph: FlowGraph, cost: int, seed: np.random.SeedSequence
    ) -> None:
        self.exact, self.graph, self.flow = exact, graph, graph.flow
        self.splitter, self.rollouts = exact.splitter, exact.rollouts
        self.optimal_values = exact.optimal_values
        self.observation = BatchOrFlow(exact.observation, graph.flow)
        self.counts = FlowCounts(graph)
        self.rewards = FlowRewards(graph, exact.observation.segments)
        self.cost, self.shortest = cost, max(cost, SHORTEST_FLOW)
        self.first = max(EXACT_EPISODES, _PER_CORRUPTED * exact.corruption.episodes)
        self.key, self.stream = new_stream(seed), zeros(4, dtype=np.uint64)
        # Where the last piece began; the plan and phase last laid out, and whether flows pay there.
        self.piece, self.laid_out, self.pays = full(_UNSET, 1), full(_UNSET, 2), flags(1)

    def gap(self, world: World, policy: Policy) -> float:
        return self.exact.gap(world, policy)

    def episodes(self) -> int:
        return self.observation.flowing[0] or self.exact.episodes()

    def alike_episodes(self, world: World, learner: FlowingHeld) -> int:
        return self.exact.alike_episodes(world, learner)

    def look_ahead(self, world: World, learner: FlowingHeld) -> int:
        """Draw the counts of a piece that begins, if it is to flow. Returns the leap, or 0."""
        start = max(learner.block_start[0], world.phase_start[0])
        if start == self.piece[0]:
            return 0
        self.piece[0], self.observation.flowing[0] = start, 0
        block, room = learner.block_end[0] - start, world.phase_end[0] - start
        may_leap = start == learner.epoch_start[0] and not learner.improves
        likely = min(max(block, may_leap * _PLANS_PER_MEAN * start // learner.plans[0]), room)
        is_due = start == learner.episodes[0] >= self.first and self.splitter.depth[0] == 0
        if not (is_due and likely >= self.shortest and self._pays(world, learner)):
            return 0
        derive_stream(self.key, start, self.stream)
        self.flow.words.reseed(self.stream)
        self.flow.normals.restart()
        leap = self._leap(learner, min(room, _LONGEST_LEAP)) if may_leap else 0
        if leap > 0 and block in (learner.first_block(), leap):  # the latter, in a resumed run
            self.observation.flowing[0] = leap
            return leap
        if min(block, room) >= self.shortest:
            self.observation.flowing[0] = min(block, room)
            self.counts.clear()
            self.counts.add(self.stream, min(block, room))
        return 0

    def _pays(self, world: World, learner: FlowingHeld) -> bool:
        """Whether this plan has too many trajectories to split each of its blocks among."""
        laid_out = self.laid_out
        if laid_out[0] != learner.plans[0] or laid_out[1] != world.phase_start[0]:
            laid_out[0], laid_out[1], self.pays[0] = learner.plans[0], world.phase_start[0], False
            if self.graph.lay_out(world, learner.policy):
                episodes = float(max(learner.epoch_start[0], EXACT_EPISODES)) / _PLANS_PER_MEAN
                blocks = 1.0 if learner.improves else math.log2(episodes)
                self.pays[0] = _ROWS_PER_PATH * blocks * self.counts.expect(episodes) >= self.cost
        return self.pays[0]

    def _leap(self, learner: FlowingHeld, room: int) -> int:
        """Draw the plan's blocks up to a boundary that it surely reaches. Returns their episodes.

        It is 0 if the plan, or the `room` for it, is expected to be too short for a flow.
        """
        counts, stream, length = self.counts, self.stream, learner.first_block()
        # `_pays` has left the mean counts in the flow.
        rate = learner.flow_data.growth(self.flow, 0.0) / self.flow.visits[0]
        longest = min(_AIM * learner.hold / max(rate, 1e-300), room / 2)
        while 2 * length <= longest:
            length *= 2
        if not self.shortest <= length <= longest:
            return 0
        counts.clear()
        counts.add(stream, length)
        if not self._ends_plan(learner):
            counts.add(stream, length)
            return 2 * length
        while length > learner.first_block():
            counts.halve(stream)
            if not self._ends_plan(learner):
                counts.undo_halving()
                break
            length //= 2
        return length

    def _ends_plan(self, learner: FlowingHeld) -> bool:
        """Whether the counts now in the flow would make the learner plan again."""
        return has_grown(learner.flow_data.growth(self.flow, learner.hold), learner.hold)

    def play(self, world: World, learner: Held, is_written: bool) -> None:  # type: ignore[override]
        """Draw the totals of the flow that `look_ahead` has counted, or play an exact batch."""
        if self.observation.flowing[0] == 0:
            self.exact.play(world, learner, is_written)
            return
        flow = self.flow
        self.rewards.draw(self.stream)
        for step in range(flow.horizon):
            for node in flow.pairs(step):
                world.visits_by_pair[step, flow.labels[node]] += int(flow.visits[node])

    def stored(self) -> Listing:
        return self.exact.stored()

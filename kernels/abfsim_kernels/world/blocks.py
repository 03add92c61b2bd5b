"""The feedback of a held plan: blocks of episodes, with exactly the law of separate ones."""

import math
from typing import Any

import numpy as np

from ..arrays import Floats, integers, zeros
from ..exchange.batch import Batch
from ..exchange.episode import UNKNOWN, segment_starts
from ..exchange.policies import UNSURE, Deterministic, Policy, Stochastic, draw_action
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.counts import binomial
from ..simd.lanes import any_greater, as_floats, maximum, where_greater
from ..simd.layout import BLOCK, padded, unsigned
from ..simd.memory import gather, load, store
from ..simd.streams import RandomWords, as_uniforms, normal
from ..state import Listing
from .splitting import Splitter
from .world import BERNOULLI, GAUSSIAN, World

_BATCH_SIZE = 129 * BLOCK  # an odd number of cache lines, so that a column fits the cache


class Blocks(Part):
    """As `Sums`, a batch at a time. Episodes stay together for as long as that saves work."""

    def __init__(
        self,
        splitter: Splitter,
        optimal_values: Floats,
        segments: int,
        scale: tuple[float, float],
        seed: np.random.SeedSequence,
    ) -> None:
        self.splitter, self.branches = splitter, splitter.branches
        self.observation = Batch(_BATCH_SIZE, splitter.horizon, segments)
        self.optimal_values = optimal_values
        self.segment_starts = segment_starts(splitter.horizon, segments)
        self.low, self.span = scale
        self.draws = RandomWords(seed, _BATCH_SIZE)
        self.rewards = zeros(splitter.horizon, _BATCH_SIZE)  # before noise, in the user's units
        self.running = integers(_BATCH_SIZE)  # scratch: −1 for the columns that take a step
        self.sure_actions = integers(splitter.horizon, padded(splitter.states))

    def read_policy(self, policy: Deterministic | Stochastic) -> None:
        """To be called whenever it has changed."""
        for step in range(self.splitter.horizon):
            for first in range(0, self.splitter.states, BLOCK):
                store(self.sure_actions, (step, first), policy.sure_actions(step, first))

    def gap(self, world: World, policy: Policy) -> float:
        """V* − V^π in the mean over the starts. Subtracting would leave rounding, times 10¹⁵."""
        fill_array(world.masses[0], 0.0)
        for place in range(len(world.start_states)):
            world.masses[0, world.start_states[place]] = world.start_masses[place]
        return self.branches.expected_gap(policy, world.masses)

    def play(self, world: World, learner: Any, is_written: bool) -> None:
        """The next batch of the learner's block."""
        if self.splitter.depth[0] == 0:
            self.splitter.begin(world, learner.block_end[0] - learner.episodes[0])
        self.splitter.fill(world, learner.policy, self.observation, self.rewards)
        self._roll_out(world, learner.policy)
        self._count_visits(world)
        self.sum_rewards(world)

    def _roll_out(self, world: World, policy: Policy) -> None:
        """Finish the single episodes. Going a step at a time lets their draws overlap."""
        batch, branches, running = self.observation, self.branches, self.running
        fill_array(batch.lengths[batch.size[0] : padded(batch.size[0])], batch.horizon)
        for step in range(batch.horizon):
            if self._play_sure_actions(step):
                self._draw_other_actions(world, policy, step)
            if step < batch.horizon - 1 or self.splitter.draws_last_step:
                branches.draw_steps(step, batch, running, self.rewards[step], self.draws)
            else:
                branches.write_means(step, batch, running, self.rewards[step])
                fill_array(batch.states[step + 1, : batch.size[0]], UNKNOWN)

    def _play_sure_actions(self, step: int) -> bool:
        """Mark the columns that take this step. Returns whether some action is still to draw."""
        batch, sure = self.observation, self.sure_actions[step]
        signs = load(self.running, (0,)) & 0  # negative once an action is `UNSURE`
        for first in range(0, batch.size[0], BLOCK):
            states, lengths = load(batch.states, (step, first)), load(batch.lengths, (first,))
            running = where_greater((lengths ^ step) | (states >> 63), 0, 0, -1)
            actions = gather(sure, maximum(states, 0))
            actions = where_greater(0, running, actions, load(batch.actions, (step, first)))
            signs = signs | actions
            store(self.running, (first,), running)
            store(batch.lengths, (first,), lengths - running)
            store(batch.actions, (step, first), actions)
        return any_greater(0 - signs, 0)

    def _draw_other_actions(self, world: World, policy: Policy, step: int) -> None:
        states, actions = self.observation.states[step], self.observation.actions[step]
        for column in range(unsigned(self.observation.size[0])):
            if actions[column] == UNSURE:
                actions[column] = draw_action(policy, step, states[column], 0, world.stream)

    def _count_visits(self, world: World) -> None:
        batch = self.observation
        for column in range(unsigned(batch.size[0])):
            for step in range(unsigned(batch.lengths[column])):
                state, action = batch.states[step, column], batch.actions[step, column]
                world.visits[step, unsigned(state), unsigned(action)] += batch.counts[column]

    def sum_rewards(self, world: World) -> None:
        batch, starts = self.observation, self.segment_starts
        for segment in range(batch.segments):
            sums, first, stop = batch.feedback[segment], starts[segment], starts[segment + 1]
            if world.noise == BERNOULLI:
                self.toss_coins(range(first, stop), sums)
            for column in range(unsigned(batch.size[0])):
                if world.noise != BERNOULLI or batch.counts[column] > 1:
                    steps = range(first, min(stop, batch.lengths[column]))
                    sums[column] = self.draw_sum(world, steps, column)

    def toss_coins(self, steps: range, sums: Floats) -> None:
        """The sums of single episodes, neither shifted nor scaled."""
        batch = self.observation
        fill_array(sums[: batch.size[0]], 0.0)
        for step in steps:
            self.draws.refill(batch.size[0])
            for first in range(0, batch.size[0], BLOCK):
                points = as_uniforms(load(self.draws.words, (first,)))
                coins = where_greater(load(self.rewards, (step, first)), points, 1.0, 0.0)
                coins = where_greater(as_floats(load(batch.lengths, (first,))), step, coins, 0.0)
                store(sums, (first,), load(sums, (first,)) + coins)

    def draw_sum(self, world: World, steps: range, column: int) -> float:
        count, total = self.observation.counts[column], 0.0
        for step in steps:
            reward = self.rewards[step, column]
            if world.noise == BERNOULLI:
                total += binomial(world.stream, count, reward, 1.0 - reward)
            else:
                total += count * (reward - self.low)
        if world.noise == GAUSSIAN:
            total += world.noise_scale * math.sqrt(float(count) * len(steps)) * normal(world.stream)
        return total / self.span

    def stored(self) -> Listing:
        yield "draws", self.draws
        yield "splitter", self.splitter

"""The feedback of a held plan: blocks of episodes, with exactly the law of separate ones."""

import math

import numpy as np

from ..arrays import Floats, zeros
from ..exchange.batch import Batch
from ..exchange.episode import segment_starts
from ..exchange.policies import Policy
from ..held.learner import Held
from ..simd.copying import fill_array
from ..simd.counts import binomial
from ..simd.lanes import as_floats, where_greater
from ..simd.layout import PACK, unsigned
from ..simd.memory import load, store
from ..simd.streams import RandomWords, as_uniforms, next_words, normal
from ..state import Listing
from .branches import TableBranches
from .feedback import Corruption, Feedback
from .rollouts import FactorRollouts, TableRollouts
from .splitting import Splitter
from .world import BERNOULLI, GAUSSIAN, World

_BATCH_SIZE = 129 * PACK  # an odd number of cache lines, so that a column fits the cache


class Blocks(Feedback):
    """Plays a held learner's block exactly, and shows it as one batch after another.

    The `splitter` keeps episodes together for as long as that saves work. The `rollouts` finish
    those that go on singly. Then each column gets the sum of its episodes' rewards, with their
    noise. `scale` is (low, span), and a reward reaches the learner as (r − low) / span.
    """

    def __init__(
        self,
        splitter: Splitter,
        optimal_values: Floats,
        segments: int,
        scale: tuple[float, float],
        seed: np.random.SeedSequence,
        corruption: Corruption,
    ) -> None:
        self.corruption = corruption
        self.splitter, self.branches = splitter, splitter.branches
        self.observation = Batch(_BATCH_SIZE, splitter.horizon, segments)
        self.optimal_values = optimal_values
        self.segment_starts = segment_starts(splitter.horizon, segments)
        self.low, self.span = scale
        self.draws = RandomWords(seed, _BATCH_SIZE)
        self.rewards = zeros(splitter.horizon, _BATCH_SIZE)  # before noise, in the user's units
        kind = TableRollouts if isinstance(self.branches, TableBranches) else FactorRollouts
        self.rollouts = kind(splitter, self.observation, self.rewards, self.draws)

    def gap(self, world: World, policy: Policy) -> float:
        """V* − V^π in the mean over the starts. Subtracting would leave rounding, times 10¹⁵."""
        world.write_start_masses()
        return self.branches.expected_gap(policy, world.masses)

    def play(self, world: World, learner: Held, is_written: bool) -> None:  # type: ignore[override]
        """The next batch of the learner's block."""
        if self.splitter.depth[0] == 0:
            self.splitter.begin(world, self.alike_episodes(world, learner))
        self.splitter.fill(world, learner.policy, self.observation, self.rewards)
        self.rollouts.play(world, learner.policy)
        self.sum_rewards(world)
        if learner.episodes[0] < self.corruption.episodes:
            self.mirror_sums()

    def alike_episodes(self, world: World, learner: Held) -> int:
        """What is left of the block, up to any change in the rewards or in their corruption."""
        stop, played = min(learner.block_end[0], world.phase_end[0]), learner.episodes[0]
        if played < self.corruption.episodes:
            stop = min(stop, self.corruption.episodes)
        return stop - played

    def episodes(self) -> int:
        return self.observation.episodes()

    def mirror_sums(self) -> None:
        """Corrupt the batch's sums."""
        batch, starts = self.observation, self.segment_starts
        for segment in range(batch.segments):
            sums = batch.feedback[segment]
            for column in range(batch.size[0]):
                steps = min(starts[segment + 1], batch.lengths[column]) - starts[segment]
                sums[column] = self.corruption.mirror(
                    sums[column], steps * float(batch.counts[column])
                )

    def sum_rewards(self, world: World) -> None:
        """Write the batch's `feedback` from the mean rewards of its steps, and add the noise."""
        batch, starts = self.observation, self.segment_starts
        for segment in range(batch.segments):
            sums, first, stop = batch.feedback[segment], starts[segment], starts[segment + 1]
            fill_array(batch.scatter[segment, : batch.size[0]], 0.0)
            if world.noise == BERNOULLI:
                self.toss_coins(range(first, stop), sums)
                if batch.episodes() == batch.size[0] and self.low == 0.0:
                    continue
            for column in range(unsigned(batch.size[0])):
                steps = range(first, min(stop, batch.lengths[column]))
                if world.noise != BERNOULLI or batch.counts[column] > 1:
                    sums[column] = self.draw_feedback(world, steps, segment, column)
                else:
                    sums[column] -= len(steps) * self.low

    def toss_coins(self, steps: range, sums: Floats) -> None:
        """The sums of single episodes, neither shifted nor scaled."""
        batch = self.observation
        fill_array(sums[: batch.size[0]], 0.0)
        state = self.draws.take_state()
        for step in steps:
            for first in range(0, batch.size[0], PACK):
                bits, state = next_words(state)
                means = load(self.rewards, (step, first))
                coins = where_greater(means, as_uniforms(bits), 1.0, 0.0)
                coins = where_greater(as_floats(load(batch.lengths, (first,))), step, coins, 0.0)
                store(sums, (first,), load(sums, (first,)) + coins)
        self.draws.keep_state(state)

    def draw_sum(self, world: World, steps: range, segment: int, column: int) -> float:
        """The summed rewards of a column's episodes, in the learner's units."""
        count, total = self.observation.counts[column], 0.0
        for step in steps:
            reward = self.rewards[step, column]
            if world.noise == BERNOULLI:
                total += binomial(world.stream, count, reward, 1.0 - reward) - count * self.low
            else:
                total += count * (reward - self.low)
        if world.noise == GAUSSIAN:
            total += world.noise_scale * math.sqrt(float(count) * len(steps)) * normal(world.stream)
        return total / self.span

    draw_feedback = draw_sum

    def stored(self) -> Listing:
        yield "draws", self.draws
        yield "splitter", self.splitter

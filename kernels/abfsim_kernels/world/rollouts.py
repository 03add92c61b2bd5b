"""Finishing the single episodes of a batch. Going a step at a time lets their draws overlap."""

import numpy as np

from ..arrays import Floats, Ints, integers
from ..exchange.batch import Batch
from ..exchange.episode import UNKNOWN
from ..exchange.policies import UNSURE, Deterministic, Policy, Stochastic, draw_action
from ..jit.parts import Part
from ..simd.aliases import alias_places, pick_aliases
from ..simd.copying import fill_array
from ..simd.lanes import Lanes, greater_bits, where_greater
from ..simd.layout import PACK, padded, unsigned
from ..simd.memory import gather, load, store
from ..simd.streams import RandomWords, as_uniform, next_words
from .branches import FactorBranches, TableBranches
from .splitting import Splitter
from .world import World


class _Rollouts(Part):
    """Plays the rest of the episodes that the splitter has left on their own.

    Its `play` goes on from each column's length. It writes each step's mean reward into `rewards`
    [H, columns], and counts the visits of all columns.
    """

    def __init__(
        self, splitter: Splitter, batch: Batch, rewards: Floats, draws: RandomWords
    ) -> None:
        self.branches = splitter.branches
        self.batch, self.rewards, self.draws = batch, rewards, draws
        self.drawn_steps = batch.horizon - (not splitter.draws_last_step)
        self.sure_actions = integers(batch.horizon, padded(splitter.states))

    def read_policy(self, policy: Deterministic | Stochastic) -> None:
        """Note a policy's sure actions. To be called whenever the policy has changed."""
        for step in range(self.batch.horizon):
            for first in range(0, self.sure_actions.shape[1], PACK):
                store(self.sure_actions, (step, first), policy.sure_actions(step, first))


class TableRollouts(_Rollouts):
    """Rollouts of a table, in which an episode may end early."""

    branches: TableBranches

    def play(self, world: World, policy: Policy) -> None:
        """Take each step for all the columns that have come so far and have not ended."""
        batch = self.batch
        for step in range(batch.horizon):
            self._act(world, policy, step)
            is_drawn, states, actions = step < self.drawn_steps, batch.states, batch.actions[step]
            self.draws.refill(batch.size[0] * is_drawn)
            for column in range(unsigned(batch.size[0])):
                state, action = states[step, column], actions[column]
                if batch.lengths[column] == step and state >= 0:
                    if is_drawn:
                        point = as_uniform(self.draws.words[column])
                        outcome = self.branches.model.pick_step(step, state, action, point)
                    else:
                        outcome = UNKNOWN, self.branches.mean_reward(step, state, action)
                    states[step + 1, column], self.rewards[step, column] = outcome
                    batch.lengths[column] = step + 1
                if batch.lengths[column] > step:
                    world.visits[step, unsigned(state), unsigned(action)] += batch.counts[column]

    def _act(self, world: World, policy: Policy, step: int) -> None:
        batch, sure_actions = self.batch, self.sure_actions[step]
        states, actions = batch.states[step], batch.actions[step]
        for column in range(unsigned(batch.size[0])):
            if batch.lengths[column] == step and states[column] >= 0:
                actions[column] = sure_actions[unsigned(states[column])]
                if actions[column] == UNSURE:
                    actions[column] = draw_action(policy, step, states[column], 0, world.stream)


class FactorRollouts(_Rollouts):
    """Rollouts of a linear model, in which no episode ends, so that vectors can play them.

    Places are written in one pass and looked up in the next, since taking them out of a vector
    costs more than the lookups do.
    """

    branches: FactorBranches

    def __init__(
        self, splitter: Splitter, batch: Batch, rewards: Floats, draws: RandomWords
    ) -> None:
        super().__init__(splitter, batch, rewards, draws)
        self.pairs, self.places = integers(batch.capacity), integers(batch.capacity)  # scratch
        self.words = draws.words.view(np.int64)

    def play(self, world: World, policy: Policy) -> None:
        """Take each step for all the columns at once, and keep what a column already has."""
        batch, branches, size = self.batch, self.branches, self.batch.size[0]
        # The columns that fill up the last pack take no step, and count for nothing.
        fill_array(batch.lengths[size : padded(size)], batch.horizon)
        fill_array(batch.counts[size : padded(size)], 0)
        for step in range(batch.horizon):
            self._act(world, policy, step)
            self._visit(step, world.visits_by_pair[step])
            if step == self.drawn_steps:
                fill_array(batch.states[step + 1, :size], UNKNOWN)
            elif len(branches.by_pair) == 0:
                self._bisect(step)
            else:
                self._draw(step, branches.by_pair[min(step, len(branches.by_pair) - 1)], self.pairs)
                if len(branches.by_row):
                    self._draw(step, branches.by_row[step], batch.states[step + 1])
        fill_array(batch.lengths[:size], batch.horizon)

    def _act(self, world: World, policy: Policy, step: int) -> None:
        """Write each column's action and pair. Only where the policy is unsure is one drawn."""
        batch, actions = self.batch, self.branches.actions
        states, played, sure = batch.states[step], batch.actions[step], self.sure_actions[step]
        signs = load(self.pairs, (0,)) & 0  # negative once an action is `UNSURE`
        for first in range(0, batch.size[0], PACK):
            self._write(step, played, first, gather(sure, load(states, (first,))))
            signs = signs | load(played, (first,))
        if greater_bits(0 - signs, 0):
            for column in range(unsigned(batch.size[0])):
                if played[column] == UNSURE:
                    played[column] = draw_action(policy, step, states[column], 0, world.stream)
        for first in range(0, batch.size[0], PACK):
            store(self.pairs, (first,), batch.pairs(step, first, actions))

    def _visit(self, step: int, visits: Ints) -> None:
        """Write each column's mean reward at this step, and count its visits [S·A]."""
        batch, pairs = self.batch, self.pairs
        means, rewards = self.branches.means[step], self.rewards[step]
        for first in range(0, batch.size[0], PACK):
            store(rewards, (first,), gather(means, load(pairs, (first,))))
            for place in range(PACK):
                column = unsigned(first + place)
                visits[unsigned(pairs[column])] += batch.counts[column]

    def _draw(self, step: int, tables: Ints, rows: Ints) -> None:
        """Each next state ← an outcome of the alias table in that column's row."""
        draws, columns = self.draws, range(0, self.batch.size[0], PACK)
        state, words = draws.take_state(), self.words
        for first in columns:
            bits, state = next_words(state)
            store(draws.words, (first,), bits)
            due = where_greater(load(self.batch.lengths, (first,)), step, 0, load(rows, (first,)))
            store(self.places, (first,), alias_places(tables, due, load(words, (first,))))
        draws.keep_state(state)
        for first in columns:
            picked = pick_aliases(tables, load(self.places, (first,)), load(words, (first,)))
            self._write(step, self.batch.states[step + 1], first, picked)

    def _bisect(self, step: int) -> None:
        """Draw each next state by a search, for a model that has no alias tables."""
        batch, model = self.batch, self.branches.model
        self.draws.refill(batch.size[0])
        for column in range(batch.size[0]):
            if batch.lengths[column] <= step:
                state, action = batch.states[step, column], batch.actions[step, column]
                point = as_uniform(self.draws.words[column])
                batch.states[step + 1, column] = model.pick_state(step, state, action, point)

    def _write(self, step: int, row: Ints, first: int, values: Lanes) -> None:
        """Write values into the columns that have yet to take this step.

        A selection would become a masked store, which some processors take long over.
        """
        kept, is_due = load(row, (first,)), (load(self.batch.lengths, (first,)) - step - 1) >> 63
        store(row, (first,), kept ^ (kept ^ values) & (0 - is_due))

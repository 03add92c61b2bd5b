"""Sending a block of episodes down the tree of trajectories together, depth first."""

from ..arrays import Floats, integers, zeros
from ..exchange.batch import Batch
from ..exchange.episode import UNKNOWN, ending
from ..exchange.policies import Policy
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.counts import Multinomial
from ..simd.layout import unsigned
from ..state import Listing, Stored, require
from .branches import Branches
from .world import World

_STEP, _ACTION, _STATE, _COUNT = range(4)


class Splitter(Part):
    """Divides a block among the trajectories, by a multinomial draw wherever they branch.

    A *node* is some episodes that have come to a state together, by the same actions and rewards.
    Where they have become too few for another division to pay, they go on singly. The nodes still
    to visit stand on a stack, so a block can be left and resumed after any batch.
    """

    def __init__(self, branches: Branches, starts: int, needs_last_state: bool) -> None:
        self.branches = branches
        self.horizon, self.states, self.actions = branches.gaps.shape
        self.draws_last_step = needs_last_state or branches.reward_needs_outcome
        self.last_arrival = ending(self.states - 1) if branches.names_endings else UNKNOWN
        capacity = starts + self.horizon * self.actions * branches.most_outcomes
        self.nodes, self.node_rewards = integers(capacity, 4), zeros(capacity)
        self.depth = integers(1)
        # The way to the node last visited.
        self.path_states, self.path_actions = integers(self.horizon + 1), integers(self.horizon)
        self.path_rewards = zeros(self.horizon)
        self.by_action = Multinomial(self.actions)
        self.by_outcome = Multinomial(max(starts, branches.most_outcomes))

    def begin(self, world: World, episodes: int) -> None:
        """Divide a block among the starts. Its first episode has the start that was shown."""
        starts, by_start = world.start_states, self.by_outcome
        for place in range(len(starts)):
            by_start.masses[place] = world.start_masses[place]
        by_start.divide(world.stream, episodes - 1, len(starts))
        for place in range(len(starts)):
            count = by_start.counts[place] + (starts[place] == world.start[0])
            self._push(0, 0, (starts[place], 0.0), count)

    def _push(self, step: int, action: int, outcome: tuple[int, float], count: int) -> None:
        if count > 0:
            node = self.nodes[self.depth[0]]
            node[_STEP], node[_ACTION], node[_COUNT] = step, action, count
            node[_STATE], self.node_rewards[self.depth[0]] = outcome
            self.depth[0] += 1

    def fill(self, world: World, policy: Policy, batch: Batch, rewards: Floats) -> None:
        """Fill a batch, each column with a whole trajectory or the beginning of one episode's."""
        batch.size[0] = 0
        while self.depth[0] > 0 and batch.size[0] < batch.capacity:
            self.depth[0] -= 1
            step, action, state, count = self.nodes[self.depth[0]]
            reward, self.path_states[step] = self.node_rewards[self.depth[0]], state
            if step > 0:
                self.path_actions[step - 1], self.path_rewards[step - 1] = action, reward
            if step == self.horizon or state < 0:
                self._add_columns(batch, rewards, step, 1, count)
            elif count < self.branches.fewest_together[step, state]:
                copies = min(count, batch.capacity - batch.size[0])
                self._add_columns(batch, rewards, step, copies, 1)
                self._push(step, action, (state, reward), count - copies)
            else:
                self._split(world, policy, step, state, count)

    def _split(self, world: World, policy: Policy, step: int, state: int, count: int) -> None:
        """Divide the episodes at a state among the actions, and those among their outcomes."""
        branches, by_action, by_outcome = self.branches, self.by_action, self.by_outcome
        first, stop = policy.support(step, state, 0)
        for action in range(first, stop):
            by_action.masses[action - first] = policy.probability(step, state, action)
        by_action.divide(world.stream, count, stop - first)
        for action in range(first, stop):
            taken = by_action.counts[action - first]
            if step == self.horizon - 1 and not self.draws_last_step:
                reward = branches.mean_reward(step, state, action)
                self._push(step + 1, action, (UNKNOWN, reward), taken)
            elif taken > 0:
                outcomes = branches.write_masses(step, state, action, by_outcome.masses)
                by_outcome.divide(world.stream, taken, outcomes)
                for place in range(outcomes):
                    outcome = branches.outcome(step, state, action, place)
                    self._push(step + 1, action, outcome, by_outcome.counts[place])

    def _add_columns(
        self, batch: Batch, rewards: Floats, steps: int, copies: int, count: int
    ) -> None:
        """Add so many `copies` of the present path to a batch, each for `count` episodes."""
        first = batch.size[0]
        stop = batch.size[0] = first + copies
        fill_array(batch.counts[first:stop], count)
        fill_array(batch.lengths[first:stop], steps)
        fill_array(batch.states[steps, first:stop], self.path_states[steps])
        for step in range(unsigned(steps)):
            for column in range(unsigned(first), unsigned(stop)):
                batch.states[step, column] = self.path_states[step]
                batch.actions[step, column] = self.path_actions[step]
                rewards[step, column] = self.path_rewards[step]

    def waiting_episodes(self) -> int:
        return int(self.nodes[: self.depth[0], _COUNT].sum())

    def stored(self) -> Listing:
        last_state, last_action = self.states - 1, self.actions - 1
        yield "depth", Stored(self.depth, least=0, most=len(self.nodes))
        nodes = self.nodes[: self.depth[0]]
        yield "steps", Stored(nodes[:, _STEP], least=0, most=self.horizon)
        yield "actions", Stored(nodes[:, _ACTION], least=0, most=last_action)
        yield "states", Stored(nodes[:, _STATE], least=self.last_arrival, most=last_state)
        yield "counts", Stored(nodes[:, _COUNT], least=1, most=1e15)
        yield "rewards", Stored(self.node_rewards[: len(nodes)], least=-1e308, most=1e308)
        steps = nodes[:, _STEP].max(initial=0)
        yield "path_states", Stored(self.path_states[:steps], least=0, most=last_state)
        yield "path_actions", Stored(self.path_actions[:steps], least=0, most=last_action)
        yield "path_rewards", Stored(self.path_rewards[:steps], least=-1e308, most=1e308)

    def restored(self) -> None:
        steps, _, states, _ = self.nodes[: self.depth[0]].T
        is_ordered = (steps[1:] >= steps[:-1]).all()
        room = len(self.nodes) - (self.horizon - steps) * self.actions * self.branches.most_outcomes
        has_room = (room > range(len(steps))).all()
        is_known = ((states != UNKNOWN) | (steps == self.horizon)).all()
        require(is_ordered and has_room and is_known, "its block under way is invalid")

"""The kinds of feedback. Each says what a policy is worth, and what the learner is shown."""

from typing import Any

import numpy as np

from ..arrays import Flags, Floats
from ..exchange.episode import Comparison, Episode, segment_starts
from ..exchange.fixed import FixedPolicy
from ..exchange.history_tree import HistoryTree
from ..exchange.learner import Learner
from ..exchange.policies import Deterministic, Policy
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.elementary import sigmoid
from ..simd.streams import uniform
from ..state import Listing, Stored, require
from .world import World


class Feedback(Part):
    """What lies between the world and a learner. It plays a policy, and shows what it may."""

    observation: Any  # what `play` fills in, for the learner
    optimal_values: Floats  # the comparator at each start, in the unit of this kind's regret

    def worth(self, world: World, policy: Policy) -> float:
        """A policy's exact value from the coming start, in the same unit."""
        return world.model.evaluate(policy, world.start[0], world.masses)

    def look_ahead(self, world: World, learner: Any) -> int:
        """The episodes that a held plan is sure to last, if they can be drawn at once, or 0."""
        return 0

    def play(self, world: World, learner: Learner, is_written: bool) -> None:
        """Roll out the learner's policy, and fill in `observation`."""

    def has_arrived(self) -> bool:
        """Whether the last `play` has left an `observation`."""
        return True

    def episodes(self) -> int:
        """How many it has played."""
        return 1


class Corruption(Part):
    """In the first `episodes`, a reward r counts as `both_ends` − r, its mirror in its range."""

    def __init__(self, episodes: int = 0, both_ends: float = 0.0) -> None:
        self.episodes, self.both_ends = episodes, both_ends

    def mirror(self, summed: float, steps: float) -> float:
        return max(steps, 0) * self.both_ends - summed


class Sums(Feedback):
    """The sum of (r − low) / span in each segment. One segment is aggregate bandit feedback."""

    def __init__(
        self, optimal_values: Floats, horizon: int, segments: int, low: float, span: float
    ) -> None:
        self.observation = Episode(horizon, segments)
        self.optimal_values = optimal_values
        self.segment_starts = segment_starts(horizon, segments)
        self.low, self.span = low, span

    def play(self, world: World, learner: Learner, is_written: bool) -> None:
        episode = self.observation
        world.roll_out(learner, is_written, episode)
        for segment in range(len(episode.feedback)):
            stop = min(self.segment_starts[segment + 1], episode.length[0])
            total = 0.0
            for step in range(self.segment_starts[segment], stop):
                total += world.rewards[step] - self.low
            episode.feedback[segment] = total / self.span


class SegmentLabels(Sums):
    """For each segment a label, which is 1 with probability σ(the sum of its mean rewards)."""

    def play(self, world: World, learner: Learner, is_written: bool) -> None:
        episode, starts = self.observation, self.segment_starts
        world.roll_out(learner, is_written, episode)
        for segment in range(len(episode.feedback)):
            logit = _mean_total(world, episode, starts[segment], starts[segment + 1])
            episode.feedback[segment] = uniform(world.stream) < sigmoid(logit)


class BinaryLabels(Feedback):
    """One binary label an episode. A policy is worth its probability of a 1."""

    def __init__(self, optimal_values: Floats, tree: HistoryTree) -> None:
        self.observation = Episode(tree.horizon)
        self.optimal_values = optimal_values
        self.tree = tree  # of the true model, scored by Pr(y = 1)

    def worth(self, world: World, policy: Policy) -> float:
        return self.tree.expected_score(policy, world.start[0])

    def play(self, world: World, learner: Learner, is_written: bool) -> None:
        episode = self.observation
        node = world.roll_out(learner, is_written, episode)
        history = self.tree.level_starts[episode.length[0] - 1] + node // world.actions
        probability = self.tree.scores[history, node % world.actions]
        episode.feedback[0] = uniform(world.stream) < probability


class Preferences(Feedback):
    """A round plays the new policy and the last round's, and says which episode was better."""

    def __init__(self, optimal_values: Floats, horizon: int, offered: Flags, span: float) -> None:
        _, states, actions = offered.shape
        self.observation = Comparison(horizon)
        self.optimal_values = optimal_values
        self.offered, self.span = np.ascontiguousarray(offered), span
        self.policy = Deterministic(horizon, states, actions)  # of the last round
        self.policy.choices[:, :states] = offered.argmax(axis=2)
        self.previous = FixedPolicy(self.policy)

    def worth(self, world: World, policy: Policy) -> float:
        new = world.model.evaluate(policy, world.start[0], world.masses)
        previous = world.model.evaluate(self.policy, world.start[0], world.masses)
        return 0.5 * (new + previous)

    def play(self, world: World, learner: Learner, is_written: bool) -> None:
        new, previous = self.observation.new, self.observation.previous
        world.roll_out(learner, is_written, new)
        world.roll_out(self.previous, True, previous)
        steps = world.horizon
        lead = _mean_total(world, new, 0, steps) - _mean_total(world, previous, 0, steps)
        new.feedback[0] = uniform(world.stream) < sigmoid(lead / self.span)
        copy_array(learner.policy.choices, self.policy.choices)

    def stored(self) -> Listing:
        choices = self.policy.choices[:, : self.policy.states]
        yield "previous_actions", Stored(choices, least=0, most=self.policy.actions - 1)

    def restored(self) -> None:
        is_offered = (self.policy.as_probabilities() <= self.offered).all()
        require(is_offered, "its previous policy plays an action that is not offered")


@kernel
def _mean_total(world: World, episode: Episode, first: int, stop: int) -> float:
    total = 0.0
    for step in range(first, min(stop, episode.length[0])):
        total += world.model.mean_reward(step, episode.states[step], episode.actions[step])
    return total

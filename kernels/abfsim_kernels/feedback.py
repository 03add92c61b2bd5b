"""The kinds of feedback. Each says what a policy is worth, and what the learner is shown.

`play` rolls out the learner's policy and fills `observation`. `optimal_values` [S] and
`worth` are in the unit of that kind's regret.
"""

from typing import Any, NamedTuple

from .arrays import Floats, Ints, stores
from .compiling import kernel, part
from .copying import copy_array
from .episode import Comparison, Episode
from .fixed import FixedPolicy
from .history_tree import HistoryTree
from .logistic import sigmoid
from .policies import Policy
from .streams import uniform
from .world import World


@part
@stores()
class Sums(NamedTuple):
    """The sum of the rewards in each segment. One segment is aggregate bandit feedback."""

    observation: Episode
    optimal_values: Floats
    segment_starts: Ints

    def worth(self, world: World, policy: Policy) -> float:
        return world.model.evaluate(policy, world.start[0], world.masses)

    def play(self, world: World, learner: Any, is_written: bool) -> None:
        episode = self.observation
        world.roll_out(learner, is_written, episode)
        for segment in range(len(episode.feedback)):
            stop = min(self.segment_starts[segment + 1], episode.length[0])
            total = 0.0
            for step in range(self.segment_starts[segment], stop):
                total += world.rewards[step] - world.reward_low
            episode.feedback[segment] = total / world.reward_span


@part
@stores()
class Labels(NamedTuple):
    """One binary label an episode. A policy is worth its probability of a 1."""

    observation: Episode
    optimal_values: Floats
    tree: HistoryTree  # of the true model, scored by Pr(y = 1)

    def worth(self, world: World, policy: Policy) -> float:
        return self.tree.expected_score(policy, world.start[0])

    def play(self, world: World, learner: Any, is_written: bool) -> None:
        episode = self.observation
        node = world.roll_out(learner, is_written, episode)
        history = self.tree.level_starts[episode.length[0] - 1] + node // world.actions
        probability = self.tree.scores[history, node % world.actions]
        episode.feedback[0] = uniform(world.stream) < probability


@part
@stores("previous")
class Preferences(NamedTuple):
    """A round plays the new policy and the last round's, and says which episode was better."""

    observation: Comparison
    optimal_values: Floats
    previous: FixedPolicy

    def worth(self, world: World, policy: Policy) -> float:
        new = world.model.evaluate(policy, world.start[0], world.masses)
        previous = world.model.evaluate(self.previous.policy, world.start[0], world.masses)
        return 0.5 * (new + previous)

    def play(self, world: World, learner: Any, is_written: bool) -> None:
        new, previous = self.observation
        world.roll_out(learner, is_written, new)
        world.roll_out(self.previous, True, previous)
        lead = (_mean_total(world, new) - _mean_total(world, previous)) / world.reward_span
        new.feedback[0] = uniform(world.stream) < sigmoid(lead)
        copy_array(learner.policy[0], self.previous.policy[0])


@kernel
def _mean_total(world: World, episode: Episode) -> float:
    total = 0.0
    for step in range(episode.length[0]):
        total += world.model.mean_reward(step, episode.states[step], episode.actions[step])
    return total


Feedback = Sums | Labels | Preferences

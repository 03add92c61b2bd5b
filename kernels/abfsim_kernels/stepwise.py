"""Entry points for driving a learner one call at a time, on the loop's own kernels."""

from .arrays import Bits, Floats
from .estimators.adaptive import AdaptiveRegression
from .exchange.batch import Batch
from .exchange.episode import Episode
from .exchange.history_tree import HistoryTree
from .exchange.learner import Learner
from .exchange.policies import HistoryPolicy, Policy, draw_action
from .held.new_data import HeldEstimator
from .jit.compiling import entry_point
from .planning.selectors import MemberChoice


@entry_point
def plan(learner: Learner, start: int) -> float:
    """Returns the plan's V̂ at the start."""
    learner.plan(start)
    return learner.forecast.planned_value()


@entry_point
def act(learner: Learner, step: int, first: int, stop: int, stream: Bits) -> int:
    """Write a step's policy for the states in [first, stop), and draw an action at the first."""
    learner.write_policy(range(step, step + 1), range(first, stop))
    return draw_action(learner.policy, step, first, 0, stream)


@entry_point
def observe(learner: Learner, observation: Episode | Batch) -> None:
    learner.observe(observation)


@entry_point
def observe_as_batch(learner: Learner, episode: Episode, batch: Batch) -> None:
    """Show one episode to a held learner, which takes only batches."""
    batch.set_episode(episode)
    learner.observe(batch)


@entry_point
def commit(new_data: HeldEstimator) -> None:
    new_data.commit()


@entry_point
def refit(rewards: AdaptiveRegression) -> None:
    rewards.refit()


@entry_point
def choose(selector: MemberChoice, values: Floats, summed_values: Floats) -> int:
    return selector.choose(values, summed_values)


@entry_point
def maximise_tree(tree: HistoryTree, bonus: Floats, start: int, policy: HistoryPolicy) -> float:
    return tree.maximise(bonus, start, policy)


@entry_point
def score_policy(tree: HistoryTree, policy: Policy, start: int) -> float:
    return tree.expected_score(policy, start)

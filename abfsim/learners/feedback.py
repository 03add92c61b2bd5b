"""The kinds of feedback. Each owns what is observed, the regret's unit and its comparator."""

import functools
from dataclasses import replace

import numpy as np

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.history_tree import HistoryTree
from abfsim_kernels.exchange.policies import (
    Deterministic,
    HistoryPolicy,
    Policy,
    Stochastic,
    as_stochastic,
)
from abfsim_kernels.world import feedback as kernels
from abfsim_kernels.world.blocks import Blocks
from abfsim_kernels.world.disturbances import DisturbedBatches, DisturbedSums
from abfsim_kernels.world.flowing_blocks import FlowingBlocks
from abfsim_kernels.world.scatter import ScatteredBlocks
from abfsim_kernels.world.splitting import Splitter
from abfsim_kernels.world.world import World

from ..models.model import Model, uniform_policy
from ..models.rewards import cautious_value
from ..models.scale import RewardScale
from ..units import LABEL_PROBABILITY, REWARD
from . import flows
from .knowledge import Knowledge
from .parameters import Parameters


class Feedback:
    """A kind of feedback. By default a policy is worth its expected total reward."""

    unit = REWARD
    compares_values = False  # whether the learner's V̂ can be set against V*
    shows_rewards = False  # whether the learner can estimate them, in the units of `scale`
    is_scaled = True  # or the learner is shown the rewards in the user's units
    counts_queries = False
    gives_sums = True  # which can be delayed or corrupted
    is_linear = True  # whether a policy's worth is, in the rewards
    part: type[kernels.Sums] = kernels.Sums

    def __init__(
        self, model: Model, parameters: Parameters, scale: RewardScale, corrupted: int = 0
    ) -> None:
        self.model, self.parameters, self.corrupted = model, parameters, corrupted
        self.scale = scale if self.is_scaled else RewardScale()
        self.optimal_values, self.uniform_value = model.optimal_values, model.uniform_value

    @functools.cached_property
    def cautious_value(self) -> float:
        return cautious_value(self.model) if self.unit == REWARD else self.uniform_value

    @property
    def segments(self) -> int:
        return self.parameters.segments

    def compile(self, world: World, known: Knowledge) -> kernels.Feedback:
        """The part that gives this feedback to one run, an episode at a time."""
        model, low, span = self.model, self.scale.shift, self.scale.span
        sums = self.part(model.comparator_in(world), model.horizon, self.segments, low, span)
        if not (known.delay or self.corrupted):
            return sums
        kind = DisturbedBatches if self.parameters.hold else DisturbedSums
        return kind(
            sums, self._corruption(), known.delay, min(known.delay, known.run_length), world
        )

    def _corruption(self) -> kernels.Corruption:
        both_ends = self.scale.to_learner(sum(self.model.scale.range), steps=2)
        return kernels.Corruption(self.corrupted, both_ends)

    def compile_blocks(
        self, world: World, known: Knowledge, seed: np.random.SeedSequence
    ) -> Blocks | FlowingBlocks:
        """The part that gives these sums for blocks of episodes, to a learner that holds plans."""
        model, parameters, scale = self.model, self.parameters, (self.scale.shift, self.scale.span)
        starts = len(np.flatnonzero(model.initial))
        splitter = Splitter(
            model.branches_in(world), starts, parameters.tied or parameters.sees_outcomes
        )
        kind = ScatteredBlocks if parameters.measures_noise or parameters.noise_factor else Blocks
        exact = kind(
            splitter, model.comparator_in(world), self.segments, scale, seed, self._corruption()
        )
        if known.flows is None:
            return exact
        graph = flows.flow_graph(model, known.flows, splitter, scale)
        cost = flows.flow_cost(model, known, replace(parameters, segments=self.segments))
        return FlowingBlocks(exact, graph, cost, seed.spawn(1)[0])

    def describe_policy(self, policy: Deterministic | Stochastic) -> tuple[Floats, float]:
        """A learner's policy as probabilities [H, S, A], and its value."""
        probabilities = policy.as_probabilities()
        return probabilities, self.model.policy_value(probabilities)


class Totals(Feedback):
    """The sum of the rewards in each segment, by default of the whole episode."""

    compares_values = shows_rewards = True


class StepRewards(Totals):
    """Shows the learner every step's reward."""

    @property
    def segments(self) -> int:
        return self.model.horizon


class UnscaledTotals(Totals):
    """Totals in the user's units, for a learner that the user wrote."""

    is_scaled = False


class SegmentLabels(Feedback):
    """A label for each segment, whose logit is its sum in the user's units."""

    shows_rewards = True
    is_scaled = gives_sums = False
    part = kernels.SegmentLabels


class Preferences(Feedback):
    """Shows the learner which of two episodes was preferred."""

    counts_queries = True
    gives_sums = False

    def compile(self, world: World, known: Knowledge) -> kernels.Feedback:
        model = self.model
        return kernels.Preferences(
            model.comparator_in(world), model.horizon, model.offered, self.scale.span
        )


class BinaryLabels(Feedback):
    """A policy is worth its probability of the label 1. The best may depend on the history."""

    unit = LABEL_PROBABILITY
    gives_sums = is_linear = False

    def __init__(
        self, model: Model, parameters: Parameters, scale: RewardScale, corrupted: int = 0
    ) -> None:
        self.model, self.scale, self._transitions = model, scale, model.dense_transitions()
        # The total in the learner's units, in which steps after the end pay the same as ever.
        totals, levels = np.array([model.scale.to_learner(0.0, model.horizon)]), []
        for step in range(model.horizon):
            totals = np.add.outer(totals.ravel(), model.mean_rewards(step) / model.scale.span)
            logits = parameters.scale * (totals.reshape(-1, model.actions) - parameters.offset)
            levels.append(0.5 + 0.5 * np.tanh(0.5 * logits))  # σ, without overflow
        self._scores = np.concatenate(levels)
        tree, barriers = self._new_tree(), np.where(model.offered, 0.0, -np.inf)
        best = HistoryPolicy(tree.level_starts)
        self.optimal_values = np.array(
            [stepwise.maximise_tree(tree, barriers, start, best) for start in range(model.states)]
        )
        uniform = as_stochastic(uniform_policy(model.horizon, model.offered))
        self.uniform_value = self._value(uniform)

    def _new_tree(self) -> HistoryTree:
        """A tree for one run to write values into. The scores are shared."""
        model, transitions = self.model, np.ascontiguousarray(self._transitions)
        return HistoryTree(transitions, model.horizon, model.states, model.actions, self._scores)

    def _value(self, policy: Policy) -> float:
        tree, values = self._new_tree(), np.zeros(self.model.states)
        for start in np.flatnonzero(self.model.initial).tolist():
            values[start] = stepwise.score_policy(tree, policy, start)
        return self.model.at_start(values)

    def compile(self, world: World, known: Knowledge) -> kernels.Feedback:
        return kernels.BinaryLabels(self.optimal_values, self._new_tree())

    def describe_policy(self, policy: Policy) -> tuple[Floats, float]:
        if isinstance(policy, HistoryPolicy):
            return self._action_shares(policy), self._value(policy)
        return policy.as_probabilities(), self._value(policy)

    def _action_shares(self, policy: HistoryPolicy) -> Floats:
        """How often a history-dependent policy takes each action, given the step and state."""
        model, mass = self.model, self.model.initial
        shares = np.array(uniform_policy(model.horizon, model.offered))
        for step, choices in enumerate(np.split(policy.choices, policy.level_starts[1:-1])):
            chosen = choices[:, None] == np.arange(model.actions)
            played = (mass.reshape(-1, 1) * chosen).reshape(-1, model.states, model.actions)
            counts = played.sum(axis=0)
            reached = counts.any(axis=1)
            shares[step, reached] = counts[reached] / counts[reached].sum(axis=1, keepdims=True)
            if step < model.horizon - 1:
                layer = self._transitions[min(step, len(self._transitions) - 1)]
                mass = played[..., None] * layer[..., :-1]
        return shares

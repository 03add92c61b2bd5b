"""For each kind of feedback: what is maximised, and the kernel part that reveals it."""

from typing import Any

import numpy as np

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Floats, for_kernels, zeros
from abfsim_kernels.ensemble import new_forecast
from abfsim_kernels.episode import Comparison, new_episode, segment_starts
from abfsim_kernels.feedback import Feedback, Labels, Preferences, Sums
from abfsim_kernels.fixed import FixedPolicy
from abfsim_kernels.history_tree import HistoryTree, new_history_policy, new_history_tree
from abfsim_kernels.policies import (
    HistoryPolicy,
    as_stochastic,
    markov_probabilities,
    new_deterministic,
)

from ..models.mdp import MDP, uniform_policy
from ..results.description import LABEL_PROBABILITY, REWARD


class RewardObjective:
    """The expected total reward, shown as the sums of `segments` runs of steps."""

    unit = REWARD

    def __init__(self, model: MDP, segments: int = 1) -> None:
        self.model, self.segments = model, segments
        self.optimal_values = model._optimal_values
        self.uniform_value = model._uniform_value

    def new_feedback(self) -> Feedback:
        horizon, segments = self.model.horizon, self.segments
        starts = segment_starts(horizon, segments)
        return Sums(new_episode(horizon, segments), self.optimal_values.copy(), starts)

    def describe_policy(self, policy: Any) -> tuple[Floats, float]:
        """A kernel policy as probabilities [H, S, A], and its value."""
        probabilities = markov_probabilities(policy, self.model.states, self.model.actions)
        return probabilities, self.model._at_start(self.model._policy_values(probabilities))


class PreferenceObjective(RewardObjective):
    def new_feedback(self) -> Feedback:
        model = self.model
        previous = new_deterministic(model.horizon, model.states)
        previous.actions[:, : model.states] = model.offered.argmax(axis=2)
        comparison = Comparison(new_episode(model.horizon), new_episode(model.horizon))
        stand_in = FixedPolicy(previous, new_forecast())
        return Preferences(comparison, self.optimal_values.copy(), stand_in)


class LabelObjective:
    """The probability of the label 1, whose best policy may depend on the history."""

    unit = LABEL_PROBABILITY

    def __init__(self, model: MDP, scale: float, offset: float) -> None:
        self.model = model
        self._transitions = model._dense_transitions()
        tree = new_history_tree(self._transitions, model.horizon)
        # The total in the learner's units, in which steps after the end pay the same as ever.
        totals = np.array([model._scale.to_learner(0.0, model.horizon)])
        for step in range(model.horizon):
            totals = np.add.outer(totals.ravel(), model._mean_rewards(step) / model._scale.span)
            scores = 0.5 + 0.5 * np.tanh(0.5 * scale * (totals - offset))  # σ, without overflow
            tree.scores[_level(tree, step)] = scores.reshape(-1, model.actions)
        self._scores = tree.scores
        barriers, best = np.where(model.offered, 0.0, -np.inf), new_history_policy(tree)
        self.optimal_values = np.array(
            [stepwise.maximise_tree(tree, barriers, start, best) for start in range(model.states)]
        )
        uniform = as_stochastic(uniform_policy(model.horizon, model.offered))
        self.uniform_value = self._value(uniform)

    def _tree(self) -> HistoryTree:
        """With scratch of its own."""
        tree = new_history_tree(for_kernels(self._transitions), self.model.horizon)
        return tree._replace(scores=for_kernels(self._scores))

    def _value(self, policy: Any) -> float:
        tree, values = self._tree(), zeros(self.model.states)
        for start in np.flatnonzero(self.model.initial).tolist():
            values[start] = stepwise.score_policy(tree, policy, start)
        return self.model._at_start(values)

    def new_feedback(self) -> Feedback:
        return Labels(new_episode(self.model.horizon), self.optimal_values.copy(), self._tree())

    def describe_policy(self, policy: Any) -> tuple[Floats, float]:
        if isinstance(policy, HistoryPolicy):
            return self._action_shares(policy), self._value(policy)
        model = self.model
        return markov_probabilities(policy, model.states, model.actions), self._value(policy)

    def _action_shares(self, policy: HistoryPolicy) -> Floats:
        """How often a history-dependent policy takes each action, given the step and state."""
        model, mass = self.model, self.model.initial
        shares = np.array(uniform_policy(model.horizon, model.offered))
        for step in range(model.horizon):
            chosen = policy.actions[_level(policy, step), None] == np.arange(model.actions)
            played = (mass.reshape(-1, 1) * chosen).reshape(-1, model.states, model.actions)
            counts = played.sum(axis=0)
            reached = counts.any(axis=1)
            shares[step, reached] = counts[reached] / counts[reached].sum(axis=1, keepdims=True)
            if step < model.horizon - 1:
                layer = self._transitions[min(step, len(self._transitions) - 1)]
                mass = played[..., None] * layer[..., :-1]
        return shares


def _level(tree: HistoryTree | HistoryPolicy, step: int) -> slice:
    return slice(tree.level_starts[step], tree.level_starts[step + 1])


Objective = RewardObjective | LabelObjective


def new_objective(model: MDP, feedback: str, parameters: dict[str, Any]) -> Objective:
    if feedback == "labels":
        return LabelObjective(model, parameters["scale"], parameters["offset"])
    if feedback == "preferences":
        return PreferenceObjective(model)
    segments = model.horizon if feedback == "steps" else parameters.get("segments", 1)
    return RewardObjective(model, segments)

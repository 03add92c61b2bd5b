"""Dynamic programming over whole histories, for objectives that no Markov policy maximises.

At step 0 the history is x₁. Action a after history n is node n·A + a, and state x′ after a node
is history node·S + x′. Arrays hold the levels one after another.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints, zeros
from .compiling import part
from .episode import ENDED
from .policies import HistoryPolicy, Policy


@part
class HistoryTree(NamedTuple):
    transitions: Floats  # the last column ends the episode [H or 1, S, A, S + 1]
    scores: Floats  # paid if the episode stops after this action [history, A]
    level_starts: Ints  # [H + 1]
    values: Floats  # scratch [history]

    def subtree(self, step: int, start: int) -> tuple[int, int]:
        """The range of the histories at a step that begin at `start`."""
        count = (self.level_starts[step + 1] - self.level_starts[step]) // self.level_starts[1]
        return start * count, (start + 1) * count

    def action_value(self, step: int, history: int, action: int) -> float:
        """The expected score, given `values` of the next level."""
        score = self.scores[self.level_starts[step] + history, action]
        if step == len(self.level_starts) - 2:
            return score
        layers, states, actions, _ = self.transitions.shape
        row = self.transitions[min(step, layers - 1), history % states, action]
        children = self.level_starts[step + 1] + (history * actions + action) * states
        value = row[ENDED] * score
        for next_state in range(states):
            value += row[next_state] * self.values[children + next_state]
        return value

    def expected_score(self, policy: Policy, start: int) -> float:
        for step in range(len(self.level_starts) - 2, -1, -1):
            first_history, stop_history = self.subtree(step, start)
            for history in range(first_history, stop_history):
                state, value = history % self.level_starts[1], 0.0
                first, stop = policy.support(step, state, history)
                for action in range(first, stop):
                    probability = policy.probability(step, state, action)
                    value += probability * self.action_value(step, history, action)
                self.values[self.level_starts[step] + history] = value
        return self.values[start]

    def maximise(self, bonus: Floats, start: int, policy: HistoryPolicy) -> float:
        """Backward induction on the score plus `bonus` [H or 1, S, A] at each step."""
        for step in range(len(self.level_starts) - 2, -1, -1):
            first_history, stop_history = self.subtree(step, start)
            bonuses = bonus[min(step, len(bonus) - 1)]
            for history in range(first_history, stop_history):
                place, best = self.level_starts[step] + history, -np.inf
                for action in range(bonuses.shape[1]):
                    q = bonuses[history % len(bonuses), action]
                    q += self.action_value(step, history, action)
                    if q > best:
                        best, policy.actions[place] = q, action
                self.values[place] = best
        return self.values[start]


def new_history_tree(transitions: Floats, horizon: int) -> HistoryTree:
    _, states, actions, _ = transitions.shape
    sizes = states * (states * actions) ** np.arange(horizon, dtype=np.int64)
    level_starts = np.append(0, np.cumsum(sizes))
    histories = int(level_starts[-1])
    return HistoryTree(transitions, zeros(histories, actions), level_starts, zeros(histories))


def new_history_policy(tree: HistoryTree) -> HistoryPolicy:
    return HistoryPolicy(zeros(len(tree.values), dtype=np.int64), tree.level_starts)

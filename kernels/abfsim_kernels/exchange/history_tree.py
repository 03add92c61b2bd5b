"""Dynamic programming over whole histories, for objectives that no Markov policy maximises.

At step 0 the history is x₁. Action a after history n is node n·A + a, and state x′ after a node
is history node·S + x′. Arrays hold the levels one after another.
"""

import numpy as np

from ..arrays import Floats, zeros
from ..jit.parts import Part
from .episode import ENDED
from .policies import HistoryPolicy, Policy


class HistoryTree(Part):
    """`transitions` is [H or 1, S, A, S + 1], and its last column ends the episode."""

    def __init__(
        self, transitions: Floats, horizon: int, states: int, actions: int, scores: Floats | None
    ) -> None:
        self.horizon, self.states, self.actions = horizon, states, actions
        self.transitions = transitions
        sizes = states * (states * actions) ** np.arange(horizon, dtype=np.int64)
        self.level_starts = np.append(0, np.cumsum(sizes))
        histories = int(self.level_starts[-1])
        # What is paid if the episode stops after this action.
        self.scores = zeros(histories, actions) if scores is None else scores
        self.values = zeros(histories)  # scratch

    def subtree(self, step: int, start: int) -> tuple[int, int]:
        """The range of the histories at a step that begin at `start`."""
        count = (self.level_starts[step + 1] - self.level_starts[step]) // self.states
        return start * count, (start + 1) * count

    def action_value(self, step: int, history: int, state: int, action: int) -> float:
        """The expected score, given `values` of the next level. The history ends in `state`."""
        score = self.scores[self.level_starts[step] + history, action]
        if step == self.horizon - 1:
            return score
        layers, states, actions = len(self.transitions), self.states, self.actions
        row = self.transitions[min(step, layers - 1), state, action]
        children = self.level_starts[step + 1] + (history * actions + action) * states
        value = row[ENDED] * score
        for next_state in range(states):
            value += row[next_state] * self.values[children + next_state]
        return value

    def expected_score(self, policy: Policy, start: int) -> float:
        for step in range(self.horizon - 1, -1, -1):
            first_history, stop_history = self.subtree(step, start)
            for history in range(first_history, stop_history):
                state, value = history % self.states, 0.0
                first, stop = policy.support(step, state, history)
                for action in range(first, stop):
                    probability = policy.probability(step, state, action)
                    value += probability * self.action_value(step, history, state, action)
                self.values[self.level_starts[step] + history] = value
        return self.values[start]

    def maximise(self, bonus: Floats, start: int, policy: HistoryPolicy) -> float:
        """Backward induction on the score plus `bonus` [H or 1, S, A] at each step."""
        for step in range(self.horizon - 1, -1, -1):
            first_history, stop_history = self.subtree(step, start)
            bonuses = bonus[min(step, len(bonus) - 1)]
            for history in range(first_history, stop_history):
                place, best = self.level_starts[step] + history, -np.inf
                state = history % self.states
                for action in range(self.actions):
                    q = bonuses[state, action]
                    q += self.action_value(step, history, state, action)
                    if q > best:
                        best, policy.choices[place] = q, action
                self.values[place] = best
        return self.values[start]

"""Dynamic programming over whole histories, for objectives that no Markov policy maximises.

At step 0 the history is x₁. Action a after history n is node n·A + a, and state x′ after a node
is history node·S + x′. Arrays hold the levels one after another.
"""

import numpy as np

from ..arrays import Floats, integers, zeros
from ..jit.parts import Part
from ..simd.layout import PACK, unsigned
from .episode import ENDED
from .policies import HistoryPolicy, Policy


class HistoryTree(Part):
    """Evaluates and maximises a score that is paid for a whole history.

    `transitions` is [H or 1, S, A, S + 1], and its last column ends the episode. `scores` is
    [histories, A]: what is paid if the episode stops after that action.
    """

    def __init__(
        self, transitions: Floats, horizon: int, states: int, actions: int, scores: Floats | None
    ) -> None:
        self.horizon, self.states, self.actions = horizon, states, actions
        self.transitions = transitions
        sizes = states * (states * actions) ** np.arange(horizon, dtype=np.int64)
        self.level_starts = np.append(0, np.cumsum(sizes))
        histories = int(self.level_starts[-1])
        # What is paid if the episode stops after this action. The spare rows let vectors overhang.
        self.scores = zeros(histories + PACK, actions) if scores is None else scores
        self.values, self.reached = zeros(histories), integers(histories)  # scratch

    def subtree(self, step: int, start: int) -> tuple[int, int]:
        """The range of the histories at a step that begin at `start`."""
        count = (self.level_starts[step + 1] - self.level_starts[step]) // self.states
        return start * count, (start + 1) * count

    def expected_score(self, policy: Policy, start: int) -> float:
        """The mean score of a policy from `start`.

        It runs forwards, so that it meets only the histories that the policy can reach.
        """
        reached, masses, score, first, count = self.reached, self.values, 0.0, 0, 1
        reached[0], masses[0] = start, 1.0
        for step in range(self.horizon):
            places, first = range(first, count), count
            layer = self.transitions[min(step, len(self.transitions) - 1)]
            for place in places:
                history = reached[place]
                state = history % self.states
                first_action, stop_action = policy.support(step, state, history)
                for action in range(first_action, stop_action):
                    mass = masses[place] * policy.probability(step, state, action)
                    paid = mass * self.scores[self.level_starts[step] + history, action]
                    if step == self.horizon - 1:
                        score += paid
                        continue
                    score += paid * layer[state, action, ENDED]
                    for next_state in range(self.states):
                        masses[count] = mass * layer[state, action, next_state]
                        reached[count] = (
                            history * self.actions + action
                        ) * self.states + next_state
                        count += masses[count] > 0.0
        return score

    def maximise(self, bonus: Floats, start: int, policy: HistoryPolicy) -> float:
        """Write the best policy by backward induction, and return its value at `start`.

        It maximises the score plus `bonus` [H or 1, S, A] at each step.
        """
        states, actions, scores, values = self.states, self.actions, self.scores, self.values
        for step in range(self.horizon - 1, -1, -1):
            first_history, stop_history = self.subtree(step, start)
            level, next_level = self.level_starts[step], self.level_starts[step + 1]
            bonuses, state = bonus[min(step, len(bonus) - 1)], first_history % states
            layer = self.transitions[min(step, len(self.transitions) - 1)]
            choices, goes_on = policy.choices, step < self.horizon - 1
            for history in range(first_history, stop_history):
                place, best, choice = unsigned(level + history), -np.inf, 0
                for action in range(actions):
                    q = scores[place, unsigned(action)]
                    if goes_on:
                        children = next_level + (history * actions + action) * states
                        q *= layer[state, action, ENDED]
                        for next_state in range(states):
                            q += layer[state, action, next_state] * values[children + next_state]
                    q += bonuses[unsigned(state), unsigned(action)]
                    choice, best = action if q > best else choice, max(best, q)
                values[place], choices[place] = best, choice
                state = 0 if state == states - 1 else state + 1
        return values[start]

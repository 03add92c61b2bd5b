"""An agent on states that can be listed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Floats
from abfsim_kernels.episode import ENDED
from abfsim_kernels.policies import markov_probabilities

from .. import archives, checks
from ..errors import InputError
from ..models.features import constant_direction, distinct_rows, is_one_hot, norm_divisor
from .base import AgentOptions, BaseAgent, as_list, indices

_MOST_STATES_LISTED = 1000  # beyond this, a state is stored only when it is reached


class Agent(BaseAgent):
    """A learner for your own system, from `algorithm.agent(features, horizon)`.

    In each episode call `policy` or `act`, and then `observe`. Steps count from 0.
    """

    _OWN_OPTIONS = ("offered",)

    def __init__(
        self,
        algorithm: Any,
        features: ArrayLike,
        options: AgentOptions,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(algorithm, options)
        self._parameters = parameters
        self._features = table = checks.feature_array(features)
        states, actions, _ = table.shape
        self._offered = checks.offered_actions(options.offered, options.horizon, states, actions)
        self._start = 0
        self._classes, self._divisor = np.arange(states), 1.0
        if is_one_hot(table) or not algorithm._uses_features:
            self._build(None, self._offered, None)
            return
        by_state = self._offered.transpose(1, 0, 2).reshape(states, -1)
        firsts, self._classes = distinct_rows(np.hstack([table.reshape(states, -1), by_state]))
        self._divisor = norm_divisor(table)
        capacity = len(firsts) if len(firsts) > _MOST_STATES_LISTED else None
        self._build(table[firsts] / self._divisor, self._offered[:, firsts], capacity)

    def policy(self, initial_state: int = 0) -> Floats:
        """Plan this episode, unless that is done, and return the probabilities [H, S, A]."""
        self._plan_from(self._checked_state("initial_state", initial_state))
        problem, unused = self._problem, self._stream.copy()
        for step in range(problem.horizon):
            stepwise.act(self._learner, step, 0, problem.states, unused)
        policy = markov_probabilities(self._learner.policy, problem.states, problem.actions)
        return policy[:, self._classes]

    def act(self, step: int, state: int) -> int:
        """An action from this episode's policy. Step 0 plans, unless `policy` has."""
        step, state = self._checked_step(step), self._checked_state("state", state)
        if step == 0:
            self._plan_from(state)
        row = int(self._classes[state])
        return stepwise.act(self._learner, step, row, row + 1, self._stream)

    def observe(
        self,
        states: Sequence[int] | ArrayLike,
        actions: ArrayLike,
        total_reward: ArrayLike,
        *,
        ended: bool = False,
    ) -> None:
        """Learn from an episode, planned or not. A rejected one changes nothing.

        Parameters
        ----------
        states : n + 1 indices, of which the last is optional
        actions : n ≤ H indices
            With n < H, the episode has ended.
        total_reward : float, or M sums with `segments=M`
        ended : bool
            Says that an episode of all H steps ended with its last.
        """
        listed = as_list(states)
        episode = self._checked_episode(listed, actions, total_reward, ended, self._problem.actions)
        steps = episode.length[0]
        if len(listed) > steps and np.array_equal(listed[-1], ENDED):
            episode.states[steps] = ENDED
            listed.pop()
        visited = indices("states", listed, len(self._classes))
        layers = np.minimum(np.arange(steps), len(self._offered) - 1)
        if not (offered := self._offered[layers, visited[:steps], episode.actions[:steps]]).all():
            step = int(np.argmin(offered))
            raise InputError(f"actions[{step}] is not offered in state {visited[step]}")
        known = steps + 1 if episode.states[steps] == 0 else steps
        episode.states[:known] = self._classes[visited[:known]]
        self._plan_from(int(visited[0]))
        self._observe(episode)

    @property
    def reward_estimate(self) -> Floats:
        """θ̂ [H, d], such that `features @ θ̂[h]` estimates step h's rewards in your units.

        Totals cannot tell reward moved between steps, and rewards that depend on the next state
        bias it. Trust the totals that it predicts, more than its entries.
        """
        estimate = self._estimate() * (self._scale.span / self._divisor)
        if self._scale.low == 0:
            return estimate
        is_tabular = self._problem._features is None
        return estimate + self._scale.low * (
            1 if is_tabular else constant_direction(self._features)
        )

    def _checked_state(self, name: str, state: Any) -> int:
        return checks.whole_number(name, state, 0, len(self._classes) - 1)

    def _plan_from(self, state: int) -> None:
        if not (self._is_planned and state == self._start):
            self._start = state
            self._plan(int(self._classes[state]))

    def _own_arrays(self) -> archives.Arrays:
        return {
            "features": self._features,
            "offered": self._offered,
            "start": np.array(self._start),
        }

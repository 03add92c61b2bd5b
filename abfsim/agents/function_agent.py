"""An agent on states that cannot be listed, which it knows only by their features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import BLOCK, Floats
from abfsim_kernels.episode import UNKNOWN
from abfsim_kernels.linear_dynamics import NOT_STORED

from .. import archives, checks
from ..errors import InputError
from ..snapshots import restore, snapshot
from .base import AgentOptions, BaseAgent, as_list

FeatureFunction = Callable[[Any], ArrayLike]

_FIRST_CAPACITY = 64


class FunctionAgent(BaseAgent):
    """A learner on continuous or unlisted states, from `algorithm.agent(function, horizon)`.

    In each episode call `act` from step 0 on, and then `observe`. An episode's work grows
    linearly with `stored_states`, which `max_states` bounds.
    """

    _OWN_OPTIONS = ("max_states", "feature_norm")

    def __init__(self, algorithm: Any, features: FeatureFunction, options: AgentOptions) -> None:
        if not algorithm._uses_features:
            raise InputError(f"{algorithm.name} counts states, so it needs an array of features")
        super().__init__(algorithm, options)
        self._function = features
        # The first call of the function tells A and d, so the learner is built then.
        self._start_features: Floats = np.zeros((0, 0))

    @property
    def stored_states(self) -> int:
        """How many distinct next states it keeps."""
        return int(self._learner.dynamics.next_slot[0]) - BLOCK if self._learner else 0

    def act(self, step: int, state: Any) -> int:
        """An action from this episode's policy. Step 0 plans."""
        step, features = self._checked_step(step), self._features_of([state])
        if step == 0:
            self._plan_from(features[0])
        self._learner.dynamics.catalogue[0] = features[0]
        return stepwise.act(self._learner, step, 0, 1, self._stream)

    def observe(
        self,
        states: Sequence[Any],
        actions: ArrayLike,
        total_reward: ArrayLike,
        *,
        ended: bool = False,
    ) -> None:
        """Learn from an episode, as `Agent.observe` does."""
        listed = as_list(states)
        features = self._features_of(listed)
        episode = self._checked_episode(listed, actions, total_reward, ended, features.shape[1])
        steps = episode.length[0]
        if episode.states[steps] == 0:
            episode.states[steps] = steps if self._algorithm.tied else UNKNOWN
        episode.states[:steps] = np.arange(steps)
        self._plan_from(features[0])
        self._make_room(self.stored_states + steps)
        dynamics = self._learner.dynamics
        dynamics.catalogue[: len(features)] = features
        dynamics.slot_of[:] = NOT_STORED
        stepwise.place_states(dynamics, episode, self._problem._capacity or 0)
        self._observe(episode)

    @property
    def reward_estimate(self) -> Floats:
        """θ̂ [H, d]: `features(x) @ θ̂[h]` estimates step h's rewards less the lowest possible."""
        if not self._learner:
            raise InputError("the agent has seen no state yet, so d is unknown")
        return self._estimate() * (self._scale.span / self._options.feature_norm)

    def _features_of(self, states: list[Any]) -> Floats:
        """[n, A, d], checked and scaled."""
        # Each result is copied at once, as the function may reuse its buffer.
        each = [checks.finite_array("features(state)", self._function(state)) for state in states]
        features = checks.finite_array("features(state)", each)
        expected = self._start_features.shape if self._learner else None
        if features.ndim != 3 or expected not in (None, features.shape[1:]):
            raise InputError(
                f"features(state) must have shape [A, d]{f' = {expected}' if expected else ''}, "
                f"not {features.shape[1:]}"
            )
        norm = np.sqrt(np.einsum("nad,nad->na", features, features).max())
        if norm > self._options.feature_norm * (1 + 1e-6):
            raise InputError(
                f"features(state) has norm {norm:.4g}, above feature_norm="
                f"{self._options.feature_norm:g}. Pass a feature_norm that bounds every norm"
            )
        return features / self._options.feature_norm

    def _plan_from(self, features: Floats) -> None:
        if self._is_planned and np.array_equal(features, self._start_features):
            return
        self._start_features = features
        self._make_room(_FIRST_CAPACITY)
        self._learner.dynamics.catalogue[0] = features
        self._plan(0)

    def _make_room(self, states: int) -> None:
        """Grow by doubling, up to `max_states`. The kernels themselves never allocate."""
        capacity = self._problem._capacity or 0 if self._learner else 0
        limit = self._options.max_states or checks.MOST_EPISODES
        if capacity < min(states, limit):
            state = snapshot(learner=self._learner) if self._learner else None
            self._allocate(min(max(states, 2 * capacity), limit))
            if state:
                restore(state, learner=self._learner)

    def _allocate(self, capacity: int) -> None:
        # The catalogue holds just the states of the episode at hand.
        rows, (actions, dim) = self._options.horizon + 1, self._start_features.shape
        self._build(np.zeros((rows, actions, dim)), np.ones((1, rows, actions), bool), capacity)

    def _own_arrays(self) -> archives.Arrays:
        capacity = self._problem._capacity if self._learner else 0
        return {"start_features": self._start_features, "capacity": np.array(capacity)}

"""Playing a Gymnasium environment's episodes, and numbering what it shows."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.exchange.episode import segment_starts

from ..errors import InputError
from ..models.features import one_hot_features

_TRIAL_EPISODES = 20


def _old_api(name: str, sign: str) -> InputError:
    return InputError(
        f"{name} follows the old Gym API, since {sign}. Port it to Gymnasium, or wrap it with "
        "shimmy.GymV21CompatibilityV0"
    )


def _first_observation(system: Any, name: str) -> Any:
    if not hasattr(system, "reset"):
        raise InputError(f"{name} must be a Gymnasium environment with discrete actions")
    if type(getattr(system, "action_space", None)).__module__.startswith("gym."):
        raise _old_api(name, "its spaces are those of the package gym")
    try:
        first = system.reset(seed=0)
    except TypeError as error:
        if "seed" not in str(error):
            raise
        raise _old_api(name, "its reset() takes no seed") from None
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise _old_api(name, "its reset() does not return (observation, info)")
    return first[0]


def checked_features(system: Any, name: str, features: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The features, and how an observation becomes the state that they take."""
    from gymnasium.spaces import Discrete

    first = _first_observation(system, name)
    if not isinstance(getattr(system, "action_space", None), Discrete):
        raise InputError(f"{name} must be a Gymnasium environment with discrete actions")
    actions, space = int(system.action_space.n), system.observation_space
    if not callable(features):
        if (numbered := _numbered(space, first)) is None:
            raise InputError(
                f"{name} has no discrete states: give features, such as abfsim.TileCoding"
            )
        features = one_hot_features(numbered[1], actions) if features is None else features
    shape = np.shape(features(first) if callable(features) else features)
    if shape[-2:-1] != (actions,):
        raise InputError(f"{name} has {actions} actions, and the features have shape {shape}")
    # Some environments write each observation into the same array, list or dict.
    return features, copy.deepcopy if callable(features) else lambda seen: _numbered(space, seen)[0]


def _numbered(space: Any, observation: Any) -> Any:
    """An observation's number and how many the space has, or None if it is not discrete."""
    from gymnasium import spaces

    digits: Any
    if isinstance(space, spaces.Discrete):
        digits = _digits(space, observation, [int(space.start)], [int(space.n)])
    elif isinstance(space, spaces.MultiDiscrete):
        digits = _digits(
            space, observation, space.start.ravel().tolist(), space.nvec.ravel().tolist()
        )
    elif isinstance(space, spaces.MultiBinary):
        flags = np.zeros(space.n).size
        digits = _digits(space, observation, [0] * flags, [2] * flags)
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        keys: Any = space if isinstance(space, spaces.Dict) else range(len(space))
        if not hasattr(observation, "__len__") or len(observation) != len(space):
            raise _outside(space, observation)
        digits = [_numbered(space.spaces[key], observation[key]) for key in keys]
    else:
        return None
    number, count = 0, 1
    for digit in digits:
        if digit is None:
            return None
        number, count = number * digit[1] + digit[0], count * digit[1]
    return number, count


def _digits(space: Any, observation: Any, starts: list[int], sizes: list[int]) -> list[Any]:
    values = np.ravel(observation).tolist()
    allowed = [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    if len(values) != len(sizes) or not all(map(range.__contains__, allowed, values)):
        raise _outside(space, observation)
    return list(zip(map(range.index, allowed, values), sizes, strict=True))


def _outside(space: Any, observation: Any) -> InputError:
    return InputError(f"the observation {observation!r:.60} is outside its space, {space}")


@dataclass(frozen=True)
class Player:
    system: Any
    name: str
    horizon: int
    segments: int
    as_state: Callable[[Any], Any]

    def _play(self, act: Callable[[int, Any], int]) -> tuple[list[Any], list[int], Floats, bool]:
        states, actions = [self.as_state(self.system.reset()[0])], []
        rewards, first_action = np.zeros(self.horizon), int(self.system.action_space.start)
        for step in range(self.horizon):
            actions.append(act(step, states[-1]))
            if len(outcome := self.system.step(actions[-1] + first_action)) == 4:
                raise _old_api(self.name, "its step() returns four values")
            observation, reward, ended, cut, _ = outcome
            if np.size(reward) != 1:
                raise InputError(f"{self.name} pays {reward!r:.60}, and a reward is one number")
            rewards[step] = np.ravel(reward)[0]
            states.append(self.as_state(observation))
            if ended or cut:
                break
        return states, actions, rewards, bool(ended)

    def teach(self, agent: Any) -> float:
        states, actions, rewards, ended = self._play(agent.act)
        sums = np.add.reduceat(rewards, segment_starts(self.horizon, self.segments)[:-1])
        agent.observe(states, actions, sums, ended=ended)
        return float(rewards.sum())

    def uniform_rewards(self, episodes: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Each step's, for each episode of the uniform policy."""
        actions = self.system.action_space.n
        return (self._play(lambda *_: int(rng.integers(actions)))[2] for _ in range(episodes))

    def reward_range(self) -> tuple[float, float]:
        """[0, 1], widened to what a few random episodes pay. It is the same for every seed."""
        self.system.reset(seed=0)
        rewards = np.array(list(self.uniform_rewards(_TRIAL_EPISODES, np.random.default_rng(1))))
        return float(rewards.min(initial=0.0)), float(rewards.max(initial=1.0))

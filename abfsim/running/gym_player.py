"""Playing a Gymnasium environment's episodes, and numbering what it shows."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags

from .. import checks
from ..errors import InputError
from ..models.features import one_hot_features
from ..models.gym import layers_of
from ..models.gym_wrappers import System

_TRIAL_EPISODES = 20
_INTEGER = (int, np.integer)


def _old_api(name: str, sign: str) -> InputError:
    return InputError(
        f"{name} follows the old Gym API, since {sign}. Port it to Gymnasium, or wrap it with "
        "shimmy.GymV21CompatibilityV0"
    )


def _first_observation(system: System, name: str) -> Any:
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


def _checked_features(system: Any, name: str, features: Any) -> tuple[Any, Callable[[Any], Any]]:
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
        if len(features) < numbered[1]:
            raise InputError(f"{name} has {numbered[1]} states, and the features {len(features)}")
    shape = np.shape(features(first) if callable(features) else features)
    if shape[-2:-1] != (actions,):
        raise InputError(f"{name} has {actions} actions, and the features have shape {shape}")
    # Some environments write each observation into the same array, list or dict.
    return features, copy.deepcopy if callable(features) else _numbering(space)


def _numbering(space: Any) -> Callable[[Any], int]:
    """From an observation to its number. Integers are looked up, since numbering is slow."""
    known = functools.cache(functools.partial(_numbered, space))
    return lambda seen: (known(seen) if isinstance(seen, _INTEGER) else _numbered(space, seen))[0]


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


def _outside(space: Any, observation: object) -> InputError:
    return InputError(f"the observation {observation!r:.60} is outside its space, {space}")


class Played(NamedTuple):
    """One episode of a Gymnasium environment, with all that its steps showed."""

    states: list[Any]
    chosen: list[int]
    taken: list[int]  # the same list, unless a mask forbade a choice
    rewards: list[float]
    masks: list[Flags | None]
    ended: bool


class _Masked(NamedTuple):
    """A state for a feature function, in which some actions are forbidden."""

    observation: Any
    mask: tuple[bool, ...]


def _masked_features(function: Callable[[Any], Any], state: object) -> Any:
    """A forbidden action gets the features of the one that is taken in its place."""
    if not isinstance(state, _Masked):
        return function(state)
    features = np.asarray(function(state.observation))
    return np.where(np.array(state.mask)[:, None], features, features[state.mask.index(True)])


class Player:
    """Plays only the actions that `offered` and the environment's own masks allow.

    `shape` is (H, S, A). With a feature function, S is 0 and `offered` is None.
    """

    def __init__(self, system: Any, name: str, horizon: int, features: Any, offered: Any) -> None:
        self.system, self.name, self.horizon = system, name, horizon
        features, self._as_state = _checked_features(system, name, features)
        states = 0 if callable(features) else len(features)
        self.shape = horizon, states, int(system.action_space.n)
        self.features = features if states else functools.partial(_masked_features, features)
        self.offered = checks.offered_actions(offered, *self.shape) if states else None
        self._restricts = states and offered is not None
        methods = (getattr(layer, "action_masks", None) for layer in layers_of(system))
        self._mask_method = next(filter(callable, methods), lambda: None)

    def _meet(self, step: int, observation: object, info: Any) -> tuple[Any, Flags | None]:
        """The state, and the actions allowed there unless all are."""
        state = self._as_state(observation)
        mask: Any = None
        for place in (observation, info):
            mask = place.get("action_mask", mask) if isinstance(place, dict) else mask
        mask = self._mask_method() if mask is None else mask
        if mask is not None:
            if len(mask := np.ravel(mask) != 0) != self.shape[2]:
                raise InputError(
                    f"{self.name} has {self.shape[2]} actions, and a mask of {len(mask)}"
                )
            if self.offered is None and mask.any():
                state = _Masked(state, tuple(mask.tolist()))
        if self._restricts and self.offered is not None:
            offered = self.offered[min(step, len(self.offered) - 1), state]
            mask = offered if mask is None else mask & offered
        return state, mask

    def play(self, act: Callable[[int, Any, Flags | None], int]) -> Played:
        """An episode. In place of a forbidden choice, the first action that is allowed is taken."""
        state, mask = self._meet(0, *self.system.reset())
        states, masks, chosen, taken, rewards = [state], [], [], [], []
        first_action = int(self.system.action_space.start)
        for step in range(self.horizon):
            if mask is not None and not mask.any():
                raise InputError(f"{self.name} allows no action in a state where it has not ended")
            chosen.append(action := act(step, state, mask))
            taken.append(action if mask is None or mask[action] else int(mask.argmax()))
            masks.append(mask)
            if len(outcome := self.system.step(taken[-1] + first_action)) == 4:
                raise _old_api(self.name, "its step() returns four values")
            observation, reward, ended, cut, info = outcome
            if (paid := np.asarray(reward)).size != 1 or reward is None:
                raise InputError(f"{self.name} pays {reward!r:.60}, and a reward is one number")
            rewards.append(float(paid.item()))
            state, mask = self._meet(step + 1, observation, info)
            states.append(state)
            if ended or cut:
                break
        taken = chosen if taken == chosen else taken
        return Played(states, chosen, taken, rewards, masks, bool(ended))

    def uniform_episodes(self, count: int, rng: np.random.Generator) -> Iterator[Played]:
        def act(step: int, state: object, mask: Flags | None) -> int:
            allowed: Any = range(self.shape[2]) if mask is None else np.flatnonzero(mask)
            return int(allowed[rng.integers(len(allowed))])

        return (self.play(act) for _ in range(count))

    def reward_range(self) -> tuple[float, float]:
        """[0, 1], widened to what a few random episodes pay. It is the same for every seed."""
        self.system.reset(seed=0)
        trials = self.uniform_episodes(_TRIAL_EPISODES, np.random.default_rng(1))
        rewards = [0.0, 1.0, *(reward for played in trials for reward in played.rewards)]
        return min(rewards), max(rewards)

"""What agents on listed and on unlisted states share."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Flags, Floats
from abfsim_kernels.episode import ENDED, UNKNOWN, Episode, new_episode, segment_starts
from abfsim_kernels.streams import new_stream

from .. import archives, checks
from .._version import __version__
from ..errors import InputError
from ..models.scale import RewardScale
from ..problem import Problem
from ..snapshots import snapshot

AGENT_FORMAT = 1
_LARGEST_TOTAL = 1e100


@dataclass(frozen=True)
class AgentOptions:
    horizon: int
    seed: int
    reward_range: Any = (0.0, 1.0)
    return_bound: float | None = None
    planned_episodes: int | None = None
    offered: Any = None
    max_states: int | None = None
    feature_norm: float = 1.0

    @classmethod
    def checked(
        cls, kind: type["BaseAgent"], horizon: Any, seed: Any, given: dict[str, Any]
    ) -> "AgentOptions":
        valid = ("reward_range", "return_bound", "planned_episodes", *kind._OWN_OPTIONS)
        rules: dict[str, Any] = {
            "reward_range": lambda key, value: checks.finite_array(key, value).tolist(),
            "return_bound": checks.number,
            "planned_episodes": checks.whole_number,
            "offered": lambda key, value: value,
            "max_states": checks.whole_number,
            "feature_norm": lambda key, value: checks.number(key, value, 0, strict=True),
        }
        options = {
            key: rules[checks.choice("option of this agent", key, valid)](key, value)
            for key, value in given.items()
            if value is not None
        }
        return cls(checks.horizon(horizon), checks.whole_number("seed", seed, least=0), **options)


class BaseAgent(abc.ABC):
    _OWN_OPTIONS: ClassVar[tuple[str, ...]]

    def __init__(self, algorithm: Any, options: AgentOptions) -> None:
        self._algorithm, self._options = algorithm, options
        self._scale = RewardScale.from_range(options.reward_range)
        self._stream = new_stream(np.random.SeedSequence(options.seed, spawn_key=(0,)))
        self._parameters: dict[str, Any] | None = None
        self._learner: Any = None
        self._episodes = 0
        self._is_planned = False
        self._value = math.nan

    @property
    def episodes(self) -> int:
        """How many episodes it has observed."""
        return self._episodes

    @property
    def value(self) -> float:
        """V̂(x₁) of the latest plan, in the user's units. NaN before the first."""
        return self._value

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter's resolved value."""
        return dict(self._parameters or {})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state, a plan under way included, as an .npz file for `load_agent`."""
        options = dataclasses.asdict(dataclasses.replace(self._options, offered=None))
        description = {
            "format": AGENT_FORMAT,
            "abfsim": __version__,
            "algorithm": self._algorithm.name,
            "settings": self._algorithm._settings(),
            "parameters": self._parameters,
            "options": options,
            "episodes": self._episodes,
            "is_planned": self._is_planned,
            "value": None if math.isnan(self._value) else self._value,
        }
        state = snapshot(learner=self._learner) if self._learner else {}
        arrays = {"agent": archives.as_json(description), "stream": self._stream}
        archives.write_arrays(
            Path(path), arrays | self._own_arrays() | archives.pack(state, "state")
        )

    @abc.abstractmethod
    def _own_arrays(self) -> archives.Arrays: ...

    def _build(self, features: Floats | None, offered: Flags, capacity: int | None) -> None:
        options = self._options
        problem = Problem(
            options.horizon,
            offered,
            options.planned_episodes,
            features,
            self._scale,
            options.return_bound,
            _can_end=True,
            _capacity=capacity,
        )
        self._parameters = self._algorithm._resolve_for_agent(problem, self._parameters)
        seed = np.random.SeedSequence(options.seed, spawn_key=(1,))
        self._learner = self._algorithm._build(problem, self._parameters, seed)
        self._problem = problem

    def _plan(self, start: int) -> None:
        stepwise.plan(self._learner, start)
        forecast = self._learner.forecast
        planned = float(forecast.values[forecast.chosen[0]])
        self._value = self._scale.to_user(planned, self._options.horizon)
        self._is_planned = True

    def _checked_step(self, step: Any) -> int:
        step = checks.whole_number("step", step, 0, self._options.horizon - 1)
        if step > 0 and not self._is_planned:
            raise InputError(f"step {step} comes before any plan: an episode begins at step 0")
        return step

    def _checked_episode(
        self, states: Sequence[Any], actions: ArrayLike, total: ArrayLike, ended: bool, count: int
    ) -> Episode:
        """An episode with `count` actions to choose from, whose states the caller fills in.

        Its last state is ENDED, UNKNOWN, or 0 if the caller has that to fill in too.
        """
        horizon, segments = self._options.horizon, self._algorithm.segments
        taken = indices("actions", actions, count)
        steps = len(taken)
        if steps > horizon:
            raise InputError(f"there are {steps} actions, and the horizon is {horizon}")
        if len(states) not in (steps, steps + 1):
            raise InputError(
                f"{steps} actions need {steps} or {steps + 1} states, not {len(states)}"
            )
        sums = checks.finite_array("total_reward", total).ravel()
        if len(sums) != segments:
            raise InputError(
                f"total_reward must be one sum for each of {segments} segment(s), not {len(sums)}"
            )
        checks.number("total_reward", np.abs(sums).max(), most=_LARGEST_TOTAL)
        episode = new_episode(horizon, segments)
        episode.actions[:steps], episode.length[0] = taken, steps
        segment_steps = np.diff(np.minimum(segment_starts(horizon, segments), steps))
        episode.feedback[:] = self._scale.to_learner(sums, segment_steps)
        if checks.flag("ended", ended) or steps < horizon:
            episode.states[steps] = ENDED
        elif len(states) == steps:
            episode.states[steps] = UNKNOWN
        return episode

    def _observe(self, episode: Episode) -> None:
        stepwise.observe(self._learner, episode)
        self._episodes += 1
        self._is_planned = False

    def _estimate(self) -> Floats:
        """θ̂ [H, d] in the learner's units."""
        horizon, dim = self._options.horizon, self._problem.dim
        groups = 1 if self._algorithm.tied else horizon
        estimate = self._learner.rewards.estimate[: groups * dim].reshape(groups, dim)
        return np.broadcast_to(estimate, (horizon, dim))


def indices(name: str, values: Any, count: int) -> Any:
    given = checks.finite_array(name, values)
    if given.ndim != 1:
        raise InputError(f"{name} must be a list of indices, not an array of shape {given.shape}")
    if (is_bad := (given != np.floor(given)) | (given < 0) | (given >= count)).any():
        place = int(np.argmax(is_bad))
        raise InputError(f"{name}[{place}] is {given[place]:g}; {name} run from 0 to {count - 1}")
    return given.astype(np.int64)


def as_list(states: Any) -> list[Any]:
    try:
        return list(states)
    except TypeError:
        raise InputError(f"states must be a sequence of states, not {states!r}") from None

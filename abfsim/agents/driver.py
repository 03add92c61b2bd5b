"""A compiled learner driven one call at a time, in the user's units."""

import copy
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels import stepwise
from abfsim_kernels.arrays import Flags, Floats
from abfsim_kernels.exchange.batch import Batch
from abfsim_kernels.exchange.episode import ENDED, UNKNOWN, Episode, segment_starts
from abfsim_kernels.exchange.policies import Deterministic
from abfsim_kernels.simd.streams import new_stream

from .. import checks
from ..errors import InputError, OutsideRangeError
from ..learners.beliefs import reward_weights
from ..learners.blueprint import Blueprint, blueprint_class
from ..learners.defaults import Resolver
from ..learners.knowledge import Knowledge
from ..learners.parameters import segment_count
from ..models.scale import WRONG_SHIFT, RewardScale

LARGEST_TOTAL = 1e100


@dataclass(frozen=True)
class AgentOptions:
    """The arguments of `algorithm.agent`, which a saved agent stores."""

    horizon: int
    seed: int
    reward_range: Any = (0.0, 1.0)
    return_bound: float | None = None
    planned_episodes: int | None = None
    offered: Any = None
    max_states: int | None = None
    feature_norm: float = 1.0
    max_outcomes: int | None = None

    @classmethod
    def checked(
        cls, horizon: object, seed: object, given: dict[str, Any], is_function: bool
    ) -> "AgentOptions":
        of_its_kind = ("max_states", "feature_norm") if is_function else ("offered", "max_outcomes")
        valid = ("reward_range", "return_bound", "planned_episodes", *of_its_kind)
        rules: dict[str, Any] = {
            "reward_range": lambda key, value: checks.finite_array(key, value).tolist(),
            "return_bound": checks.number,
            "planned_episodes": checks.whole_number,
            "offered": lambda key, value: value,
            "max_states": checks.whole_number,
            "max_outcomes": checks.whole_number,
            "feature_norm": lambda key, value: checks.number(key, value, 0, strict=True),
        }
        options = {
            key: rules[checks.choice("option of this agent", key, valid)](key, value)
            for key, value in given.items()
            if value is not None
        }
        return cls(checks.horizon(horizon), checks.whole_number("seed", seed, least=0), **options)


class Driver:
    """Builds an agent's compiled learner, and calls it one plan or one episode at a time."""

    def __init__(self, algorithm: Any, options: AgentOptions) -> None:
        self.algorithm, self.options = algorithm, options
        is_centred = Resolver(algorithm).centred_rewards
        self.scale = RewardScale.from_range(options.reward_range, is_centred)
        self.stream = new_stream(np.random.SeedSequence(options.seed, spawn_key=(0,)))
        self.blueprint: Blueprint | None = None
        self.learner: Any = None
        self.episodes, self.is_planned, self.value = 0, False, math.nan
        self.whitens = True  # but for an agent of format 3, which keeps its basis
        self.has_wrong_shift = False
        self.squares = self._checked_squares = 0.0  # Σ of its totals' squared `distances`
        self._batch: Batch | None = None  # for a learner that holds its plans
        self.segments = segment_count(algorithm.segments, options.horizon)
        self._episode = Episode(options.horizon, self.segments)
        starts = segment_starts(options.horizon, self.segments).tolist()
        self._segments = [range(first, stop) for first, stop in itertools.pairwise(starts)]

    def build(self, features: Floats | None, offered: Flags, **storage: Any) -> None:
        """Make a fresh learner. `storage` says, in `Knowledge`'s terms, how it keeps states."""
        options = self.options
        known = Knowledge(
            options.horizon,
            offered,
            features,
            self.scale,
            options.return_bound,
            options.planned_episodes,
            stationary=len(offered) == 1,
            reward_form="outcome" if features is None else "pair",
            max_outcomes=options.max_outcomes,
            **storage,
        )
        self.blueprint = blueprint_class(self.algorithm)(self.algorithm, known)
        self.blueprint.require_memory()
        self.blueprint.require_valid_code()
        self.learner = self.blueprint.new_learner(
            np.random.SeedSequence(options.seed, spawn_key=(1,))
        )
        if self.blueprint.parameters.hold:
            self._batch = Batch(1, options.horizon, self.segments)

    def plan(self, start: int) -> None:
        planned = stepwise.plan(self.learner, start)
        self.value, self.is_planned = self.scale.to_user(planned, self.options.horizon), True

    def act(self, step: int, state: int) -> int:
        return stepwise.act(self.learner, step, state, state + 1, self.stream)

    def lasting_plan(self) -> int | None:
        """The number of the plan, if it is held and has one action for each state."""
        is_lasting = self._batch and isinstance(self.learner.policy, Deterministic)
        return self.learner.plans.item() if is_lasting else None

    def checked_step(self, step: object) -> int:
        step = checks.whole_number("step", step, 0, self.options.horizon - 1)
        if step > 0 and not self.is_planned:
            raise InputError(f"step {step} comes before any plan: an episode begins at step 0")
        return step

    def checked_episode(
        self,
        states: Sequence[Any],
        actions: ArrayLike,
        total: ArrayLike,
        ended: bool | None,
        count: int,
    ) -> Episode:
        """An episode with `count` actions to choose from, whose states the caller fills in.

        Its last state is ENDED, UNKNOWN, or 0 if the caller has that to fill in too. Unless
        `ended` says, an episode of fewer than H steps has ended.
        """
        if self.has_wrong_shift:
            raise InputError(f"this agent {WRONG_SHIFT}")
        horizon, segments = self.options.horizon, self.segments
        taken = indices("actions", actions, count)
        steps = len(taken)
        if steps > horizon:
            raise InputError(f"there are {steps} actions, and the horizon is {horizon}")
        if len(states) not in (steps, steps + 1):
            raise InputError(
                f"{steps} actions need {steps} or {steps + 1} states, not {len(states)}"
            )
        sums = checks.finite_array("total_reward", total).ravel().tolist()
        if len(sums) != segments:
            raise InputError(
                f"total_reward must be one sum for each of {segments} segment(s), not {len(sums)}"
            )
        checks.number("total_reward", max(map(abs, sums)), most=LARGEST_TOTAL)
        segment_steps = [
            len(segment[: max(steps - segment.start, 0)]) for segment in self._segments
        ]
        self._checked_squares = self.require_range(sums, segment_steps, self.squares, self.episodes)
        episode = self._episode
        episode.actions[:steps], episode.length[0], episode.states[steps] = taken, steps, 0
        episode.feedback[:] = list(map(self.scale.to_learner, sums, segment_steps))
        if steps < horizon if ended is None else ended:
            episode.states[steps] = ENDED
        elif len(states) == steps:
            episode.states[steps] = UNKNOWN
        return episode

    def require_range(
        self, sums: list[float], steps: list[int], squares: float, episodes: int
    ) -> float:
        """Refuse an episode whose sums lie beyond the range and the noise so far.

        The β's and the clip are scaled to the range, so such an agent would explore too little.
        `squares` belongs to so many earlier `episodes`, and is returned with this one added.
        """
        deviation, distance = math.sqrt(squares / max(episodes, 1)), 0.0
        for total, count in zip(sums, steps, strict=True):
            if self.scale.are_far_outside(total, max(count, 1), deviation):
                raise OutsideRangeError(
                    f"a total of {total:g} over {max(count, 1)} step(s) lies far outside "
                    "this agent's reward_range=({:g}, {:g}). ".format(*self.scale.range)
                    + "Build one with the range of one step's reward, its noise included"
                )
            distance = max(distance, self.scale.distances(total, max(count, 1)))
        return squares + distance * distance

    def observe(self, episode: Episode) -> None:
        """Learn from the episode that was checked last."""
        self.squares = self._checked_squares
        if self._batch:
            stepwise.observe_as_batch(self.learner, episode, self._batch)
        else:
            stepwise.observe(self.learner, episode)
        self.episodes += 1
        self.is_planned = False

    def fitted_learner(self) -> Any:
        """The learner with all its episodes taken in. A copy, where that would change it."""
        assert self.blueprint
        measures_noise = self.blueprint.parameters.measures_noise
        learner = copy.deepcopy(self.learner) if self._batch or measures_noise else self.learner
        if measures_noise:
            stepwise.refit(learner.rewards)
        if self._batch:
            stepwise.commit(learner.new_data)
        return learner

    def estimate(self) -> Floats:
        """θ̂ [H, d] in the learner's units, with all episodes taken in."""
        weights = reward_weights(self.fitted_learner())
        return np.broadcast_to(weights, (self.options.horizon, weights.shape[1]))


def indices(name: str, values: Any, count: int) -> list[int]:
    """As a list, since an episode is too short for NumPy to pay."""
    is_plain = type(values) is list and set(map(type, values)) == {int}
    if is_plain and min(values) >= 0 and max(values) < count:
        return values
    given = checks.finite_array(name, values)
    if given.ndim != 1:
        raise InputError(f"{name} must be a list of indices, not an array of shape {given.shape}")
    listed = given.tolist()
    for place, index in enumerate(listed):
        if not (0 <= index < count and index.is_integer()):
            raise InputError(f"{name}[{place}] is {index:g}; {name} run from 0 to {count - 1}")
    return list(map(int, listed))


def as_list(states: Any) -> list[Any]:
    try:
        return list(states)
    except TypeError:
        raise InputError(f"states must be a sequence of states, not {states!r}") from None

"""The least β's under which no run stalls, from what the learner has measured."""

import math
from typing import Any, NamedTuple

from ..arrays import flags, full, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..state import Listing, Stored
from .clock import Clock

_PERIODS_PER_AGE = 8


class Rule(NamedTuple):
    """A β is at least (`of_noise` · σ + `of_span` · span) √ln k times its own value."""

    of_noise: float = 0.0
    of_span: float = 0.0


class Floors(Part):
    """The factors on β_r and on each step's β_p: the clock's growth, or a floor if that is higher.

    σ is the totals' deviation. A step's span is the range of the members' mean V over the next
    states seen. Both are measured whenever k has grown by an eighth, so no floor moves in between.
    """

    def __init__(
        self,
        clock: Clock,
        horizon: int,
        rules: tuple[Rule, Rule] = (Rule(), Rule()),
        total_bound: float = math.inf,
    ) -> None:
        self.episodes, self.growth, self.horizon = clock.episodes, clock.growth, horizon
        (self.r_of_noise, self.r_of_span), (self.p_of_noise, self.p_of_span) = rules
        self.total_bound = total_bound
        self.due = full(0 if any(map(any, rules)) else 2**62, 1)  # the k of the next measurement
        self.is_measuring = flags(1)  # in the plan under way
        self.deviation, self.spans = zeros(1), zeros(horizon)
        self.reward_floor, self.step_floors = zeros(1), zeros(horizon)

    def on_reward(self) -> float:
        """The factor on β_r."""
        return max(self.growth[0], self.reward_floor[0])

    def on_step(self, step: int) -> float:
        """The factor on β_p."""
        return max(self.growth[0], self.step_floors[step])

    def on_steps(self, first: int, count: int) -> float:
        """The factor on β_p for a noise that these steps share: their root mean square."""
        squares = 0.0
        for step in range(first, first + count):
            squares += self.step_floors[step] ** 2
        return max(self.growth[0], math.sqrt(squares / count))

    def begin_plan(self, rewards: Any) -> None:
        """Measure σ if that is due. ζ is drawn before the backups, so β_r has the last spans."""
        episodes = self.episodes[0]
        self.is_measuring[0] = episodes >= self.due[0]
        if self.is_measuring[0]:
            self.due[0] = episodes + 1 + episodes // _PERIODS_PER_AGE
            self.deviation[0] = math.sqrt(rewards.noise_variance())
            squares = 0.0
            for span in self.spans:
                squares += span * span / self.horizon
            least = self.r_of_noise * self.deviation[0] + self.r_of_span * math.sqrt(squares)
            self.reward_floor[0] = least * root_log(self.episodes[0]) / rewards.deviation()

    def measure(self, dynamics: Dynamics, ensemble: Ensemble, step: int) -> None:
        """Called before each step's backup, while `ensemble.values` holds V of the next."""
        if self.is_measuring[0]:
            span = self.spans[step] = value_span(dynamics, ensemble, step, self.total_bound)
            least = self.p_of_noise * self.deviation[0] + self.p_of_span * span
            self.step_floors[step] = least * root_log(self.episodes[0])

    def stored(self) -> Listing:
        if self.r_of_noise or self.r_of_span or self.p_of_noise or self.p_of_span:
            yield "due", Stored(self.due, least=0, most=2**62)
            for name in ("spans", "reward_floor", "step_floors"):
                yield name, Stored(getattr(self, name), least=0)


@kernel
def root_log(episodes: int) -> float:
    return math.sqrt(math.log(max(episodes, 1)))


@kernel
def value_span(dynamics: Dynamics, ensemble: Ensemble, step: int, total_bound: float) -> float:
    """The range of the members' mean V over a step's next states, cut to what a true V's can be."""
    group, lowest, highest = dynamics.store.group(step), math.inf, -math.inf
    for slot in dynamics.store.reached[group, : dynamics.store.reached_count[group]]:
        summed = 0.0
        for member in range(ensemble.members):
            summed += ensemble.values[slot, member]
        lowest, highest = min(lowest, summed), max(highest, summed)
    span = max(highest - lowest, 0.0) / ensemble.members
    return min(span, dynamics.horizon - 1 - step, total_bound)

"""β_r and each step's β_p, which widen with the number of episodes k."""

import math

from ..arrays import Floats, flags, full, integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.parts import Part
from ..state import Listing, Stored

_PERIODS_PER_AGE = 8  # the β's stand still in between, which lets a long run skip work
_LOG_EPISODES_BEFORE_GROWTH = 7.0
_NEVER = 2**62


class Rule(Part):
    """How one β is set: β = max(`least`, (`of_noise` · σ + `of_span` · span) √ln k).

    σ is the totals' deviation, and the span is the range of the next step's values. With both
    factors at 0, the β is the constant `least`. If it `grows`, that is multiplied by √max(1, ln k /
    7).
    """

    def __init__(
        self, least: float, of_noise: float = 0.0, of_span: float = 0.0, grows: bool = False
    ) -> None:
        self.least, self.of_noise, self.of_span, self.grows = least, of_noise, of_span, grows
        self.follows_data = bool(of_noise or of_span)
        # A user's part is told this β, and what it returns is multiplied by the true one over it.
        self.unit = 1.0 if self.follows_data else least

    def at(self, episodes: int, deviation: float, span: float) -> float:
        """The β after so many episodes, for a measured σ and span."""
        log_episodes = math.log(max(episodes, 1))
        growth = max(1.0, self.grows * log_episodes / _LOG_EPISODES_BEFORE_GROWTH)
        from_data = (self.of_noise * deviation + self.of_span * span) * math.sqrt(log_episodes)
        return max(self.least * math.sqrt(growth), from_data)

    def in_units(self, beta: float) -> float:
        """The factor on the result of a user's part, when the true β is this."""
        return beta / self.unit if self.unit > 0.0 else 1.0


class Betas(Part):
    """Counts a learner's episodes, and keeps its β's up to date by their two rules.

    σ is the largest deviation that the totals have had: a neglected action's estimate rests on old
    episodes, which may have been noisier than the latest. A step's span is the range of the
    members' mean V over the next states seen. Both are measured whenever k has grown by an eighth,
    or in every plan if the β's grow smoothly. `total_bound` is B, which no span exceeds.

    Attributes
    ----------
    reward : array [1], β_r
    steps : array [H], each step's β_p
    episodes : array [1], k
    """

    def __init__(
        self, horizon: int, reward_rule: Rule, step_rule: Rule, total_bound: float = math.inf
    ) -> None:
        self.horizon, self.total_bound = horizon, total_bound
        self.reward_rule, self.step_rule = reward_rule, step_rule
        self.reward, self.steps = full(reward_rule.least, 1), full(step_rule.least, horizon)
        self.episodes, self.deviation, self.spans = integers(1), zeros(1), zeros(horizon)
        self.loudest = zeros(1)  # the largest variance so far
        can_change = reward_rule.grows or reward_rule.follows_data or step_rule.follows_data
        self.due = full(0 if can_change else _NEVER, 1)  # the k of the next measurement
        self.is_measuring = flags(1)  # in the plan under way

    def begin_plan(self, rewards: Rewards) -> None:
        """Set β_r, if that is due. ζ is drawn before the backups, so it has the last spans."""
        episodes = self.episodes[0]
        self.is_measuring[0] = episodes >= self.due[0]
        if self.is_measuring[0]:
            period = 0 if self.reward_rule.grows else episodes // _PERIODS_PER_AGE
            self.due[0] = episodes + 1 + period
            self.loudest[0] = max(self.loudest[0], rewards.lasting_variance())
            self.deviation[0] = math.sqrt(max(self.loudest[0], rewards.noise_variance()))
            # An adaptive regression multiplies its noise by σ̂ itself, so β_r is in that unit.
            unit, span = rewards.deviation(), self._root_mean_square(self.spans)
            self.reward[0] = self.reward_rule.at(episodes, self.deviation[0] / unit, span / unit)

    def measure(self, dynamics: Dynamics, ensemble: Ensemble, step: int) -> None:
        """Set a step's β_p, if that is due. `ensemble.values` holds V of the next step."""
        if self.is_measuring[0]:
            span = self.spans[step] = self._span(dynamics, ensemble, step)
            self.steps[step] = self.step_rule.at(self.episodes[0], self.deviation[0], span)

    def of_group(self, group: int, groups: int) -> float:
        """β_p for the noise of a group of steps. Tied steps share their root mean square."""
        return self.steps[group] if groups > 1 else self._root_mean_square(self.steps)

    def _root_mean_square(self, by_step: Floats) -> float:
        squares = 0.0
        for value in by_step:
            squares += value * value
        return math.sqrt(squares / self.horizon)

    def _span(self, dynamics: Dynamics, ensemble: Ensemble, step: int) -> float:
        """The range of the members' mean V over the next states, cut to what a true V's can be."""
        group, lowest, highest = dynamics.store.group(step), math.inf, -math.inf
        for slot in dynamics.store.reached[group, : dynamics.store.reached_count[group]]:
            summed = 0.0
            for member in range(ensemble.members):
                summed += ensemble.values[slot, member]
            lowest, highest = min(lowest, summed), max(highest, summed)
        span = max(highest - lowest, 0.0) / ensemble.members
        return min(span, self.horizon - 1 - step, self.total_bound)

    def stored(self) -> Listing:
        yield "episodes", Stored(self.episodes, least=0, counts_episodes=True)
        yield "due", Stored(self.due, least=0, most=_NEVER)
        for name in ("loudest", "spans", "reward", "steps"):
            yield name, Stored(getattr(self, name), least=0)

"""The regret and its terms, added up for each episode or for each held plan."""

import numpy as np

from .arrays import Floats, flags, integers, zeros
from .exchange.learner import Forecast, Learner
from .held.learner import Held
from .jit.parts import Part
from .simd.copying import fill_array
from .simd.elementary import add_compensated
from .simd.streams import new_stream, uniform
from .state import Listing, Stored
from .world.blocks import Blocks
from .world.feedback import Feedback
from .world.world import World

TOTALS = (
    "regret",
    "regret_variance",
    "evaluated",
    "optimistic_members",
    "optimistic_chosen",
    "optimism_term",
    "estimation_term",
    "clip_hits",
)
_REGRET, _VARIANCE, _EVALUATED, _MEMBERS, _CHOSEN, _OPTIMISM, _ESTIMATION, _CLIP = range(8)


class Tally(Part):
    """The running sums of the regret and of the diagnostics, for a run of single episodes.

    An episode is evaluated with the chance `evaluated_share`, and then counts by the inverse of
    that chance, which keeps the sums unbiased. A learner forecasts in its own units, and
    `value_low` + `value_span` · V̂ is that value in the units of the regret.

    Attributes
    ----------
    totals : array with one sum for each name in `TOTALS`
    """

    def __init__(
        self,
        seed: np.random.SeedSequence,
        evaluated_share: float,
        diagnoses: bool = False,
        value_low: float = 0.0,
        value_span: float = 1.0,
    ) -> None:
        self.totals, self.rounding = zeros(len(TOTALS)), zeros(1)  # the latter of the regret
        self.stream = new_stream(seed)  # picks the episodes to evaluate
        self.evaluated_share = evaluated_share
        self.diagnoses = diagnoses
        self.value_low, self.value_span = value_low, value_span

    def in_regret_unit(self, forecast_value: float) -> float:
        return self.value_low + self.value_span * forecast_value

    def regret(self) -> float:
        return self.totals[_REGRET]

    def add_regret(self, optimal: float, played: float) -> None:
        """Regret = Σ_k V*(x₁) − V^{π_k}(x₁). If rewards change, V* is each episode's own."""
        gap = max(optimal - played, 0.0)  # an optimal policy may round above V*
        regret = 1.0 / self.evaluated_share * gap
        self.totals[_REGRET], self.rounding[0] = add_compensated(
            self.regret(), self.rounding[0], regret
        )
        self.totals[_VARIANCE] += (1.0 - self.evaluated_share) * regret * regret
        self.totals[_EVALUATED] += 1.0

    def add_terms(self, forecast: Forecast, optimal: float, played: float) -> None:
        """Regret = Σ_k (V* − V̂) + Σ_k (V̂ − V^π), and how often V̂ is optimistic."""
        totals, weight = self.totals, 1.0 / self.evaluated_share
        for value in forecast.values:
            totals[_MEMBERS] += (self.in_regret_unit(value) >= optimal) / forecast.members
        planned = self.in_regret_unit(forecast.planned_value())
        totals[_CHOSEN] += planned >= optimal
        totals[_OPTIMISM] += weight * (optimal - planned)
        totals[_ESTIMATION] += weight * (planned - played)
        totals[_CLIP] += forecast.clipped[0]

    def score(self, world: World, feedback: Feedback, learner: Learner, keeps_policy: bool) -> bool:
        """Count the episode just planned. Returns whether its whole policy is now written."""
        is_evaluated = uniform(self.stream) < self.evaluated_share
        if is_evaluated or keeps_policy:
            learner.write_policy(range(world.horizon), range(world.states))
        if is_evaluated:
            optimal = feedback.optimal_values[world.start[0]]
            played = feedback.worth(world, learner.policy)
            self.add_regret(optimal, played)
            if self.diagnoses:
                self.add_terms(learner.forecast, optimal, played)
        return is_evaluated or keeps_policy

    def record(self, world: World, learner: Learner, row: Floats) -> bool:
        """Write the regret and its variance so far. Returns whether to pause, which is never."""
        row[0], row[1] = self.totals[_REGRET], self.totals[_VARIANCE]
        return False

    def stored(self) -> Listing:
        yield "totals", Stored(self.totals, least=-1e308, most=1e308)  # in the user's units
        yield "stream", self.stream

    def shortcuts(self) -> Listing:
        yield "rounding", Stored(self.rounding, least=-1e308, most=1e308)


class HeldTally(Part):
    """The tally of held plans, under which each sum grows by the same amount in every episode.

    So a block is counted as soon as it begins, and is played only if the run goes on beyond it.
    A change of the rewards counts as a new plan here, and ends what is known of the block.
    """

    def __init__(self, each: Tally) -> None:
        self.each = each  # of one episode under the present plan
        self.earlier = zeros(len(TOTALS))  # of the plans before it
        self.rounding = zeros(len(TOTALS))  # of those sums
        self.plans, self.plan_start = integers(1), integers(1)
        self.is_written = flags(1)  # the policy is not stored, so a resumed run writes it again
        self.last_episode, self.last_plan = integers(1), integers(1)  # at which to pause

    def score(self, world: World, feedback: Blocks, learner: Held, keeps_policy: bool) -> bool:
        """Evaluate the plan if it is new, and close the sums of the plan before it.

        The plan's gap V* − V^π is computed once, and holds for each of its episodes.
        """
        each, is_new = self.each, learner.plans[0] != self.plans[0]
        if is_new or not self.is_written[0]:
            learner.write_policy(range(world.horizon), range(world.states))
            feedback.rollouts.read_policy(learner.policy)
            self.is_written[0] = True
        if is_new or world.phase_start[0] > self.plan_start[0]:
            earlier, rounding = self.earlier, self.rounding
            for term in range(len(earlier)):
                added = each.totals[term] * (learner.episodes[0] - self.plan_start[0])
                earlier[term], rounding[term] = add_compensated(
                    earlier[term], rounding[term], added
                )
            self.plans[0], self.plan_start[0] = learner.plans[0], learner.episodes[0]
            fill_array(each.totals, 0.0)
            gap = feedback.gap(world, learner.policy)
            each.add_regret(gap, 0.0)
            if each.diagnoses:
                optimal = feedback.optimal_values[world.start[0]]
                each.add_terms(learner.forecast, optimal, optimal - gap)
        return True

    def record(self, world: World, learner: Held, row: Floats) -> bool:
        """Write the regret before this plan, its gap, where it began, and where its block ends."""
        row[0], row[1] = self.earlier[_REGRET], self.each.totals[_REGRET]
        known_end = min(learner.block_end[0], world.phase_end[0])
        row[2], row[3] = self.plan_start[0], known_end
        return known_end >= self.last_episode[0] or self.plans[0] >= self.last_plan[0]

    def totals_at(self, episodes: int) -> Floats:
        """The sums after an episode of the present plan."""
        return self.earlier + self.each.totals * (episodes - self.plan_start[0])

    def stored(self) -> Listing:
        yield "each", Stored(self.each.totals, least=-1e308, most=1e308)
        yield "earlier", Stored(self.earlier, least=-1e308, most=1e308)
        yield "plans", Stored(self.plans, least=0, counts_episodes=True)
        yield "plan_start", Stored(self.plan_start, least=0, counts_episodes=True)

    def shortcuts(self) -> Listing:
        yield "rounding", Stored(self.rounding, least=-1e308, most=1e308)

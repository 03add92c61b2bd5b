"""The one episode loop, and the regret that it adds up."""

import numpy as np

from .arrays import Floats, zeros
from .exchange.learner import Forecast, Learner
from .jit.compiling import entry_point
from .jit.parts import Part
from .simd.streams import new_stream, uniform
from .state import Listing, Stored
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
    """Running sums. An episode counts by the inverse of its chance to be evaluated."""

    def __init__(
        self,
        seed: np.random.SeedSequence,
        evaluated_share: float,
        diagnoses: bool = False,
        value_low: float = 0.0,
        value_span: float = 1.0,
    ) -> None:
        self.totals = zeros(len(TOTALS))
        self.stream = new_stream(seed)  # picks the episodes to evaluate
        self.evaluated_share = evaluated_share
        self.diagnoses = diagnoses
        self.value_low, self.value_span = value_low, value_span

    def in_regret_unit(self, forecast_value: float) -> float:
        return self.value_low + self.value_span * forecast_value

    def add_regret(self, optimal: float, played: float) -> None:
        """Regret = Σ_k V*(x₁) − V^{π_k}(x₁)."""
        gap = max(optimal - played, 0.0)  # an optimal policy may round above V*
        regret = 1.0 / self.evaluated_share * gap
        self.totals[_REGRET] += regret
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

    def stored(self) -> Listing:
        yield "totals", Stored(self.totals, least=-1e308, most=1e308)  # in the user's units
        yield "stream", self.stream


@entry_point
def simulate(
    world: World,
    feedback: Feedback,
    learner: Learner,
    tally: Tally,
    curve: Floats,
    keeps_policy: bool,
) -> None:
    """Play an episode for each row of `curve`, and write the regret and its variance so far.

    With `keeps_policy` the learner's whole policy is written even in episodes not evaluated.
    """
    for episode in range(len(curve)):
        learner.plan(world.start[0])
        is_evaluated = uniform(tally.stream) < tally.evaluated_share
        is_written = is_evaluated or keeps_policy
        if is_written:
            learner.write_policy(range(world.horizon), range(world.states))
        if is_evaluated:
            optimal = feedback.optimal_values[world.start[0]]
            played = feedback.worth(world, learner.policy)
            tally.add_regret(optimal, played)
            if tally.diagnoses:
                tally.add_terms(learner.forecast, optimal, played)
        feedback.play(world, learner, is_written)
        learner.observe(feedback.observation)
        world.draw_start()
        curve[episode, 0], curve[episode, 1] = tally.totals[_REGRET], tally.totals[_VARIANCE]

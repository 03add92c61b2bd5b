"""The one episode loop.

A learner is a part with `plan(start)`, `write_policy(steps, states)`, `observe(observation)`,
`policy` and `forecast`. None of these is handed the world.
"""

from typing import Any, NamedTuple

from .arrays import Bits, Floats, stores
from .compiling import entry_point, kernel
from .ensemble import Forecast
from .feedback import Feedback
from .streams import uniform
from .world import World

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


@stores("totals", "stream")
class Tally(NamedTuple):
    totals: Floats  # running sums, named in TOTALS
    stream: Bits  # picks the episodes to evaluate
    evaluated_share: float
    diagnoses: bool
    value_low: float  # V̂ in the regret's unit is low + span · V̂
    value_span: float


@entry_point
def simulate(
    world: World, feedback: Feedback, learner: Any, tally: Tally, curve: Floats, keeps_policy: bool
) -> None:
    """Play an episode for each row of `curve`, and write the regret and its variance so far.

    With `keeps_policy` the learner's whole policy is written even in episodes not evaluated.
    """
    for episode in range(len(curve)):
        learner.plan(world.start[0])
        is_evaluated = uniform(tally.stream) < tally.evaluated_share
        is_written = is_evaluated or keeps_policy
        if is_written:
            learner.write_policy(range(len(world.rewards)), range(world.states))
        if is_evaluated:
            optimal = feedback.optimal_values[world.start[0]]
            _count(tally, learner.forecast, optimal, feedback.worth(world, learner.policy))
        feedback.play(world, learner, is_written)
        learner.observe(feedback.observation)
        world.draw_start()
        curve[episode, 0], curve[episode, 1] = tally.totals[_REGRET], tally.totals[_VARIANCE]


@kernel
def _count(tally: Tally, forecast: Forecast, optimal: float, played: float) -> None:
    """Add one episode, weighted by the inverse of its chance to be evaluated."""
    totals, weight = tally.totals, 1.0 / tally.evaluated_share
    regret = weight * max(optimal - played, 0.0)  # an optimal policy may round above V*
    totals[_REGRET] += regret
    totals[_VARIANCE] += (1.0 - tally.evaluated_share) * regret * regret
    totals[_EVALUATED] += 1.0
    if tally.diagnoses:
        for member in range(len(forecast.values)):
            is_optimistic = tally.value_low + tally.value_span * forecast.values[member] >= optimal
            totals[_MEMBERS] += is_optimistic / len(forecast.values)
        planned = tally.value_low + tally.value_span * forecast.values[forecast.chosen[0]]
        totals[_CHOSEN] += planned >= optimal
        totals[_OPTIMISM] += weight * (optimal - planned)
        totals[_ESTIMATION] += weight * (planned - played)
        totals[_CLIP] += forecast.clipped[0]

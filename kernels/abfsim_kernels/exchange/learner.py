"""What the episode loop asks of a learner."""

from typing import Any

from ..arrays import flags, integers, zeros
from ..jit.parts import Part
from ..state import Listing, Stored


class Forecast(Part):
    """What a learner expects of the episode that it has planned, in its own units."""

    def __init__(self, members: int = 1, watches_clip: bool = False) -> None:
        self.members = members
        self.values = zeros(members)  # V̂ⁱ(x₁)
        self.chosen = integers(1)  # the member that is played
        self.watches_clip = watches_clip
        self.clipped = flags(1)  # whether some member's value met the clip, if that is watched

    def planned_value(self) -> float:
        return self.values[self.chosen[0]]

    def stored(self) -> Listing:
        yield "values", self.values
        yield "chosen", Stored(self.chosen, least=0, most=self.members - 1)


class Learner(Part):
    """What the loop plays. None of its methods is handed the world."""

    forecast: Forecast
    policy: Any  # one of the forms in `policies`

    def plan(self, start: int) -> None:
        """Decide on this episode's policy, and fill in `forecast`."""

    def extend_block(self, episodes: int) -> None:
        """For a learner that holds its plans: this one would last at least so many episodes."""

    def write_policy(self, steps: range, states: range) -> None:
        """Make `policy` valid at least at these steps and states, unless `plan` has."""

    def observe(self, observation: Any) -> None:
        """Learn from what the feedback shows: an `Episode` or a `Comparison`."""

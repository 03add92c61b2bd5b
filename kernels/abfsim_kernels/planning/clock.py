"""How many episodes a learner has had, and how its β's grow with them."""

import math

from ..arrays import full, integers
from ..jit.parts import Part
from ..state import Listing, Stored

_LOG_EPISODES_BEFORE_GROWTH = 7.0


class Clock(Part):
    """The noise, the bonus and the widths share its array `growth`, which multiplies the β's."""

    def __init__(self, grows: bool) -> None:
        self.grows, self.episodes, self.growth = grows, integers(1), full(1.0, 1)

    def begin_plan(self) -> None:
        """growth = √max(1, ln k / 7), so that few draws can free a learner from a wrong belief."""
        if self.grows:
            log_episodes = math.log(max(self.episodes[0], 1))
            self.growth[0] = math.sqrt(max(1.0, log_episodes / _LOG_EPISODES_BEFORE_GROWTH))

    def stored(self) -> Listing:
        yield "episodes", Stored(self.episodes, least=0, counts_episodes=True)
        yield "growth", Stored(self.growth, least=1)

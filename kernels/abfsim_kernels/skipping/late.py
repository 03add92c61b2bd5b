"""What the sweeps that skip have in common: they begin late, fold, and store what they found."""

from ..arrays import flags
from ..estimators.linear_dynamics import LinearDynamics
from ..exchange.episode import Episode
from ..jit.parts import Part
from ..planning.clock import Clock
from ..state import Listing
from .folding import Fold

FIRST_SKIPPING_EPISODE = 4096
"""Before it the members disagree nearly everywhere, so a shorter run need not build any of this."""


class LateSweep(Part):
    """It is the full sweep, and has no state, until `FIRST_SKIPPING_EPISODE`."""

    def __init__(self, dynamics: LinearDynamics, clock: Clock, fold: Fold) -> None:
        self.fold, self.episodes = fold, clock.episodes
        self.is_listed = flags(dynamics.horizon)  # whether what is not stored has been worked out
        self.is_skipping = flags(dynamics.horizon + 1)  # in the plan under way

    def has_begun(self) -> bool:
        return self.episodes[0] >= FIRST_SKIPPING_EPISODE

    def learn(self, dynamics: LinearDynamics, episode: Episode) -> None:
        if self.has_begun():
            self.fold.learn(dynamics, episode)

    def has_values(self, step: int) -> bool:
        return not self.is_skipping[step]

    def findings(self) -> Listing:
        """What a resumed run needs, to skip the same work and so to round in the same way."""
        yield "fold", self.fold

    def shortcuts(self) -> Listing:
        return self.findings() if self.has_begun() else iter(())

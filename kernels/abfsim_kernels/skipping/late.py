"""What the sweeps that skip have in common: they begin late, fold, and store what they found."""

from ..arrays import flags, integers
from ..estimators.linear_dynamics import LinearDynamics
from ..exchange.episode import Episode
from ..jit.parts import Part
from ..state import Listing
from .folding import Fold

FIRST_SKIPPING_EPISODE = 4096
"""Before it the members disagree nearly everywhere, so a shorter run need not build any of this."""


class LateSweep(Part):
    """It is the full sweep, and has no state, until `FIRST_SKIPPING_EPISODE`."""

    def __init__(self, dynamics: LinearDynamics, fold: Fold) -> None:
        self.fold, self.episodes = fold, integers(1)
        self.is_listed = flags(dynamics.horizon)  # whether what is not stored has been worked out
        self.is_skipping = flags(dynamics.horizon + 1)  # in the plan under way

    def has_begun(self) -> bool:
        return self.episodes[0] >= FIRST_SKIPPING_EPISODE

    def learn(self, dynamics: LinearDynamics, episode: Episode) -> None:
        if self.has_begun():
            self.fold.learn(dynamics, episode)
        self.episodes[0] += 1

    def has_values(self, step: int) -> bool:
        return not self.is_skipping[step]

    def begin_at(self, episodes: int) -> None:
        """See `import_state`."""
        self.episodes[0] = episodes

    def findings(self) -> Listing:
        """What a resumed run needs, to skip the same work and so to round in the same way."""
        yield "fold", self.fold

    def stored(self) -> Listing:
        return self.findings() if self.has_begun() else iter(())

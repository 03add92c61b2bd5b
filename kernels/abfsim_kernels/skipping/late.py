"""What the sweeps that skip have in common: they begin late, fold, and store what they found."""

from ..arrays import Floats, Ints, flags
from ..exchange.episode import Episode
from ..planning.betas import Betas
from ..planning.sweep import Sweep
from ..state import Listing
from .folding import Fold

FIRST_SKIPPING_EPISODE = 4096
"""Before it the members disagree nearly everywhere, so a shorter run need not build any of this."""


class LateSweep(Sweep):
    """Leaves to the sweep `full` each step that it cannot skip in, and all early episodes."""

    def __init__(self, full: Sweep, betas: Betas, fold: Fold) -> None:
        super().__init__(full.backup, full.dynamics, full.ensemble, shared=full)
        self.full, self.fold, self.episodes = full, fold, betas.episodes
        self.needs_every_value = betas.is_measuring
        horizon = full.dynamics.horizon
        self.is_listed = flags(horizon)  # whether what is not stored has been worked out
        self.is_skipping = flags(horizon + 1)  # in the plan under way

    def has_begun(self) -> bool:
        return self.episodes[0] >= FIRST_SKIPPING_EPISODE

    def learn(self, episode: Episode) -> None:
        if self.has_begun():
            self.fold.learn(episode)

    def meets_clip(self, step: int) -> bool:
        """Whether a value lies on the clip. A step skips only where its values are clear of it."""
        return not self.is_skipping[step] and self.full.meets_clip(step)

    def listed_slots(self, step: int) -> tuple[Ints, int]:
        """The slots whose values a skipping step has written, and how many they are."""
        raise NotImplementedError

    def write_listed_policy(self, step: int, is_whole: bool) -> bool:
        """Write a step's policy from the lists, and say so, if that saves a full pass."""
        raise NotImplementedError

    def write_policy(self, steps: range, states: range) -> None:
        is_whole, first = len(states) == self.dynamics.states, steps.start
        for step in range(steps.start, steps.stop + 1):
            if step == steps.stop or self.write_listed_policy(step, is_whole):
                if first < step:  # neighbouring steps share a pass, which reads the features once
                    self.full.write_policy(range(first, step), states)
                first = step + 1

    def fit_weights(self, step: int, estimate: Floats) -> None:
        """As `Sweep.fit_weights`. After a step that skipped, ψ̂V is its few values plus the fold."""
        slots, count = self.dynamics.arrival_slots(step)
        if self.is_skipping[step + 1]:
            slots, count = self.listed_slots(step + 1)
        self.dynamics.fit_weights_on(
            slots[:count], step, estimate, self.ensemble, self.weights.array
        )
        if self.is_skipping[step + 1] and self.fold.is_on[step + 1]:
            self.fold.add(step + 1, self.ensemble, self.weights.array)

    def findings(self) -> Listing:
        """What a resumed run needs, to skip the same work and so to round in the same way."""
        yield "fold", self.fold

    def shortcuts(self) -> Listing:
        return self.findings() if self.has_begun() else iter(())

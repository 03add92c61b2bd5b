"""A world that goes through a sequence of rewards, again and again."""

from typing import Any

import numpy as np

from ..arrays import Floats, Ints, integers
from ..exchange.policies import Policy
from ..jit.compiling import entry_point
from ..state import Listing, Stored
from .branches import Branches
from .changing_models import ChangingModel, Optimum
from .hindsight import Hindsight
from .world import World

_PHASES_AT_ONCE = 256


@entry_point
def _enter_phase(world: "ChangingWorld") -> None:
    world.enter_phase()


@entry_point
def fixed_policys_loss(world: Any, episodes: int) -> float:
    """Dynamic regret less regret, after so many episodes. Those not played are of this phase."""
    return world.hindsight.loss(episodes - world.episodes[0])


@entry_point
def follow_policy(
    world: Any, branches: Branches, policy: Policy, episodes: int, tally: Any
) -> tuple[int, float]:
    """Go on towards so many episodes of a fixed policy, drawing none, for a short while.

    Returns the episodes reached and their dynamic regret. The tally has that of whole phases.
    """
    for _ in range(_PHASES_AT_ONCE):
        world.write_start_masses()
        gap = branches.expected_gap(policy, world.masses)
        if episodes <= world.phase_end[0]:
            return episodes, tally.regret() + gap * (episodes - world.episodes[0])
        length = world.phase_end[0] - world.episodes[0]
        tally.add_regret(gap * length, 0.0)
        world.end_turn(length)
    return world.episodes[0], tally.regret()


class ChangingWorld(World):
    """A world whose rewards change in phases, of which phase i lasts `lengths[i]` episodes.

    A world `for_blocks` takes its regret in the mean over the starts, as a held run does.
    """

    model: ChangingModel

    def __init__(
        self,
        model: ChangingModel,
        lengths: Ints,
        for_blocks: bool,
        initial: Floats,
        *rest: Any,
    ) -> None:
        super().__init__(model, initial, *rest)
        self.lengths, self.phase, self.episodes = lengths, integers(1), integers(1)
        self.optimum = Optimum(self.model)
        self.hindsight = Hindsight(self.optimum, initial, by_start=not for_blocks)
        _enter_phase(self)

    def end_turn(self, episodes: int) -> None:
        """No turn reaches beyond the end of a phase."""
        self.hindsight.count(self.start[0], episodes)
        self.episodes[0] += episodes
        if self.episodes[0] == self.phase_end[0]:
            self.hindsight.end_phase()
            self.phase[0] = (self.phase[0] + 1) % len(self.lengths)
            self.phase_start[0] = self.episodes[0]
            self.enter_phase()
        self.draw_start()

    def enter_phase(self) -> None:
        """Set the model's rewards to those of the present phase, and solve it."""
        self.phase_end[0] = self.phase_start[0] + self.lengths[self.phase[0]]
        self.model.set_phase(self.phase[0])
        self.optimum.solve()

    def stored(self) -> Listing:
        yield from super().stored()
        yield "episodes", Stored(self.episodes, least=0, counts_episodes=True)
        yield "hindsight", self.hindsight

    def restored(self) -> None:
        ends = np.cumsum(self.lengths, dtype=float)  # exact, as far as any run goes
        into_cycle = self.episodes[0] % ends[-1]
        phase = self.phase[0] = ends.searchsorted(into_cycle, side="right")
        self.phase_start[0] = self.episodes[0] - into_cycle + (ends[phase - 1] if phase else 0)
        _enter_phase(self)

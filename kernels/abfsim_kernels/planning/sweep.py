"""Running a backup over the states, a vector at a time. No mathematics stands here."""

from typing import Any

from ..arrays import Floats
from ..estimators.ensemble import At, Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.state_store import ENDED_SLOT
from ..exchange.episode import Episode
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import height, width
from ..simd.layout import BLOCK, block_start
from ..simd.memory import store
from .clip import Clip
from .protocols import Backup
from .weights import MemberWeights, PlayedWeights


class FullSweep(Part):
    """A `Sweep` over every action, at every state that the step before has reached."""

    def restart(self) -> None:
        pass

    def fit_weights(
        self, dynamics: Dynamics, step: int, estimate: Floats, ensemble: Ensemble, out: Floats
    ) -> None:
        dynamics.fit_weights(step, estimate, ensemble, out)

    def back_up(
        self,
        backup: Backup,
        dynamics: Dynamics,
        ensemble: Ensemble,
        weights: MemberWeights,
        step: int,
        start: int,
    ) -> None:
        back_up(backup, dynamics, ensemble, weights, step, start)

    def write_policy(
        self,
        backup: Backup,
        dynamics: Dynamics,
        played: PlayedWeights,
        steps: range,
        states: range,
        policy: Any,
    ) -> None:
        write_policy(backup, dynamics, played, steps, states, policy)

    def learn(self, dynamics: Dynamics, episode: Episode) -> None:
        pass

    def has_values(self, step: int) -> bool:
        return True


@kernel
def set_ended_value(ensemble: Ensemble, value: float) -> None:
    """What the end of the episode is worth, in place of a next state."""
    for lane in range(ensemble.lanes):
        ensemble.values[ENDED_SLOT, lane] = value


@kernel
def back_up(
    backup: Backup,
    dynamics: Dynamics,
    ensemble: Ensemble,
    weights: MemberWeights,
    step: int,
    start: int,
) -> None:
    """Set `ensemble.values` to V_step, wherever the step before can lead."""
    if step == 0:
        dynamics.store.start_slot[0] = dynamics.locate(step, start)
    tile, done, prepared = ensemble.tile, 0, -1
    slots, count = dynamics.store.slots_needed(step)
    for needed in slots[:count]:
        if needed < done:
            continue
        slot = needed - needed % height(tile)
        done = slot + height(tile)
        if block_start(slot) != prepared:
            prepared = block_start(slot)
            backup.prepare(dynamics, step, prepared)
        for lane in range(0, ensemble.lanes, width(tile)):
            value = backup.value(dynamics, weights, At(step, slot, lane))
            store(ensemble.values, (slot, lane), value)


@kernel
def meets_clip(clip: Clip, dynamics: Dynamics, ensemble: Ensemble, step: int) -> bool:
    slots, count = dynamics.store.slots_needed(step)
    for slot in slots[:count]:
        for member in range(ensemble.members):
            if clip.is_met(ensemble.values[slot, member], step):
                return True
    return False


@kernel
def write_policy(
    backup: Backup,
    dynamics: Dynamics,
    played: PlayedWeights,
    steps: range,
    states: range,
    policy: Any,
) -> None:
    for first in range(block_start(states.start), states.stop, BLOCK):
        for step in steps:
            slot = block_start(dynamics.locate(step, first))
            backup.prepare(dynamics, step, slot)
            backup.write_policy(dynamics, played, At(step, slot, 0), first, policy)

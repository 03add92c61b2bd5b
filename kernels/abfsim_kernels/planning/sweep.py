"""Running a backup over the states, a vector at a time. No mathematics stands here."""

from typing import Any

from ..arrays import Floats
from ..estimators.ensemble import At, Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.state_store import ENDED_SLOT
from ..exchange.episode import Episode
from ..jit.parts import Part
from ..simd.lanes import height, width
from ..simd.layout import PACK, pack_start
from ..simd.memory import store
from .backup import Backup
from .weights import MemberWeights, PlayedWeights


class Sweep(Part):
    """Runs a backup over every action, at every state that the step before has reached.

    Its subclasses skip some of that, which changes no result beyond rounding. The backup takes its
    products from `features`: the dynamics themselves, or a contraction of them. A sweep writes its
    weights and policy into new arrays, or into those of the sweep `shared`.
    """

    backup: Any  # a sweep that skips work knows which kind of each it has
    dynamics: Any

    def __init__(
        self, backup: Backup, dynamics: Dynamics, ensemble: Ensemble, shared: "Sweep | None" = None
    ) -> None:
        self.backup, self.dynamics, self.ensemble = backup, dynamics, ensemble
        self.features: Any = getattr(backup, "features", dynamics)
        self.weights: MemberWeights = (
            shared.weights if shared else MemberWeights(dynamics, ensemble)
        )
        self.played: PlayedWeights = shared.played if shared else PlayedWeights(dynamics)
        self.policy: Any = shared.policy if shared else backup.new_policy(dynamics)

    def restart(self) -> None:
        """A new epoch begins."""

    def learn(self, episode: Episode) -> None:
        """The dynamics have just learnt from this episode."""

    def set_ended_value(self, value: float) -> None:
        """Set what the end of the episode is worth, in place of a next state."""
        for lane in range(self.ensemble.lanes):
            self.ensemble.values[ENDED_SLOT, lane] = value

    def fit_weights(self, step: int, estimate: Floats) -> None:
        """weights[step] ← θ̂_h + ζ_h + ψ̂_h V, with the V that was last backed up."""
        self.dynamics.fit_weights(step, estimate, self.ensemble, self.weights.array)

    def back_up(self, step: int, start: int) -> None:
        """Set `ensemble.values` to V_step, wherever the step before can lead."""
        features, ensemble = self.features, self.ensemble
        if step == 0:
            features.store.start_slot[0] = features.locate(step, start)
        tile, done, prepared = ensemble.tile, 0, -1
        slots, count = features.store.slots_needed(step)
        for needed in slots[:count]:
            if needed < done:
                continue
            slot = needed - needed % height(tile)
            done = slot + height(tile)
            if pack_start(slot) != prepared:
                prepared = pack_start(slot)
                self.backup.prepare(features, step, prepared)
            for lane in range(0, ensemble.lanes, width(tile)):
                value = self.backup.value(features, self.weights, At(step, slot, lane))
                store(ensemble.values, (slot, lane), value)

    def meets_clip(self, step: int) -> bool:
        """Whether some member's V_step, as just backed up, lies on the clip."""
        slots, count = self.features.store.slots_needed(step)
        for slot in slots[:count]:
            for member in range(self.ensemble.members):
                if self.backup.clip.is_met(self.ensemble.values[slot, member], step):
                    return True
        return False

    def write_policy(self, steps: range, states: range) -> None:
        """Make `policy` valid at least at these steps and states. Nothing else may write it."""
        backup, features = self.backup, self.features
        for first in range(pack_start(states.start), states.stop, PACK):
            for step in steps:
                slot = pack_start(features.locate(step, first))
                backup.prepare(features, step, slot)
                backup.write_policy(features, self.played, At(step, slot, 0), first, self.policy)

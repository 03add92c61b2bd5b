"""The backup of policy optimisation."""

import math

from ..arrays import integers, zeros
from ..estimators.ensemble import At, Ensemble
from ..estimators.protocols import Dynamics
from ..exchange.policies import Stochastic
from ..simd.copying import fill_array
from ..simd.elementary import NEGLIGIBLE_EXPONENT, softmax_weight
from ..simd.lanes import Lanes, fma, greater_bits, height, maximum, minimum
from ..simd.layout import PACK
from ..simd.memory import load, load_row, load_tile, spread, store
from ..state import Listing
from .backup import Backup
from .clip import Clip
from .weights import MemberWeights, PlayedWeights


class SoftmaxBackup(Backup):
    """REPO's backup: each member has a policy of its own, which it improves by small steps.

    Q is linear in w, so after some steps the policy is π ∝ exp(η φ̄ᵀ Σw). The sum Σw over the
    epoch, `summed` [H, d, m], therefore holds the policies at all states. φ̄ is φ at the states
    that a warm-up has left known, and 0 at the others.
    """

    def __init__(self, dynamics: Dynamics, ensemble: Ensemble, eta: float, clip: Clip) -> None:
        self.eta, self.clip = eta, clip
        self.summed = MemberWeights(dynamics, ensemble)
        self.odds = zeros(dynamics.actions, PACK, ensemble.columns)  # scratch: π of one tile
        self.weighted = integers(dynamics.actions)  # scratch: the actions that have any odds

    def q(self, dynamics: Dynamics, weights: MemberWeights, at: At, action: int) -> Lanes:
        """Q_h(x, a) = φ̄(x, a)ᵀ(w_h + ζ_h), at a known state."""
        return weights.dot(dynamics, at, action, weights.full(0.0))

    def value(self, dynamics: Dynamics, weights: MemberWeights, at: At) -> Lanes:
        """V_h(x) = Σ_a π_h(a|x) Q_h(x, a), or 0 at an unknown state. The poster has no clip."""
        value = mass = weights.full(0.0)
        top = self._write_logits(dynamics, at)
        for action in self.weighted[: self._write_odds(dynamics, at, top)]:
            q = self.q(dynamics, weights, at, action)
            odds = load_tile(q, self.odds, (action, 0, 0))
            value, mass = fma(odds, q, value), mass + odds
        is_known = spread(value, dynamics.store.known, (dynamics.store.group(at.step), at.slot))
        low, high = self.clip.limits(at.step)
        return minimum(maximum(value * is_known / mass, low), high)

    def improve(self, weights: MemberWeights, episodes: float) -> None:
        """π_h(a|x) ∝ π_h(a|x) exp(η Q_h(x, a)), as a sum in the exponent."""
        self.summed.add(weights, episodes)

    def restart(self) -> None:
        """Every policy returns to uniform."""
        fill_array(self.summed.array, 0.0)

    def _write_logits(self, dynamics: Dynamics, at: At) -> Lanes:
        """Write each action's φ̄ᵀ Σw in `odds`, and return the largest."""
        states, odds, top = dynamics.store, self.odds, self.summed.full(-math.inf)
        for action in states.actions_at(at.step, at.slot):
            barrier = spread(top, states.barrier, states.barrier_index(at.step, at.slot, action))
            logit = self.summed.dot(dynamics, at, action, barrier)
            store(odds, (action, 0, 0), logit)
            top = maximum(logit, top)
        return top

    def _write_odds(self, dynamics: Dynamics, at: At, top: Lanes) -> int:
        """Turn the logits into π, unnormalised, for the actions with any. Lists and counts them.

        Late in an epoch most actions have none, and neither their exp nor their Q is computed.
        """
        states, odds, count = dynamics.store, self.odds, 0
        for action in states.actions_at(at.step, at.slot):
            # Subtracting before scaling keeps any η finite.
            exponent = (load_tile(top, odds, (action, 0, 0)) - top) * self.eta
            store(odds, (action, 0, 0), exponent)
            self.weighted[count] = action
            count += greater_bits(exponent, NEGLIGIBLE_EXPONENT) > 0
        for action in self.weighted[:count]:
            for row in range(height(top)):
                store(odds, (action, row, 0), softmax_weight(load_row(top, odds, (action, row, 0))))
        return count

    def write_policy(
        self, dynamics: Dynamics, played: PlayedWeights, at: At, first: int, policy: Stochastic
    ) -> None:
        """Write the played member's π_h(·|x), for the pack of states from `first` on."""
        states, out, step = dynamics.store, policy.probabilities, at.step
        top, mass = played.full(-math.inf), played.full(0.0)
        is_known = load(states.known, (states.group(step), at.slot))
        for action in range(dynamics.actions):
            logit = played.dot(dynamics, at, action, played.full(0.0))
            logit = fma(logit, is_known, states.barriers(step, at.slot, action))
            store(out, (step, action, first), logit)
            top = maximum(logit, top)
        for action in range(dynamics.actions):
            odds = softmax_weight((load(out, (step, action, first)) - top) * self.eta)
            store(out, (step, action, first), odds)
            mass = mass + odds
        share = 1.0 / mass
        for action in range(dynamics.actions):
            store(out, (step, action, first), load(out, (step, action, first)) * share)

    def new_policy(self, dynamics: Dynamics) -> Stochastic:
        return Stochastic(dynamics.horizon, dynamics.states, dynamics.actions)

    def policy_weights(self, weights: MemberWeights) -> MemberWeights:
        return self.summed

    def stored(self) -> Listing:
        yield "summed", self.summed

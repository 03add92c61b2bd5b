"""One step of dynamic programming on weights w: for all members at once, or for the one played."""

import math

from .arrays import BLOCK, Floats, Ints
from .compiling import kernel
from .dynamics import Dynamics
from .elementary import NEGLIGIBLE_EXPONENT, softmax_weight
from .ensemble import Ensemble
from .lanes import (
    Lanes,
    any_greater,
    as_integers,
    fma,
    full_block,
    full_tile,
    height,
    load,
    load_row,
    load_tile,
    maximum,
    minimum,
    spread,
    store,
    where_greater,
    width,
)
from .policies import Stochastic


@kernel
def greedy_backup(
    dynamics: Dynamics, ensemble: Ensemble, step: int, beta_p: float, low: float, high: float
) -> None:
    """V(x) = clip(max_a φᵀw + β_p ‖φ‖) for every member."""
    tile, table, weights = ensemble.tile, dynamics.table, ensemble.weights[step]
    done, block = 0, -1
    slots, count = table.slots_needed(step)
    for needed in slots[:count]:
        if needed < done:
            continue
        slot = needed - needed % height(tile)
        done = slot + height(tile)
        if slot // BLOCK != block:
            block = slot // BLOCK
            table.set_bonus(step, block, beta_p)
        for lane in range(0, ensemble.lanes, width(tile)):
            best = full_tile(tile, low)
            for action in range(len(table.bonus)):
                bonus = spread(tile, table.bonus, (action, slot % BLOCK))
                q = dynamics.add_member_products(bonus, weights, slot, action, lane)
                best = maximum(q, best)
            store(ensemble.values, (slot, lane), minimum(best, high))


@kernel
def greedy_actions(
    dynamics: Dynamics, step: int, block: int, weights: Floats, beta_p: float
) -> Lanes:
    """The best action by unclipped value at each state of a block. Ties go to the lowest."""
    table = dynamics.table
    table.set_bonus(step, block, beta_p)
    best, choice = full_block(-math.inf), full_block(0.0)
    for action in range(len(table.bonus)):
        q = dynamics.add_state_products(load(table.bonus, (action, 0)), weights, block, action)
        choice = where_greater(q, best, action, choice)
        best = maximum(q, best)
    return as_integers(choice)


@kernel
def softmax_backup(
    dynamics: Dynamics, ensemble: Ensemble, step: int, summed: Floats, eta: float, logits: Floats
) -> None:
    """V(x) = Σ_a π(a|x) φ̄ᵀw with π = softmax(η φ̄ᵀ Σw), for every member.

    `summed` is Σw of this step, and `logits` is scratch [A, BLOCK, width].
    """
    tile, table, weights = ensemble.tile, dynamics.table, ensemble.weights[step]
    slots, count = table.slots_needed(step)
    done = 0
    for needed in slots[:count]:
        if needed < done:
            continue
        slot = needed - needed % height(tile)
        done = slot + height(tile)
        for lane in range(0, ensemble.lanes, width(tile)):
            top = full_tile(tile, -math.inf)
            for action in range(len(table.bonus)):
                place = (table.layer(step), slot // BLOCK, action, slot % BLOCK)
                barrier = spread(tile, table.barrier, place)
                logit = dynamics.add_member_products(barrier, summed, slot, action, lane)
                store(logits, (action, 0, 0), logit)
                top = maximum(logit, top)
            value = mass = zero = full_tile(tile, 0.0)
            for action in table.candidates[: _exponentiate(logits, top, eta, table.candidates)]:
                q = dynamics.add_member_products(zero, weights, slot, action, lane)
                weight = load_tile(tile, logits, (action, 0, 0))
                value, mass = fma(weight, q, value), mass + weight
            known = spread(tile, table.known, (table.group(step), slot))
            store(ensemble.values, (slot, lane), value * known / mass)


@kernel
def _exponentiate(logits: Floats, top: Lanes, eta: float, candidates: Ints) -> int:
    """Turn logits into unnormalised weights, for the actions that have any. Lists and counts them.

    Late in an epoch most actions have none, and neither their exp nor their Q is computed.
    """
    count = 0
    for action in range(len(candidates)):
        # Subtracting before scaling keeps any η finite.
        exponent = (load_tile(top, logits, (action, 0, 0)) - top) * eta
        store(logits, (action, 0, 0), exponent)
        candidates[count] = action
        count += any_greater(exponent, NEGLIGIBLE_EXPONENT)
    for action in candidates[:count]:
        for row in range(height(top)):
            store(logits, (action, row, 0), softmax_weight(load_row(top, logits, (action, row, 0))))
    return count


@kernel
def write_softmax_policy(
    dynamics: Dynamics,
    step: int,
    first: int,
    block: int,
    summed: Floats,
    eta: float,
    policy: Stochastic,
) -> None:
    """One member's π at the block of states from `first` on. It is uniform where φ̄ = 0."""
    table, out = dynamics.table, policy.probabilities
    layer, actions = table.layer(step), len(table.bonus)
    top, mass = full_block(-math.inf), full_block(0.0)
    for action in range(actions):
        logit = dynamics.add_state_products(full_block(0.0), summed, block, action)
        known = load(table.known, (table.group(step), block * BLOCK))
        logit = fma(logit, known, load(table.barrier, (layer, block, action, 0)))
        store(out, (step, action, first), logit)
        top = maximum(logit, top)
    for action in range(actions):
        weight = softmax_weight((load(out, (step, action, first)) - top) * eta)
        store(out, (step, action, first), weight)
        mass = mass + weight
    share = 1.0 / mass
    for action in range(actions):
        store(out, (step, action, first), load(out, (step, action, first)) * share)

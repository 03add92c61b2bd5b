"""The transition estimate ψ̂ for general features, by recursive least squares."""

import math
from typing import NamedTuple

import numpy as np

from .arrays import BLOCK, Flags, Floats, Ints, in_blocks, padded, stores, zeros
from .compiling import kernel, part
from .copying import copy_array
from .covariance import Covariance, new_covariance
from .ensemble import Ensemble
from .episode import ENDED, UNKNOWN, Episode
from .lanes import (
    Lanes,
    fma,
    full_block,
    height,
    load,
    load_row,
    load_tile,
    maximum,
    spread,
    spread_column,
    store,
    width,
)
from .state_table import ENDED_SLOT, StateTable, list_barriers, new_state_table

NOT_STORED = -1

# Subtracting from a variance cancels at most the factor by which det Λ_h has grown.
_LOG_GROWTH_BEFORE_REMEASURING = math.log(1e3)


@part
@stores(
    "table",
    "covariance",
    "psi",
    "features",
    "slot_of",
    "next_slot",
    "measured_at",
    "frozen_root",
    "known_threshold",
    "tracks_variance",
)
class LinearDynamics(NamedTuple):
    """ψ̂_h = Λ_h⁻¹ Σ φ e(x′)ᵀ, with a column for each stored state.

    If `lists_all`, state x has slot BLOCK + x from the start. Otherwise a state is stored when
    it is first reached, and the work of an episode does not depend on the others.
    """

    table: StateTable
    covariance: Covariance
    log_det: Floats  # the array of `covariance`
    psi: Floats  # [group, block, d padded, BLOCK]
    catalogue: Floats  # φ of every state [S, A, d]
    offered: Flags  # [H or 1, S, A]
    features: Floats  # φ of the stored states [block, A, d, BLOCK]
    slot_of: Ints  # [S]
    next_slot: Ints  # [1]
    measured_at: Floats  # `log_det` when the variances were last computed afresh [group]
    frozen_root: Floats  # the root of Λ_h⁻¹ when the warm-up ended
    known_threshold: Floats  # ∞ until then [1]
    row: Floats  # scratch [d padded]
    downdates: Floats  # scratch: each step took uuᵀ from Λ_h⁻¹, and these are the u [H, d]
    lists_all: bool
    tracks_variance: Flags  # [1]

    def add_features(self, state: int, action: int, sign: float, out: Floats, first: int) -> None:
        for j in range(self.catalogue.shape[2]):
            out[first + j] += sign * self.catalogue[state, action, j]

    def learn_transitions(self, episode: Episode) -> None:
        steps, dim = episode.length[0], self.catalogue.shape[2]
        for step in range(steps):
            next_state = episode.next_state(step, len(self.psi))
            if next_state >= 0 and self.slot_of[next_state] == NOT_STORED:
                store_state(self, next_state)
        for step in range(steps):
            group, next_state = self.table.group(step), episode.next_state(step, len(self.psi))
            for j in range(dim):
                self.row[j] = self.catalogue[episode.states[step], episode.actions[step], j]
            step_size = 1.0 / self.covariance.rank_one_update(group, self.row, dim)
            for j in range(dim):
                self.downdates[step, j] = self.covariance.gain[j] * math.sqrt(step_size)
            if next_state != UNKNOWN:
                slot = ENDED_SLOT if next_state == ENDED else self.slot_of[next_state]
                _update_psi(self, group, slot, step_size)
        if self.tracks_variance[0]:
            _update_variances(self, steps)

    def fit_weights(self, step: int, estimate: Floats, ensemble: Ensemble) -> None:
        """w = θ̂_h + ζ_h + ψ̂_h V for every member."""
        tile, group, dim = ensemble.tile, self.table.group(step), self.catalogue.shape[2]
        is_last = step == len(ensemble.weights) - 1
        for lane in range(0, ensemble.lanes, width(tile)):
            for j in range(0, dim, height(tile)):
                w = spread(tile, estimate, (group * dim + j,))
                w = w + load_tile(tile, ensemble.noise, (group * dim + j, lane))
                for place in range(0 if is_last else self.table.reached_count[group]):
                    slot = self.table.reached[group, place]
                    psi = spread_column(tile, self.psi, (group, slot // BLOCK, j, slot % BLOCK))
                    w = fma(psi, load_row(tile, ensemble.values, (slot, lane)), w)
                store(ensemble.weights, (step, j, lane), w)

    def add_member_products(
        self, addend: Lanes, weights: Floats, slot: int, action: int, lane: int
    ) -> Lanes:
        """addend + φᵀw, with a row for each slot from `slot` on and a lane for each member."""
        for j in range(self.features.shape[2]):
            features = spread(addend, self.features, (slot // BLOCK, action, j, slot % BLOCK))
            addend = fma(features, load_row(addend, weights, (j, lane)), addend)
        return addend

    def add_state_products(self, addend: Lanes, weights: Floats, block: int, action: int) -> Lanes:
        """addend + φᵀw for one member, with a lane for each state of a block."""
        for j in range(self.features.shape[2]):
            addend = fma(load(self.features, (block, action, j, 0)), weights[j], addend)
        return addend

    def block_of(self, step: int, state: int) -> int:
        """The block that holds `state` in lane `state % BLOCK`, and its neighbours beside it."""
        if self.lists_all:
            return 1 + state // BLOCK
        first = state - state % BLOCK
        for neighbour in range(first, min(first + BLOCK, len(self.catalogue))):
            _copy_state(self, neighbour, neighbour - first)
        _measure(self, self.table.group(step), 0)
        return 0

    def add_noise(self, ensemble: Ensemble, kept: float, scale: float) -> None:
        """ζ ← kept · ζ + N(0, scale² diag(Λ_h)⁻¹)."""
        dim = self.catalogue.shape[2]
        for group in range(len(self.psi)):
            self.covariance.sample(group, dim, dim, ensemble)
            for j in range(dim):
                ensemble.mix_noise(group * dim + j, kept, j, scale)

    def freeze_known(self, threshold: float) -> None:
        """Fix the known states, also those not yet stored. No bonus is needed from here on."""
        copy_array(self.covariance.root, self.frozen_root)
        self.known_threshold[0] = threshold
        self.tracks_variance[0] = False
        for group in range(len(self.psi)):
            for block in range(1, _used_blocks(self)):
                _measure(self, group, block)


@kernel
def store_state(dynamics: LinearDynamics, state: int) -> None:
    slot = dynamics.slot_of[state] = dynamics.next_slot[0]
    dynamics.next_slot[0] += 1
    _copy_state(dynamics, state, slot)
    for group in range(len(dynamics.psi)):
        _measure(dynamics, group, slot // BLOCK)


@kernel
def _used_blocks(dynamics: LinearDynamics) -> int:
    return (dynamics.next_slot[0] + BLOCK - 1) // BLOCK


@kernel
def _copy_state(dynamics: LinearDynamics, state: int, slot: int) -> None:
    block, lane = slot // BLOCK, slot % BLOCK
    for action in range(dynamics.catalogue.shape[1]):
        for j in range(dynamics.catalogue.shape[2]):
            dynamics.features[block, action, j, lane] = dynamics.catalogue[state, action, j]
        for layer in range(len(dynamics.offered)):
            barrier = 0.0 if dynamics.offered[layer, state, action] else -math.inf
            dynamics.table.barrier[layer, block, action, lane] = barrier


@kernel
def _measure(dynamics: LinearDynamics, group: int, block: int) -> None:
    """Compute a block's variances afresh; after a warm-up, as they were when it ended."""
    is_frozen = dynamics.known_threshold[0] < math.inf
    if not (is_frozen or dynamics.tracks_variance[0]):
        return
    root = dynamics.frozen_root if is_frozen else dynamics.covariance.root
    for action in range(dynamics.features.shape[1]):
        variance = full_block(0.0)
        for j in range(dynamics.features.shape[2]):
            whitened = full_block(0.0)
            for i in range(j + 1):
                feature = load(dynamics.features, (block, action, i, 0))
                whitened = fma(feature, root[group, i // BLOCK, j, i % BLOCK], whitened)
            variance = fma(whitened, whitened, variance)
        store(dynamics.table.variance, (group, block, action, 0), variance)
    if is_frozen:
        dynamics.table.mark_known(group, block, dynamics.known_threshold[0])


@kernel
def _update_psi(dynamics: LinearDynamics, group: int, slot: int, step_size: float) -> None:
    """ψ̂ += Λ⁻¹φ (e(x′) − φᵀψ̂)ᵀ."""
    psi, gain, dim = dynamics.psi, dynamics.covariance.gain, dynamics.features.shape[2]
    for block in range(_used_blocks(dynamics)):
        predicted = full_block(0.0)
        for j in range(dim):
            predicted = fma(load(psi, (group, block, j, 0)), dynamics.row[j], predicted)
        correction = predicted * -step_size
        for j in range(dim):
            place = (group, block, j, 0)
            store(psi, place, fma(correction, gain[j], load(psi, place)))
    for j in range(dim):
        psi[group, slot // BLOCK, j, slot % BLOCK] += step_size * gain[j]
    dynamics.table.mark_reached(group, slot)


@kernel
def _update_variances(dynamics: LinearDynamics, steps: int) -> None:
    """Sherman–Morrison on each ‖φ‖²: O(d) a pair, where computing it afresh is O(d²)."""
    table = dynamics.table
    for block in range(1, _used_blocks(dynamics)):  # outermost, so its features stay in cache
        for step in range(steps):
            downdate = dynamics.downdates[step]
            for action in range(len(table.bonus)):
                overlap = dynamics.add_state_products(full_block(0.0), downdate, block, action)
                place = (table.group(step), block, action, 0)
                variance = load(table.variance, place) - overlap * overlap
                store(table.variance, place, maximum(variance, 0.0))
    for group in range(len(dynamics.psi)):
        if dynamics.log_det[group] - dynamics.measured_at[group] > _LOG_GROWTH_BEFORE_REMEASURING:
            dynamics.measured_at[group] = dynamics.log_det[group]
            for block in range(1, _used_blocks(dynamics)):
                _measure(dynamics, group, block)


def new_linear_dynamics(
    horizon: int,
    groups: int,
    catalogue: Floats,
    offered: Flags,
    ridge: float,
    tracks_variance: bool,
    capacity: int | None,
) -> LinearDynamics:
    """With a `capacity`, up to that many states are stored as they are reached; else all now."""
    states, actions, dim = catalogue.shape
    table = new_state_table(groups, capacity or states, len(offered), actions)
    block_count = table.variance.shape[1]
    covariance = new_covariance([dim] * groups, ridge)
    features = zeros(block_count, actions, dim, BLOCK)
    slot_of = np.full(states, NOT_STORED, np.int64)
    if capacity is None:
        features[1:] = in_blocks(catalogue)
        slot_of[:] = BLOCK + np.arange(states)
        table.variance[:] = (features**2).sum(axis=2) / ridge
        list_barriers(table, offered)
    return LinearDynamics(
        table,
        covariance,
        log_det=covariance.log_det,
        psi=zeros(groups, block_count, padded(dim), BLOCK),
        catalogue=catalogue,
        offered=offered,
        features=features,
        slot_of=slot_of,
        next_slot=np.array([BLOCK + states if capacity is None else BLOCK], np.int64),
        measured_at=zeros(groups),
        frozen_root=zeros(*covariance.root.shape),
        known_threshold=np.array([np.inf]),
        row=zeros(padded(dim)),
        downdates=zeros(horizon, dim),
        lists_all=capacity is None,
        tracks_variance=np.array([tracks_variance]),
    )

"""The transition estimate ψ̂ for general features, by recursive least squares."""

import math

import numpy as np

from ..arrays import Floats, Ints, flags, is_measuring, zeros
from ..exchange.episode import ENDED, UNKNOWN, Episode
from ..jit.parts import Part
from ..simd.lanes import Lanes, fma, full_row, full_stack, height, maximum, width
from ..simd.layout import PACK, STACK, by_item, pack_start, packed, packs, padded, unsigned
from ..simd.memory import load_row, load_stack, load_tile, spread, spread_column, store, store_stack
from ..state import Listing, Stored
from .covariance import Covariance
from .ensemble import At, Ensemble
from .feature_store import NOT_STORED, FeatureStore
from .state_store import ENDED_SLOT, FIRST_SLOT

# Subtracting from a variance cancels at most the factor by which det Λ_h has grown.
_LOG_GROWTH_BEFORE_REMEASURING = math.log(1e3)

_VALUES_IN_CACHE = 64  # states whose V stays in the first cache, while ψ̂'s rows pass over it


class LinearDynamics(Part):
    """The `Dynamics` of general features: ψ̂_h = Λ_h⁻¹ Σ φ e(x′)ᵀ, where e(x′) is one-hot.

    `psi` [G, slots, d] holds ψ̂, with a column for each stored state. So ψ̂_h V costs one pass over
    the states seen, however many episodes there were.

    Features that span no constant cannot carry V's level. If the store adds a constant for that
    reason, V's mean over the next states seen becomes its weight, and ψ̂_h is applied to the rest.
    """

    def __init__(self, horizon: int, store: FeatureStore, ridge: float, needs_bonus: bool) -> None:
        self.horizon, self.groups = horizon, store.groups
        self.states, self.actions, self.dim = store.states, store.actions, store.dim
        self.weight_rows, self.centres = padded(store.terms), store.terms > store.dim
        self.store, self.sees_last_state = store, store.groups == 1
        self.covariance = Covariance([self.dim] * self.groups, ridge)
        self.log_det = self.covariance.log_det
        self.psi = zeros(self.groups, packs(store.slots), padded(self.dim), PACK)
        self.arrivals = zeros(self.groups, store.slots * self.centres)  # how often each was x′
        self.needs_bonus = needs_bonus
        self.measured_at = zeros(self.groups)  # `log_det` when the variances were last made afresh
        self.is_frozen = flags(1)  # whether a warm-up has ended, and has set the next two
        self.frozen_covariance = Covariance([self.dim] * self.groups, ridge)
        self.known_threshold = zeros(1)
        self.row = zeros(padded(self.dim))  # scratch
        self.downdates = zeros(horizon, self.dim)  # scratch: each step took uuᵀ from Λ_h⁻¹
        self.gains = zeros(horizon, self.dim)  # Λ_h⁻¹φ after each step of the last episode
        if store.holds_all and not is_measuring():
            squares = (store.features[:, :, : self.dim] ** 2).sum(axis=2)
            store.variance[:] = squares.swapaxes(0, 1) / ridge

    def coordinate_rows(self) -> Ints:
        return np.arange(self.store.terms)

    def add_features(self, state: int, action: int, sign: float, out: Floats, first: int) -> None:
        for j in range(self.dim):
            out[first + j] += sign * self.store.catalogue[state, action, j]

    def add_step(self, episode: Episode, step: int, out: Floats, first: int) -> None:
        self.add_features(episode.states[step], episode.actions[step], 1.0, out, first)

    def dot_members(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        for j in range(self.store.terms):
            features = spread(addend, self.store.features, packed(action, at.slot, j))
            addend = fma(features, load_row(addend, weights, (at.step, j, at.lane)), addend)
        return addend

    def dot_states(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        for j in range(self.store.terms):
            addend = fma(self.store.feature(at.slot, action, j), weights[at.step, j], addend)
        return addend

    def fit_weights(self, step: int, estimate: Floats, ensemble: Ensemble, out: Floats) -> None:
        slots, count = self.arrival_slots(step)
        self.fit_weights_on(slots[:count], step, estimate, ensemble, out)

    def arrival_slots(self, step: int) -> tuple[Ints, int]:
        """The slots whose value counts at this step, and how many they are."""
        group = self.store.group(step)
        count = self.store.reached_count[group] if step < self.horizon - 1 else 0
        return self.store.reached[group], count

    def fit_weights_on(
        self, slots: Ints, step: int, estimate: Floats, ensemble: Ensemble, out: Floats
    ) -> None:
        """w + ζ = θ̂_h + ζ_h + ψ̂_h V, for every member, from V at these slots."""
        tile, group = ensemble.product_tile, self.store.group(step)
        first, mean = group * self.dim, full_row(tile, 0.0)
        for lane in range(0, ensemble.lanes, width(tile)):
            if self.centres:
                mean = self._centre(slots, group, ensemble, lane)
            for j in range(0, self.dim, height(tile)):
                theta = spread(tile, estimate, (first + j,))
                store(
                    out, (step, j, lane), theta + load_tile(tile, ensemble.noise, (first + j, lane))
                )
            for done in range(0, len(slots), _VALUES_IN_CACHE):
                some = slots[done : done + _VALUES_IN_CACHE]
                for j in range(0, self.dim, height(tile)):
                    w = load_tile(tile, out, (step, j, lane))
                    for place in range(unsigned(len(some))):
                        psi = spread_column(tile, self.psi, packed(group, some[place], j))
                        w = fma(psi, load_row(tile, ensemble.values, (some[place], lane)), w)
                    store(out, (step, j, lane), w)
            if self.centres:
                store(out, (step, self.dim, lane), mean)

    def _centre(self, slots: Ints, group: int, ensemble: Ensemble, lane: int) -> Lanes:
        """Subtract from V its mean over the next states seen, and return that."""
        tile, values = ensemble.tile, ensemble.values
        summed, arrivals = full_row(tile, 0.0), 0.0
        for slot in slots:
            summed = fma(load_row(tile, values, (slot, lane)), self.arrivals[group, slot], summed)
            arrivals += self.arrivals[group, slot]
        mean = summed / max(arrivals, 1.0)
        for slot in slots:
            store(values, (slot, lane), load_row(tile, values, (slot, lane)) - mean)
        return mean

    def locate(self, step: int, state: int) -> int:
        if self.store.holds_all:
            return FIRST_SLOT + state
        slot = self.store.pass_through(state)
        self.measure(self.store.group(step), 0)
        return slot

    def add_group_noise(self, ensemble: Ensemble, group: int, scale: float) -> None:
        self.covariance.sample(group, self.dim, ensemble)
        for j in range(self.dim):
            ensemble.mix_noise(group * self.dim + j, 1.0, j, scale)

    def learn_transitions(self, episode: Episode) -> None:
        """Add each step of an episode to Λ_h and ψ̂_h, and bring the pairs' widths up to date."""
        steps, slot_of = episode.length[0], self.store.slot_of
        for step in range(steps):
            next_state = episode.next_state(step, self.sees_last_state)
            if next_state >= 0 and slot_of[next_state] == NOT_STORED:
                self.add_state(next_state)
        for step in range(steps):
            group = self.store.group(step)
            next_state = episode.next_state(step, self.sees_last_state)
            for j in range(self.dim):
                self.row[j] = self.store.catalogue[episode.states[step], episode.actions[step], j]
            step_size = 1.0 / self.covariance.add_row(group, self.row, self.dim)
            for j in range(self.dim):
                self.downdates[step, j] = self.covariance.gain[j] * math.sqrt(step_size)
                self.gains[step, j] = self.covariance.gain[j] * step_size
            if next_state != UNKNOWN:
                slot = ENDED_SLOT if next_state == ENDED else slot_of[next_state]
                self._update_psi(group, slot, step_size)
        if self.needs_bonus and not self.is_frozen[0]:
            self._update_variances(steps)

    def move_arrivals(self, slot: int, heir: int) -> None:
        """Count all that led to one stored state as having led to another."""
        for group in range(self.groups):
            for j in range(self.dim):
                self.psi[packed(group, heir, j)] += self.psi[packed(group, slot, j)]
                self.psi[packed(group, slot, j)] = 0.0
            if self.store.is_reached[group, slot]:
                self.store.mark_reached(group, heir)
            if self.centres:
                self.arrivals[group, heir] += self.arrivals[group, slot]
                self.arrivals[group, slot] = 0.0

    def replace_state(self, slot: int, heir: int, state: int) -> None:
        """Store a state in a slot whose arrivals have moved to the `heir`."""
        self.store.replace_state(slot, heir, state)
        for group in range(self.groups):
            self.measure(group, pack_start(slot))

    def freeze_known(self, threshold: float) -> None:
        self.frozen_covariance.copy_from(self.covariance)
        self.known_threshold[0], self.is_frozen[0] = threshold, True
        for group in range(self.groups):
            self.measure_all(group)

    def add_state(self, state: int) -> None:
        """Store a new state, and work out its widths."""
        slot = self.store.add_state(state)
        for group in range(self.groups):
            self.measure(group, pack_start(slot))

    def measure(self, group: int, slot: int) -> None:
        """Compute a pack's variances afresh; after a warm-up, as they were when it ended."""
        if self.is_frozen[0]:
            self.store.measure(self.frozen_covariance, group, slot)
            self.store.mark_known(group, slot, self.known_threshold[0])
        elif self.needs_bonus:
            self.store.measure(self.covariance, group, slot)

    def measure_all(self, group: int) -> None:
        for slot in range(FIRST_SLOT, self.store.stop_slot(), PACK):
            self.measure(group, slot)

    def refresh_variances(self) -> None:
        for group in range(self.groups):
            for slot in range(FIRST_SLOT, self.store.stop_slot(), PACK):
                self.store.measure(self.covariance, group, slot)

    def _update_psi(self, group: int, arrival: int, step_size: float) -> None:
        """ψ̂ += Λ⁻¹φ (e(x′) − φᵀψ̂)ᵀ, where x′ has the slot `arrival`."""
        psi, gain = self.psi, self.covariance.gain
        first = 0 if self.store.is_reached[group, ENDED_SLOT] else FIRST_SLOT
        for slot in range(first, self.store.stop_slot(), STACK):
            predicted = full_stack(0.0)
            for j in range(self.dim):
                predicted = fma(load_stack(psi, packed(group, slot, j)), self.row[j], predicted)
            correction = predicted * -step_size
            for j in range(self.dim):
                place = packed(group, slot, j)
                store_stack(psi, place, fma(correction, gain[j], load_stack(psi, place)))
        for j in range(self.dim):
            psi[packed(group, arrival, j)] += step_size * gain[j]
        self.note_arrivals(group, arrival, 1.0)

    def note_arrivals(self, group: int, slot: int, count: float) -> None:
        """Note that so many transitions of a group have led to a slot."""
        self.store.mark_reached(group, slot)
        if self.centres:
            self.arrivals[group, slot] += count

    def _update_variances(self, steps: int) -> None:
        """Sherman–Morrison on each ‖φ‖²: O(d) a pair, where computing it afresh is O(d²)."""
        variances, features = self.store.variance, self.store.features
        # The states' loop is outermost, so that their features stay in cache.
        for slot in range(FIRST_SLOT, self.store.stop_slot(), STACK):
            for action in range(self.actions):
                for step in range(steps):
                    overlap = full_stack(0.0)
                    for j in range(self.dim):
                        stack = load_stack(features, packed(action, slot, j))
                        overlap = fma(stack, self.downdates[step, j], overlap)
                    place = packed(self.store.group(step), slot, action)
                    variance = load_stack(variances, place) - overlap * overlap
                    store_stack(variances, place, maximum(variance, 0.0))
        for group in range(self.groups):
            if self.log_det[group] - self.measured_at[group] > _LOG_GROWTH_BEFORE_REMEASURING:
                self.measured_at[group] = self.log_det[group]
                self.measure_all(group)

    def stored(self) -> Listing:
        yield "store", self.store
        yield "covariance", self.covariance
        yield from self.stored_estimate()
        yield "is_frozen", self.is_frozen
        if self.is_frozen[0]:
            yield "frozen_covariance", self.frozen_covariance
            yield "known_threshold", self.known_threshold

    def shortcuts(self) -> Listing:
        yield "measured_at", self.measured_at

    def stored_estimate(self) -> Listing:
        """ψ̂ and the arrivals by next state, with the end of the episode first."""
        slots = np.arange(ENDED_SLOT, self.store.stop_slot())
        yield "psi", Stored(*by_item(self.psi[:, :, : self.dim], slots))
        if self.centres:
            yield "arrivals", Stored(self.arrivals, (..., slots), least=0)

"""RE-LSVI and REPO with held plans, in JAX: a run is one compiled loop. Importing this enables x64.

Blocks of any length are cut into panels of a few fixed sizes, so nothing is compiled twice. Each
Λ_h is a diagonal block of the rewards' Gram matrix.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular

from bench.peers.common import LOG_DOUBLING, LOGIT_FLOOR, START_STATE
from bench.peers.held_common import (
    Plan,
    Rollouts,
    action_gaps,
    ceilings,
    quadratic_features,
    transition_stages,
)
from bench.peers.jax_common import COMPILER_OPTIONS, counter_uniforms, take

PANELS = 512, 64, 8  # episodes; the last size is padded
STRIP = 80  # XLA has no syrk, so the Gram matrix is multiplied in strips that end at its diagonal
COUNTING_DENSITY = 0.25  # episodes for each pair of states, from which counting beats multiplying
LANES = 8  # REPO's members are padded to whole vectors
EPISODE_STREAM, NOISE_STREAM, MEMBER_STREAM = range(3)


class Model(NamedTuple):
    features: jax.Array  # [A, S, d]
    psi: jax.Array  # [H, d, S]
    means: jax.Array  # [H, A * S]
    gaps: jax.Array  # [H, A * S]
    quadratic: jax.Array
    tables: tuple
    seeds: jax.Array  # one for each stream


class Sums(NamedTuple):
    strips: tuple  # of Σ φφᵀ, each from the first column to the diagonal
    targets: jax.Array  # [H * d]
    moments: jax.Array  # Σ φ_h by next state, [H - 1, S, d]


class State(NamedTuple):
    episodes: jax.Array
    plans: jax.Array
    regret: jax.Array
    sums: Sums
    extras: tuple  # what the algorithm adds
    plan: Plan  # the last one


def _roll_out(widths, model, policy, first, n):
    """Return episodes `first` to `first + n`. Each depends only on its number and the policy."""
    horizon, _, n_states = model.psi.shape
    draws = counter_uniforms(model.seeds[EPISODE_STREAM], first, (horizon, 2 + len(widths), n))
    cuts = policy[:, :-1].cumsum(axis=1).mT if policy.ndim == 3 else None

    def move(carry, step):
        states, totals = carry
        reward_draws, action_draws, *stage_draws = draws[step]

        def look_up(table, indices):
            return take(table.ravel(), step % len(table) * table.shape[1] + indices)

        if cuts is None:
            actions = look_up(policy, states)
        else:
            actions = (take(cuts[step], states) <= action_draws[:, None]).sum(axis=1)
        row = pairs = actions.astype(jnp.int32) * n_states + states
        for width, table, draw in zip(widths, model.tables, stage_draws, strict=True):
            cell = row * width + (draw * width).astype(jnp.int32)
            row = look_up(table.outcomes, 2 * cell + (draw * width >= look_up(table.cuts, cell)))
        return (row, totals + (reward_draws < look_up(model.means, pairs))), (pairs, states)

    start = jnp.full(n, START_STATE, jnp.int32), jnp.zeros(n)
    (_, totals), (pairs, states) = lax.scan(move, start, jnp.arange(horizon, dtype=jnp.int32))
    return Rollouts(pairs, states, totals)


def _play_by_counts(widths, model, policy, end, sign, first, sums):
    """Sum many episodes of a deterministic policy through the counts of each (x_h, x_h')."""
    horizon, dimension, n_states = model.psi.shape
    (earlier, later), steps, size = np.triu_indices(horizon, 1), np.arange(horizon), PANELS[0]

    def count_panel(carry):
        first, counts, visits = carry
        _, states, totals = _roll_out(widths, model, policy, first, size)
        # The padding is counted at an index past the end, which is dropped.
        padding = jnp.where(first + jnp.arange(size) < end, 0, counts.size + visits.size)
        padding, slots = padding.astype(jnp.int32), jnp.arange(len(later), dtype=jnp.int32)
        cells = (slots[:, None] * n_states + states[later]) * n_states + states[earlier] + padding
        counts = counts.at[cells].add(1, mode="drop", wrap_negative_indices=False)
        cells = states + (steps * n_states).astype(np.int32)[:, None] + padding
        visits = visits.at[cells].add(1 + 1j * totals, mode="drop", wrap_negative_indices=False)
        return first + size, counts, visits

    counts = jnp.zeros(len(later) * n_states**2, jnp.int32)
    carry = first, counts, jnp.zeros(horizon * n_states, complex)  # visits + i totals
    _, counts, visits = lax.while_loop(lambda carry: carry[0] < end, count_panel, carry)
    features = model.features[policy, jnp.arange(n_states)]
    visits, signed = visits.reshape(horizon, n_states, 1), sign * features
    by_state = counts.reshape(-1, n_states, n_states).astype(float) @ signed[earlier]
    blocks = jnp.zeros((horizon, horizon, dimension, dimension))
    blocks = blocks.at[later, earlier].set(features[later].mT @ by_state)
    blocks = blocks.at[steps, steps].set(features.mT @ (visits.real * signed))
    gram = blocks.swapaxes(1, 2).reshape(horizon * dimension, -1)
    strips = tuple(s + gram[s.shape[1] - len(s) : s.shape[1], : s.shape[1]] for s in sums.strips)
    targets = sums.targets + (visits.imag * signed).sum(axis=1).ravel()
    return end, Sums(strips, targets, sums.moments + by_state[later == earlier + 1])


def _play(widths, model, policy, sums, first, end, sign=1.0):
    """Add episodes `first` to `end` to the sums, or take them out again."""
    horizon, dimension, n_states = model.psi.shape

    def add_panel(size, carry):
        first, sums = carry
        pairs, states, totals = _roll_out(widths, model, policy, first, size)
        panel = take(model.features.reshape(-1, dimension), pairs.T)
        panel *= (first + jnp.arange(size) < end)[:, None, None]
        stacked = panel.reshape(size, -1)
        # Left alone, XLA folds the transpose into a product that is half as fast.
        columns = lax.optimization_barrier(stacked.T)
        strips = tuple(
            strip + sign * (columns[stop - len(strip) : stop] @ columns[:stop].T)
            for strip in sums.strips
            for stop in [strip.shape[1]]
        )
        slots = states[1:].T + n_states * jnp.arange(horizon - 1, dtype=jnp.int32)
        moments = sums.moments.reshape(-1, dimension).at[slots]
        moments = moments.add(
            sign * panel[:, :-1], mode="promise_in_bounds", wrap_negative_indices=False
        )
        targets = sums.targets + sign * (columns @ totals)
        return first + size, Sums(strips, targets, moments.reshape(sums.moments.shape))

    carry = first, sums
    if policy.ndim == 2:
        is_long = end - first >= COUNTING_DENSITY * n_states**2
        count = partial(_play_by_counts, widths, model, policy, end, sign)
        carry = lax.cond(is_long, count, lambda *carry: carry, *carry)
    for size, smaller in zip(PANELS, (*PANELS[1:], 0), strict=True):
        # A padded panel beats many smaller ones once it is more than half full.
        least = size // 2 if smaller else 0
        carry = lax.while_loop(lambda c, n=least: end - c[0] > n, partial(add_panel, size), carry)
    return carry[1]


def _grams(parameters, sums):
    """Return Λ, right only in its lower triangle, and every Λ_h."""
    size, dimension = len(sums.targets), sums.moments.shape[2]
    gram = jnp.vstack([jnp.pad(s, ((0, 0), (0, size - s.shape[1]))) for s in sums.strips])
    blocks = [gram[i : i + dimension, i : i + dimension] for i in range(0, size, dimension)]
    step_grams = jnp.stack(blocks) + parameters["ridge_p"] * jnp.eye(dimension)
    return gram + parameters["ridge_r"] * jnp.eye(size), step_grams


def _invert(matrices):
    """Return the inverses and log determinants of small positive matrices, by Gauss-Jordan.

    LAPACK would be called once for each matrix, which costs more than the arithmetic.
    """
    index = jnp.arange(matrices.shape[1])

    def eliminate(a, k):
        pivots, is_k = a[:, k, k, None], index == k
        row = jnp.where(is_k, 1, a[:, k]) / pivots
        rest = jnp.where(is_k, 0, a) - a[:, :, k, None] * row[:, None]
        return jnp.where(is_k[:, None], row[:, None], rest), pivots[:, 0]

    inverses, pivots = lax.scan(eliminate, matrices, index)
    return inverses, jnp.log(pivots).sum(axis=0)


def _fit(parameters, sums):
    """Return L with L Lᵀ = Λ, θ̂ [H, d, 1], every Λ_h⁻¹, every log det Λ_h, and ψ̂ [H - 1, S, d]."""
    gram, step_grams = _grams(parameters, sums)
    root = lax.linalg.cholesky(gram, symmetrize_input=False)
    theta_hat = cho_solve((root, True), sums.targets).reshape(len(step_grams), -1, 1)
    inverses, log_dets = _invert(step_grams)
    return root, theta_hat, inverses, log_dets, sums.moments @ inverses[:-1]


def _growth(parameters, state):
    if not parameters["growth"]:
        return 1.0
    return jnp.sqrt(jnp.maximum(1, jnp.log(state.episodes.astype(float)) / 7))


def _normals(parameters, model, state, copies):
    shape = copies, model.psi.shape[0] * model.psi.shape[1], parameters["ensemble_size"]
    size = int(np.prod(shape))
    uniforms = counter_uniforms(model.seeds[NOISE_STREAM], state.plans * size, (size,))
    return np.sqrt(2) * lax.erf_inv(2 * uniforms - 1).reshape(shape)


def _gap(model, policy_features, policy_gaps):
    """Sum the expected gaps [H, S] along the policy whose expected features are [H, S, d]."""

    def back_up(losses, step):
        features, gaps, psi = step
        return gaps + features @ (psi @ losses), None

    steps = policy_features, policy_gaps, model.psi
    return lax.scan(back_up, jnp.zeros(model.psi.shape[2]), steps, reverse=True)[0][START_STATE]


def _has_reached(parameters, limits, sums):
    """Return whether Λ or some Λ_h has reached its ceiling. A Cholesky that fails gives NaN."""
    slacks = map(jnp.subtract, limits, _grams(parameters, sums))
    roots = (lax.linalg.cholesky(slack, symmetrize_input=False) for slack in slacks)
    return reduce(jnp.logical_or, (jnp.isnan(root[..., -1, -1]).any() for root in roots))


def _hold(parameters, widths, model, policy, state):
    """Play up to the first power of two at which the data have moved; return it and the sums.

    Eigenvalues only grow, so passing one test passes all before it, and the short blocks can be
    played as one. If that went too far, the surplus is taken out again. The trace would be no
    screen: it needs Λ's inverse, and passes `hold` far earlier.
    """
    limits = ceilings(_grams(parameters, state.sums), parameters["hold"])

    def go_to(carry):
        _, passed, n, goal, sums = carry
        span = state.episodes + jnp.minimum(n, goal), state.episodes + jnp.maximum(n, goal)
        sums = _play(widths, model, policy, sums, *span, jnp.sign(goal - n).astype(float))
        moved = _has_reached(parameters, limits, sums)
        is_over, following = moved & (passed == goal // 2), jnp.where(moved, goal // 2, 2 * goal)
        return is_over, jnp.where(moved, passed, goal), goal, following, sums

    carry = False, 0, 0, jnp.maximum(1, state.plan.length // 4), state.sums
    _, _, n, _, sums = lax.while_loop(lambda carry: ~carry[0], go_to, carry)
    return n, sums


def _relsvi_plan(parameters, widths, model, state):
    (horizon, dimension, n_states), features = model.psi.shape, model.features
    root, theta_hat, inverses, _, psi_hat = _fit(parameters, state.sums)
    growth, (normals,) = _growth(parameters, state), _normals(parameters, model, state, 1)
    noise = solve_triangular(root, normals, lower=True, trans=1).reshape(horizon, dimension, -1)
    noise *= parameters["beta_r"] * growth
    i, j = np.triu_indices(dimension)
    variances = lax.optimization_barrier(inverses[:, i, j]) @ model.quadratic
    bonuses = (parameters["beta_p"] * growth * jnp.sqrt(variances)).reshape(horizon, -1, n_states)

    weights, columns = list((theta_hat + noise).mT), features.reshape(-1, dimension).T
    columns = lax.optimization_barrier(columns)
    for step in range(horizon - 1, 0, -1):
        q = jnp.split(weights[step] @ columns + bonuses[step].ravel(), len(features), axis=1)
        # The clip is monotone, so it can follow the maximum and touch A times fewer numbers.
        clip = (horizon - step) * parameters["beta_clip"]
        weights[step - 1] += reduce(jnp.maximum, q).clip(-clip, clip) @ psi_hat[step - 1]
    values = (weights[0] @ features[:, START_STATE].T + bonuses[0, :, START_STATE]).max(axis=1)
    member = values.argmax()

    # Recomputing one member's Q costs less than taking an argmax for every member.
    q = (jnp.stack(weights)[:, member] @ columns).reshape(bonuses.shape) + bonuses
    policy = q.argmax(axis=1)
    pairs = policy * n_states + jnp.arange(n_states)
    policy_gaps = jnp.take_along_axis(model.gaps, pairs, axis=1)
    gap = _gap(model, take(features.reshape(-1, dimension), pairs), policy_gaps)
    n, sums = _hold(parameters, widths, model, policy, state)
    return sums, (), Plan(noise.mT, values, member, policy, gap, n)


def _softmax_values(features, policy_weights, weights):
    """Return the mean of Q under each member's softmax policy, [S, m]."""

    def times(matrix):
        # Written out, these small products fuse with the exponentials and are never stored.
        return [sum(rows[..., k, None] * w for k, w in enumerate(matrix)) for rows in features]

    logits = times(policy_weights)
    largest = reduce(jnp.maximum, logits)
    odds = [jnp.exp(jnp.maximum(logit - largest, LOGIT_FLOOR)) for logit in logits]
    return sum(map(jnp.multiply, odds, times(weights))) / sum(odds)


def _repo_plan(parameters, widths, model, state):
    horizon, features, n_members = len(model.psi), model.features, parameters["ensemble_size"]
    root, theta_hat, inverses, log_dets, psi_hat = _fit(parameters, state.sums)
    log_dets = jnp.append(log_dets, 2 * jnp.log(root.diagonal()).sum())

    def start_epoch():
        first, second = _normals(parameters, model, state, 2)
        noise = solve_triangular(root, first, lower=True, trans=1).reshape(*theta_hat.shape[:2], -1)
        step_noise = jnp.linalg.cholesky(inverses) @ second.reshape(noise.shape)
        noise = parameters["beta_r"] * noise + parameters["beta_p"] * step_noise
        noise *= _growth(parameters, state)
        noise = jnp.pad(noise, ((0, 0), (0, 0), (0, -n_members % LANES)))
        logits = jnp.zeros_like(noise), jnp.zeros(n_members)
        limits = ceilings(_grams(parameters, state.sums), 1)
        return log_dets + LOG_DOUBLING, limits, state.episodes, noise, *logits

    # No direction doubles before its matrix's determinant does, and those are known already.
    doubled_log_dets, limits, epoch_start, *_ = state.extras
    has_doubled = partial(_has_reached, parameters, limits, state.sums)
    is_due = lax.cond((log_dets >= doubled_log_dets).any(), has_doubled, lambda: False)
    is_due |= 4 * state.episodes >= 5 * epoch_start
    epoch = lax.cond(is_due | (state.plans == 0), start_epoch, lambda: state.extras)
    doubled_log_dets, limits, epoch_start, noise, policy_weights, hedge_logits = epoch
    # Adding Gumbel noise and taking the largest draws from a softmax.
    draws = counter_uniforms(model.seeds[MEMBER_STREAM], state.plans, (n_members, 1))
    member = (hedge_logits - jnp.log(-jnp.log(draws[:, 0]))).argmax()

    weights = list(theta_hat + noise)
    for step in range(horizon - 1, 0, -1):
        values = _softmax_values(features, policy_weights[step], weights[step])
        weights[step - 1] += psi_hat[step - 1].T @ values
    values = _softmax_values(features[:, START_STATE], policy_weights[0], weights[0])[:n_members]

    logits = jnp.einsum("hd,asd->has", policy_weights[:, :, member], features)
    policy = jax.nn.softmax(logits, axis=1)
    policy_features = sum(policy[:, a, :, None] * features[a] for a in range(len(features)))
    gap = _gap(model, policy_features, (policy * model.gaps.reshape(policy.shape)).sum(axis=1))

    n = jnp.maximum(1, (parameters["hold"] * (state.episodes - epoch_start)).astype(int))
    sums = _play(widths, model, policy, state.sums, state.episodes, state.episodes + n)
    policy_weights += n * parameters["eta_policy"] * jnp.stack(weights)
    hedge_logits += n * parameters["eta_hedge"] * values
    epoch = doubled_log_dets, limits, epoch_start, noise, policy_weights, hedge_logits
    return sums, epoch, Plan(noise.mT[:, :n_members], values, member, policy, gap, n)


@partial(jax.jit, static_argnums=(0, 1, 2), compiler_options=COMPILER_OPTIONS)
def _run(make_plan, parameter_items, widths, model, state, end):
    def play_plan(state):
        sums, extras, plan = make_plan(dict(parameter_items), widths, model, state)
        regret = state.regret + plan.gap * plan.length
        return State(state.episodes + plan.length, state.plans + 1, regret, sums, extras, plan)

    return lax.while_loop(lambda state: state.episodes < end, play_plan, state)


class _Peer:
    """Holds the state between compiled runs."""

    def __init__(self, features, psi, theta, parameters, seed):
        features, psi, theta = (np.asarray(array, dtype=float) for array in (features, psi, theta))
        horizon, dimension, n_states = psi.shape
        features = np.ascontiguousarray(features.transpose(1, 0, 2))
        rows = features.reshape(-1, dimension)
        self.widths, tables = transition_stages(rows, psi)
        seeds = np.random.SeedSequence(seed).generate_state(3, np.uint64)
        known = theta @ rows.T, action_gaps(rows, psi, theta), quadratic_features(rows)
        self.model = jax.device_put(Model(features, psi, *known, tables, seeds))
        names = "ensemble_size", "beta_r", "beta_p", "ridge_r", "ridge_p", "hold", "growth"
        self.parameters = {name: parameters[name] for name in names + self.PARAMETER_NAMES}

        height = max(1, STRIP // dimension) * dimension  # so that no strip cuts a Λ_h
        spans = [(i, min(i + height, theta.size)) for i in range(0, theta.size, height)]
        strips = tuple(np.zeros((stop - first, stop)) for first, stop in spans)
        sums = Sums(strips, np.zeros(theta.size), np.zeros((horizon - 1, n_states, dimension)))
        noise = np.zeros((horizon, dimension, parameters["ensemble_size"]))
        extras, policy = self._blanks(noise, (horizon, *features.shape[:2]))
        zero, nothing = np.int64(0), np.float64(0)
        plan = Plan(noise.mT, noise[0, 0], zero, policy, nothing, zero)
        self.state = jax.device_put(State(zero, zero, nothing, sums, extras, plan))

    episodes = property(lambda self: int(self.state.episodes))
    plans = property(lambda self: int(self.state.plans))
    regret = property(lambda self: float(self.state.regret))

    def warm_up(self):
        """Compile everything that `advance` runs."""
        self.advance(0)

    def advance(self, episodes):
        """Play whole plans until there are at least `episodes` more episodes."""
        constants = self._make_plan, tuple(self.parameters.items()), self.widths
        end = np.int64(self.episodes + episodes)
        self.state = jax.block_until_ready(_run(*constants, self.model, self.state, end))

    def play_plan(self):
        """Make one plan, play it for as long as it is held, and return its `Plan`."""
        self.advance(1)
        return jax.device_get(self.state.plan)

    def last_rollouts(self, plan):
        """Return the episodes of the plan that was played last."""
        return self.roll_out(plan.policy, int(plan.length), self.episodes - int(plan.length))

    def roll_out(self, policy, n, first=0):
        """Return `n` episodes of `policy`, and learn nothing from them."""
        size = max(PANELS[0], 1 << (n - 1).bit_length())  # few sizes, few compilations
        rollouts = jax.jit(_roll_out, static_argnums=(0, 4))(
            self.widths, self.model, policy, first, size
        )
        return Rollouts(*(np.asarray(field)[..., :n] for field in rollouts))


class RELSVI(_Peer):
    """Randomised-ensemble least-squares value iteration, with the loose clip."""

    PARAMETER_NAMES = ("beta_clip",)
    _make_plan = staticmethod(_relsvi_plan)

    def _blanks(self, noise, policy_shape):
        return (), np.zeros(policy_shape[::2], np.int64)


class REPO(_Peer):
    """Randomised-ensemble policy optimisation, with no warm-up."""

    PARAMETER_NAMES = "eta_policy", "eta_hedge"
    _make_plan = staticmethod(_repo_plan)

    def _blanks(self, noise, policy_shape):
        padded = np.pad(noise, ((0, 0), (0, 0), (0, -noise.shape[2] % LANES)))
        horizon, dimension, _ = noise.shape
        limits = np.zeros((horizon * dimension,) * 2), np.zeros((horizon, dimension, dimension))
        epoch = np.zeros(horizon + 1), limits, np.int64(0), padded, padded, noise[0, 0]
        return epoch, np.zeros(policy_shape)

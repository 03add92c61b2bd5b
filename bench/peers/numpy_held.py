"""RE-LSVI and REPO with held plans, in NumPy, BLAS and LAPACK.

A block is rolled out a step at a time for thousands of episodes, and summed in panels that stay in
the cache. Each Λ_h is a diagonal block of the rewards' Gram matrix, so it costs nothing more.
"""

import math
from bisect import bisect_right

import numpy as np
from scipy.linalg.blas import dgemv, dsyrk, dtrsm
from scipy.linalg.lapack import dpotrf, dpotrs

# The public sparse product spends longer on checking a panel than on adding it.
from scipy.sparse._sparsetools import csc_matvecs

from bench.peers.common import LOG_DOUBLING, LOGIT_FLOOR, START_STATE
from bench.peers.held_common import (
    Plan,
    Rollouts,
    action_gaps,
    ceilings,
    quadratic_features,
    transition_stages,
)

BATCH = 8192  # episodes rolled out together
PANEL = 256  # episodes in one dsyrk
SCALAR_EPISODES = 4  # up to here plain Python beats NumPy's overhead
COUNTING_DENSITY = 0.75  # episodes for each pair of states, from which counting beats multiplying


class _Peer:
    """The simulator and the sums, which both algorithms use."""

    def __init__(self, features, psi, theta, parameters, seed):
        features, self.psi, theta = (np.array(a, float, order="C") for a in (features, psi, theta))
        self.n_states, self.n_actions, self.dimension = n_states, _, d = features.shape
        self.horizon = horizon = len(theta)
        self.parameters, self.n_members = parameters, parameters["ensemble_size"]
        self.rng = np.random.Generator(np.random.SFC64(seed))
        self.episodes, self.plans, self.regret = 0, 0, 0.0
        # Once it has freed a block this large, glibc keeps smaller ones and stops faulting them in.
        np.empty(30 * 2**20, np.uint8)

        self.rows = features.transpose(1, 0, 2).reshape(-1, d)  # [A * S, d]
        self.columns = np.ascontiguousarray(features.transpose(1, 2, 0))  # [A, d, S]
        self.means, self.gaps = theta @ self.rows.T, action_gaps(self.rows, self.psi, theta)
        self.pair_offsets = np.arange(horizon)[:, None] * len(self.rows)
        self.state_offsets = np.arange(-1, horizon - 1)[:, None] * n_states
        self.widths, tables = transition_stages(self.rows, self.psi)
        self.stages = [
            [(w, *(a[h % len(a)] for a in t)) for w, t in zip(self.widths, tables, strict=True)]
            for h in range(horizon - 1)
        ]

        self.gram = np.eye(theta.size, order="F") * parameters["ridge_r"]  # the lower triangle
        self.targets = np.zeros(theta.size)
        self.moments = np.zeros((horizon, n_states, d))  # Σ φ_h by next state; the last is unused
        entries = np.arange(theta.size**2).reshape(horizon, d, horizon, d)
        blocks = np.einsum("hihj->hij", entries)
        self.block_entries = np.minimum(blocks, blocks.transpose(0, 2, 1))
        self.ridge_change = np.eye(d) * (parameters["ridge_p"] - parameters["ridge_r"])
        self.panel = np.empty((PANEL, horizon, d))
        self.pointers = np.arange(PANEL * horizon + 1)
        self.signs = {sign: np.full(PANEL * horizon, float(sign)) for sign in (1, -1)}

    def warm_up(self):
        """There is nothing to compile."""

    def advance(self, episodes):
        """Play whole plans until there are at least `episodes` more episodes."""
        end = self.episodes + episodes
        while self.episodes < end:
            self.play_plan()

    def play_plan(self):
        """Make one plan, play it for as long as it is held, and return its `Plan`."""
        plan = self._plan_and_play()
        self.episodes += plan.length
        self.plans += 1
        self.regret += plan.gap * plan.length
        return plan

    def last_rollouts(self, plan):
        """Return the episodes of the plan that was played last."""
        fields = zip(*self.batches, strict=True)
        return Rollouts(*(np.concatenate(f, axis=-1)[..., : plan.length] for f in fields))

    def roll_out(self, policy, n):
        """Return `n` episodes of `policy`, and learn nothing from them."""
        draws = self.rng.random((self.horizon - 1, len(self.widths), n))
        draws *= np.array(self.widths)[:, None]
        walk = self._walk_singly if n <= SCALAR_EPISODES else self._walk_together
        pairs, states = walk(self._chooser(policy, n), draws)
        paid = self.rng.random(pairs.shape) < self.means.take(pairs + self.pair_offsets)
        return Rollouts(pairs, states, np.add.reduce(paid, dtype=np.int16).astype(float))

    def _walk_together(self, choose, draws):
        pairs, states = np.empty((2, self.horizon, draws.shape[2]), np.intp)
        states[0] = START_STATE
        cells = draws.astype(np.intp)
        for step, stages in enumerate(self.stages):
            row = pairs[step] = choose(step, states[step])
            for stage, (width, cuts, outcomes) in enumerate(stages):
                cell = cells[step, stage]
                cell += row * width
                is_alias = draws[step, stage] >= cuts.take(cell)
                cell += cell
                cell += is_alias
                row = outcomes.take(cell)
            states[step + 1] = row
        pairs[-1] = choose(-1, states[-1])
        return pairs, states

    def _walk_singly(self, choose, draws):
        pairs = []
        for episode, its_draws in enumerate(draws.transpose(2, 0, 1).tolist()):
            row = START_STATE
            for step, stages in enumerate(self.stages):
                pairs.append(row := choose(step, row, episode))
                for (width, cuts, outcomes), draw in zip(stages, its_draws[step], strict=True):
                    cell = row * width + int(draw)
                    row = outcomes.item(2 * cell + (draw >= cuts.item(cell)))
            pairs.append(choose(-1, row, episode))
        pairs = np.array(pairs).reshape(-1, self.horizon).T
        return pairs, pairs % self.n_states

    def _play(self, policy, n):
        for first in range(0, n, BATCH):
            self.batches.append(self.roll_out(policy, min(BATCH, n - first)))
            self._add(*self.batches[-1])

    def _add(self, pairs, states, totals, sign=1):
        """Add these episodes to the sums, or take them out again."""
        pairs, slots = np.ascontiguousarray(pairs.T), np.empty(pairs.shape[::-1], np.intp)
        np.add(states[1:], self.state_offsets[1:], out=slots.T[:-1])
        slots[:, -1] = (self.horizon - 1) * self.n_states
        shape = self.horizon * self.n_states
        for first in range(0, len(totals), PANEL):
            part = slice(first, first + PANEL)
            panel = self.panel[: len(totals) - first]
            self.rows.take(pairs[part], axis=0, out=panel, mode="clip")
            stacked = panel.reshape(len(panel), -1).T
            dsyrk(sign, stacked, 1.0, self.gram, lower=True, overwrite_c=True)
            dgemv(sign, stacked, totals[part], 1.0, self.targets, overwrite_y=True)
            sizes = shape, len(panel) * self.horizon, self.dimension
            csc_matvecs(*sizes, self.pointers, slots[part], self.signs[sign], panel, self.moments)

    def _step_grams(self):
        return self.gram.T.take(self.block_entries) + self.ridge_change

    def _has_reached(self, ceiling):
        slack = ceiling - self.gram
        return dpotrf(slack, lower=True, clean=False, overwrite_a=True)[1] > 0

    def _a_step_has_reached(self, step_ceilings, step_grams):
        try:
            np.linalg.cholesky(step_ceilings - step_grams)
        except np.linalg.LinAlgError:
            return True
        return False

    def _fit(self):
        """Return L with L Lᵀ = Λ, θ̂ [H, 1, d], every Λ_h and every inverse of one."""
        root, _ = dpotrf(self.gram, lower=True)
        theta_hat, _ = dpotrs(root, self.targets, lower=True)
        grams = self._step_grams()
        return root, theta_hat.reshape(self.horizon, 1, -1), grams, np.linalg.inv(grams)

    def _beta(self, name):
        growth = math.log(max(self.episodes, 1)) / 7 if self.parameters["growth"] else 1
        return self.parameters[name] * math.sqrt(max(1, growth))

    def _reward_noise(self, root):
        normals = self.rng.standard_normal((len(root), self.n_members)).T
        noise = dtrsm(self._beta("beta_r"), root, normals, side=1, lower=True, overwrite_b=True)
        return noise.reshape(self.n_members, self.horizon, -1).transpose(1, 0, 2)

    def _gap(self, policy_features, policy_gaps):
        """Sum the expected gaps [H, S] along the policy whose expected features are [H, S, d]."""
        losses = policy_gaps[-1]
        for step in range(self.horizon - 2, -1, -1):
            losses = policy_features[step].dot(self.psi[step].dot(losses))
            losses += policy_gaps[step]
        return losses.item(START_STATE)


class RELSVI(_Peer):
    """Randomised-ensemble least-squares value iteration, with the loose clip."""

    def __init__(self, features, psi, theta, parameters, seed):
        super().__init__(features, psi, theta, parameters, seed)
        self.quadratic, self.upper = quadratic_features(self.rows), np.triu_indices(self.dimension)
        self.all_states, self.last_length = np.arange(self.n_states), 1
        # The bonus is one more feature, of weight 1, so that the product adds it for free.
        self.with_bonus = np.concatenate([self.columns, self.columns[:, :1]], axis=1)
        self.weights = np.ones((self.horizon, self.n_members, self.dimension + 1))
        self.q = np.empty((self.n_actions, self.n_members, self.n_states))

    def _plan_and_play(self):
        root, theta_hat, grams, inverses = self._fit()
        noise, psi_hat = self._reward_noise(root), self.moments @ inverses
        bonuses = (
            inverses[:, self.upper[0], self.upper[1]] * self._beta("beta_p") ** 2
        ) @ self.quadratic
        bonuses = np.sqrt(bonuses, out=bonuses).reshape(self.horizon, self.n_actions, -1)
        weights = np.add(theta_hat, noise, out=self.weights[:, :, :-1])
        for step in range(self.horizon - 1, 0, -1):
            self.with_bonus[:, -1] = bonuses[step]
            values = np.maximum.reduce(np.matmul(self.weights[step], self.with_bonus, out=self.q))
            # The clip is monotone, so it can follow the maximum and touch A times fewer numbers.
            clip = (self.horizon - step) * self.parameters["beta_clip"]
            weights[step - 1] += values.clip(-clip, clip, out=values).dot(psi_hat[step - 1])
        start_q = weights[0] @ self.columns[:, :, START_STATE].T + bonuses[0, :, START_STATE]
        values = start_q.max(axis=1)
        member = values.argmax()

        # Recomputing one member's Q costs less than taking an argmax for every member.
        bonuses += (weights[:, member] @ self.columns).transpose(1, 0, 2)
        policy = bonuses.argmax(axis=1)
        pairs = policy * self.n_states + self.all_states
        self.policy_features = self.rows.take(pairs, axis=0)
        gap = self._gap(self.policy_features, self.gaps.take(pairs + self.pair_offsets))
        self.last_length = self._hold(policy, self._movement_test(grams))
        return Plan(noise, values, member, policy, gap, self.last_length)

    def _add(self, pairs, states, totals, sign=1):
        """Many episodes among few states are summed through the counts of each (x_h, x_h')."""
        n_states, d = self.n_states, self.dimension
        if len(totals) < COUNTING_DENSITY * n_states**2:
            return super()._add(pairs, states, totals, sign)
        shifted = states + np.arange(self.horizon)[:, None] * n_states
        columns = self.policy_features.mT
        for step, (here, features) in enumerate(zip(states, self.policy_features, strict=True)):
            own, later = slice(step * d, (step + 1) * d), slice((step + 1) * d, None)
            signed, size = sign * features, (self.horizon - step - 1) * n_states
            self.targets[own] += np.bincount(here, totals, n_states) @ signed
            self.gram[own, own] += (columns[step] * np.bincount(here, None, n_states)) @ signed
            if size:
                cells = shifted[step + 1 :] + (here * size - (step + 1) * n_states)
                counts = np.bincount(cells.ravel(), None, n_states * size).reshape(n_states, size)
                by_state = (counts.astype(float).T @ signed).reshape(-1, n_states, d)
                self.moments[step] += by_state[0]
                self.gram[later, own] += (columns[step + 1 :] @ by_state).reshape(-1, d)

    def _movement_test(self, grams):
        """Return a function that says whether the sums have moved enough to end the plan.

        The trace would be no screen: it needs Λ's inverse, and passes `hold` far earlier.
        """
        ceiling, step_ceilings = ceilings((self.gram, grams), self.parameters["hold"])
        return lambda: (
            self._a_step_has_reached(step_ceilings, self._step_grams())
            or self._has_reached(ceiling)
        )

    def _hold(self, policy, has_moved):
        """Play up to the first power of two at which the data have moved, and return it.

        Eigenvalues only grow, so passing one test passes all before it, and the short blocks can be
        played as one. If that went too far, the surplus is taken out again.
        """
        self.batches, n = [], max(1, self.last_length // 4)
        self._play(policy, n)
        if not has_moved():
            while True:
                self._play(policy, n)
                n *= 2
                if has_moved():
                    return n
        played = [np.concatenate(field, axis=-1) for field in zip(*self.batches, strict=True)]
        while n > 1:
            last_block = [field[..., n // 2 : n] for field in played]
            self._add(*last_block, sign=-1)
            if not has_moved():
                self._add(*last_block)
                break
            n //= 2
        return n

    def _chooser(self, policy, n):
        pairs = policy * self.n_states + self.all_states
        if n <= SCALAR_EPISODES:
            return lambda step, state, episode: pairs.item(step, state)
        return lambda step, states: pairs[step].take(states)


class REPO(_Peer):
    """Randomised-ensemble policy optimisation, with no warm-up."""

    def __init__(self, features, psi, theta, parameters, seed):
        super().__init__(features, psi, theta, parameters, seed)
        self.by_state = np.ascontiguousarray(self.columns.transpose(2, 0, 1))
        self.gaps = self.gaps.reshape(self.horizon, self.n_actions, -1)
        self.q = np.empty((self.n_actions, self.n_members, self.n_states))
        self.odds = np.empty((self.horizon, *self.q.shape))

    def _plan_and_play(self):
        root, theta_hat, grams, inverses = self._fit()
        log_det = 2 * np.log(root.diagonal()).sum()
        if self.plans == 0 or self._is_old() or self._has_doubled(grams, log_det):
            self._start_epoch(root, grams, inverses, log_det)
        # Adding Gumbel noise and taking the largest draws from a softmax.
        member = (self.hedge_logits + self.rng.gumbel(size=self.n_members)).argmax()
        weights = theta_hat + self.noise
        values, policy = self._evaluate_members(weights, self.moments @ inverses, member)
        policy_features = policy.transpose(2, 0, 1).copy() @ self.by_state  # [S, H, d]
        gap = self._gap(policy_features.transpose(1, 0, 2), np.add.reduce(policy * self.gaps, 1))

        n = max(1, int(self.parameters["hold"] * (self.episodes - self.epoch_start)))
        self.batches = []
        self._play(policy, n)
        self.policy_weights += n * self.parameters["eta_policy"] * weights
        self.hedge_logits += n * self.parameters["eta_hedge"] * values
        return Plan(self.noise, values, member, policy, gap, n)

    def _is_old(self):
        return 4 * self.episodes >= 5 * self.epoch_start

    def _has_doubled(self, grams, log_det):
        """No direction of Λ doubles before its determinant does, and that is known already."""
        return self._a_step_has_reached(self.step_ceilings, grams) or (
            log_det >= self.doubled_log_det and self._has_reached(self.ceiling)
        )

    def _start_epoch(self, root, grams, inverses, log_det):
        noise = self._reward_noise(root)
        step_noise = self.rng.standard_normal(noise.shape) @ np.linalg.cholesky(inverses).mT
        self.noise = np.ascontiguousarray(noise + self._beta("beta_p") * step_noise)
        self.policy_weights = np.zeros(noise.shape)  # the logits are these times the features
        self.hedge_logits = np.zeros(self.n_members)
        self.epoch_start, self.doubled_log_det = self.episodes, log_det + LOG_DOUBLING
        self.ceiling, self.step_ceilings = ceilings((self.gram, grams), 1)

    def _evaluate_members(self, weights, psi_hat, member):
        """Add ψ̂V to `weights`; return every member's start value and the policy of `member`."""
        odds = np.matmul(self.policy_weights[:, None], self.columns, out=self.odds)
        odds -= np.maximum.reduce(odds, axis=1, keepdims=True)
        np.exp(odds.clip(LOGIT_FLOOR, 0.0, out=odds), out=odds)
        totals = np.add.reduce(odds, axis=1)
        for step in range(self.horizon - 1, -1, -1):
            np.matmul(weights[step], self.columns, out=self.q)
            values = np.einsum("ams,ams->ms", odds[step], self.q)
            values /= totals[step]
            if step:
                weights[step - 1] += values.dot(psi_hat[step - 1])
        return values[:, START_STATE], odds[:, :, member] / totals[:, None, member]

    def _chooser(self, policy, n):
        cuts, draws = policy[:, :-1].cumsum(axis=1), self.rng.random((self.horizon, n))
        n_states = self.n_states

        def choose_one(step, state, episode):
            action = bisect_right(cuts[step, :, state].tolist(), draws.item(step, episode))
            return action * n_states + state

        def choose_all(step, states):
            passed = cuts[step].take(states, axis=1) <= draws[step]
            return np.add.reduce(passed, dtype=np.int32) * n_states + states

        return choose_one if n <= SCALAR_EPISODES else choose_all

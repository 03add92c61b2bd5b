"""preset=auto, as docs/auto.md states it.

Both learners play blocks, as in `held`. A block's rows are (count, states, actions, sums,
squares), the last being the sum of v^2 in each segment. What a fit decides comes before the noise
is drawn, so `begin_plan` is followed by `plan`.
"""

import math

import numpy as np
from scipy.special import softmax

from tests.reference.estimators import has_grown, log_det
from tests.reference.floors import Measurements, root_log
from tests.reference.held import growth_factor
from tests.reference.outcomes import OutcomeEstimators
from tests.reference.planning import clip_bounds
from tests.reference.relsvi import EnsemblePlan
from tests.reference.repo import HedgePlan

TOP_REWARD = 0.5


class AdaptiveEstimators(OutcomeEstimators):
    """`theta`, `gram` and `variance` are those of the last fit, and `ridge_r` is its lambda."""

    def __init__(self, features, horizon, *, total_bound, ridge_r, unseen, is_table, **settings):
        super().__init__(features, horizon, **settings)
        self.unseen, self.ridges = unseen, set()
        self.is_large = is_table and self.groups * self.dimension >= 512
        self.precision, self.prior = ridge_r, total_bound / (4 * self.segments)
        self.variance, self.squares, self.segments_played = self.prior, 0.0, 0

    def observe_row(self, count, states, actions, sums, squares):
        self.observe(states, actions, sums, count)
        for segment in range(self.segments):
            if self.segment_steps(segment).start < len(actions):
                self.segments_played += count
                self.squares += squares[segment]

    def refit(self):
        due = self.precision * self.variance
        if not (self.is_large and self.ridges and 1 / 1.1 < due / self.ridge_r < 1.1):
            self.ridge_r = due
        self.ridges.add(self.ridge_r)
        self.gram, self.theta = self.reward_gram(), self.column_estimate()
        self.inverse, self.rows_fitted = np.linalg.inv(self.gram), len(self.reward_rows)
        freedom = len(self.gram) - self.ridge_r * np.trace(self.inverse)
        predicted = self.reward_rows @ self.theta.ravel()
        residuals = self.squares - 2 * predicted @ self.reward_targets
        residuals += self.reward_counts @ predicted**2
        self.variance = (self.prior + residuals) / (
            1 + self.segments_played - freedom
        ) + self.unseen

    def reward_movement(self):
        """tr(Lambda^-1 dLambda) since the last fit."""
        rows, counts = self.reward_rows[self.rows_fitted :], self.reward_counts[self.rows_fitted :]
        return counts @ ((rows @ self.inverse) * rows).sum(axis=1)


class Auto:
    def __init__(
        self,
        features,
        horizon,
        *,
        is_table,
        total_bound,
        ended_reward,
        offered,
        beta_r,
        beta_p,
        hold,
        growth,
        noise_factor,
        spread_factor,
        **settings,
    ):
        settings["unseen"] = 0.25 if noise_factor and not is_table else 0.0
        self.noise_factor, self.spread_factor = noise_factor, spread_factor
        self.measurements, self.noise_floor = Measurements(), 0.0
        self.estimators = AdaptiveEstimators(
            features, horizon, total_bound=total_bound, is_table=is_table, **settings
        )
        self.horizon, self.is_table, self.total_bound = horizon, is_table, total_bound
        self.ended_reward, self.offered = ended_reward, offered
        self.beta_r, self.beta_p, self.hold, self.growth = beta_r, beta_p, hold, growth
        self.episodes = self.plans = 0
        self.waits = []  # after each fit
        self.spreads = np.zeros((horizon, *offered.shape))  # s of the last plan

    @property
    def factor(self):
        """The root of g."""
        return growth_factor(self.episodes) if self.growth else 1.0

    @property
    def gamma(self):
        return math.ceil(self.factor**2) / self.factor

    @property
    def age(self):
        return self.episodes - self.fitted_at

    def refit(self):
        fit = self.estimators
        fit.refit()
        self.fitted_at, self.transition_grams = self.episodes, fit.transition_grams()
        cost = (fit.groups * fit.dimension) ** 3 // 40**3
        free = min(4 * fit.groups * fit.dimension, 10**6 // max(cost, 1))
        fits = max(20, self.fits_per_action * self.offered.shape[1]) if self.is_table else 20
        self.waits.append(min(max(self.episodes - free, 0) // fits, cost) if self.hold else 0)

    def count_plan(self):
        self.plans += 1
        if self.measurements.is_due(self.episodes):
            self.noise_floor = self.noise_factor * root_log(self.episodes)

    def reward_noise_scale(self):
        """The rewards' noise is this times a draw from N(0, Lambda^-1)."""
        beta_r = max(self.factor * self.beta_r, self.noise_floor)
        return beta_r * math.sqrt(self.estimators.variance)

    def observe_block(self, rows):
        episodes = sum(count for count, *_ in rows)
        assert episodes == self.block_length(), "the rows must be one whole block"
        self.episodes += episodes
        for row in rows:
            self.estimators.observe_row(*row)

    def reach(self, h):
        """L."""
        return min(self.total_bound, self.horizon - h)

    def width_per_norm(self, h, spread, norm):
        return self.beta_p * self.factor * (spread + 0.01 * self.gamma * self.reach(h) * norm)

    def arrival_values(self, h, values):
        """From V_h [m, S] to what each arrival at step h is worth, [m, arrivals]."""
        ended = np.full((len(values), values.shape[1] + 2), (self.horizon - h) * self.ended_reward)
        return np.hstack([values, ended])

    def sweep(self, noise, extra, value_of):
        """Q [m, H, S, A] with `extra(h)` added, where V_h = value_of(h, Q_h)."""
        theta = self.estimators.theta + noise
        q = np.empty((len(noise), self.horizon, *self.offered.shape))
        values = np.zeros((len(noise), len(self.offered)))
        back_up = self.table_backup if self.is_table else self.linear_backup
        spread = self.table_spread if self.is_table else self.pooled_spread
        for h in reversed(range(self.horizon)):
            later = self.arrival_values(h + 1, values)
            self.spreads[h] = spread(h, later.mean(axis=0))
            q[:, h] = back_up(h, theta[:, self.estimators.group(h)], later) + extra(h)
            values = value_of(h, q[:, h])
        return q

    def table_backup(self, h, theta, later):
        fit = self.estimators
        counts = fit.arrivals[fit.group(h)]
        worth = np.moveaxis(fit.outcome_features @ theta.T, -1, 0) + later[:, None, None]
        q = (fit.shares()[fit.group(h)] * worth).sum(axis=-1)
        reached = later[:, counts.any(axis=(0, 1))]
        best = reached.max(axis=1, initial=TOP_REWARD * (self.horizon - 1 - h))
        return np.where(counts.any(axis=2), q, TOP_REWARD + best[:, None, None])

    def linear_backup(self, h, theta, later):
        fit = self.estimators
        counts = fit.arrivals[fit.group(h)]
        mean = later @ counts.sum(axis=(0, 1)) / max(counts.sum(), 1)
        sums = np.einsum("sad,san->dn", fit.features, counts)
        weights = theta + (later - mean[:, None]) @ np.linalg.solve(fit.transition_gram(h), sums).T
        return np.einsum("sad,md->msa", fit.features, weights) + mean[:, None, None]

    def table_spread(self, h, mean_values):
        fit = self.estimators
        counts, norms = fit.arrivals[fit.group(h)], fit.uncertainty(h)
        # Columns that all arrivals of a pair share are not part of what depends on x'.
        varies = np.ptp(fit.outcome_features, axis=2).any(axis=(0, 1))
        worth = mean_values + fit.outcome_features @ (varies * fit.theta[fit.group(h)])
        spreads = np.zeros(norms.shape)
        for pair in zip(*np.nonzero(counts.any(axis=2)), strict=True):
            mean, deviation = moments(worth[pair], counts[pair])
            missed = min(self.reach(h), worth[counts > 0].max() - mean)
            spread = deviation + 3 * self.gamma * norms[pair] ** 1.5 * missed
            decade, visits = 10 ** len(str(self.episodes)), norms[pair] ** -2
            pairs = fit.groups * norms.size
            floors = (
                deviation * radius(min(1, 64 / pairs) * decade / 150 / visits),
                (1 + missed) / 2 * radius(3 * math.sqrt(decade) / pairs / visits),
            )
            spreads[pair] = self.with_floor(spread, max(floors))
        return spreads

    def with_floor(self, spread, floor):
        """The s for which beta_p sqrt(g) s is at least `spread_factor` times the floor."""
        if not self.spread_factor:
            return spread
        return max(spread, self.spread_factor * floor / (self.beta_p * self.factor))

    def pooled_spread(self, h, mean_values):
        counts = self.estimators.arrivals[self.estimators.group(h)].sum(axis=(0, 1))
        if not counts.any():
            return 0.0
        deviation = min(moments(mean_values, counts)[1], (self.horizon - 1 - h) / 2)
        span = min(np.ptp(mean_values[counts > 0]), self.horizon - 1 - h, self.total_bound)
        return self.with_floor(deviation, max(2 * deviation, span / 4) * root_log(self.episodes))


def radius(shortfall):
    return math.sqrt(2 * max(math.log(shortfall), 0))


def moments(values, counts):
    mean = counts @ values / counts.sum()
    return mean, math.sqrt(counts @ (values - mean) ** 2 / counts.sum())


class AutoRELSVI(Auto):
    fits_per_action = 2

    def __init__(self, *arguments, clip, beta_clip, lowest_reward, **settings):
        """The clip's limits are measured from `lowest_reward`, as they are from 0 elsewhere."""
        super().__init__(*arguments, **settings)
        self.clip, self.beta_clip, self.lowest_reward = clip, beta_clip, lowest_reward

    @property
    def is_due(self):
        if self.plans == 0:
            return True
        fit, before = self.estimators, self.transition_grams
        traces = np.trace(np.linalg.solve(before, fit.transition_grams() - before), 0, 1, 2)
        # One-hot traces reach `hold` exactly, hence the margin.
        return bool(max(fit.reward_movement(), *traces) >= self.hold - 1e-9)

    def block_length(self):
        return self.age or max(1, self.waits[-1])

    def begin_plan(self):
        self.count_plan()
        self.refit()

    def clipped(self, h, values):
        steps = self.horizon - h
        low, high = clip_bounds(self.clip, steps, self.beta_clip)
        return np.clip(values, low + steps * self.lowest_reward, high + steps * self.lowest_reward)

    def plan(self, start, noise):
        """`noise` is [m, G, D]."""

        def bonus(h):
            norms = self.estimators.uncertainty(h)
            widths = norms * self.width_per_norm(h, self.spreads[h], norms)
            return np.where(self.offered, widths, -np.inf)

        q = self.sweep(noise, bonus, lambda h, q: self.clipped(h, q.max(axis=-1)))
        values = q[:, 0, start].max(axis=-1)
        chosen = int(values.argmax())
        return EnsemblePlan(values, chosen, q, np.eye(q.shape[-1])[q[chosen].argmax(axis=-1)])


class AutoREPO(Auto):
    fits_per_action = 3

    def __init__(self, *arguments, eta_policy, eta_hedge, **settings):
        super().__init__(*arguments, **settings)
        self.eta_policy, self.eta_hedge = eta_policy, eta_hedge
        self.epochs = self.postponed = 0

    def block_length(self):
        return max(1, math.floor(self.hold * self.age))

    def has_moved(self):
        fit = self.estimators
        has_doubled = has_grown(log_det(fit.transition_grams()), log_det(self.transition_grams), 2)
        return bool(has_doubled.any() or fit.reward_movement() >= math.log(2) - 1e-9)

    def begin_plan(self):
        """Returns whether an epoch begins."""
        self.count_plan()
        self.new_epoch = self.epochs == 0 or self.has_moved()
        if self.new_epoch and self.epochs > 0 and self.age < self.waits[-1]:
            self.new_epoch, self.postponed = False, self.postponed + 1
        if self.new_epoch:
            self.epochs += 1
            self.refit()
        return self.new_epoch

    def transition_noise_scale(self, group):
        """A table's deviations [S, A]; with other features, the factor on N(0, Lambda_h^-1)."""
        fit = self.estimators
        spread = np.sqrt((self.spreads**2).mean(axis=0)) if fit.tied else self.spreads[group]
        if self.is_table:
            norms = fit.uncertainty(group)
            return norms * self.width_per_norm(group, spread, norms)
        # Where the last step has a group of its own, nobody records what follows it.
        is_recorded = fit.tied or group < self.horizon - 1
        transitions = fit.arrivals[group].sum() * is_recorded
        norm = math.sqrt(fit.dimension / (fit.dimension + transitions))
        return self.width_per_norm(group, spread[0, 0], norm)

    def plan(self, start, noise, member):
        """`noise` is that of the columns [m, G, D], and that of a table's pairs [m, G, S * A]."""
        of_columns, of_pairs = noise
        if self.new_epoch:
            self.summed_q = np.zeros((len(of_columns), *self.spreads.shape))
            self.summed_q += self.last_plan.q if self.epochs > 1 else 0
            self.summed_values = np.zeros(len(of_columns))
        deviation = math.sqrt(self.estimators.variance)
        logits = np.where(self.offered, self.eta_policy / deviation * self.summed_q, -np.inf)
        policies = softmax(logits, axis=-1)
        q = self.sweep(
            of_columns,
            lambda h: of_pairs[:, self.estimators.group(h)].reshape(-1, *self.offered.shape),
            lambda h, q: (policies[:, h] * q).sum(axis=-1),
        )
        self.last_plan = HedgePlan(
            policy=policies[member],
            q=q,
            values=(policies * q).sum(axis=-1)[:, 0, start],
            hedge=softmax(self.eta_hedge / deviation * self.summed_values),
            new_epoch=self.new_epoch,
        )
        return self.last_plan

    def observe_block(self, rows):
        self.summed_q += self.block_length() * self.last_plan.q
        self.summed_values += self.block_length() * self.last_plan.values
        super().observe_block(rows)

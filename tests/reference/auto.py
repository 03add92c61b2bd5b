"""preset=auto, as docs/auto.md states it.

Both learners play blocks, as in `held`. A block's rows are (count, states, actions, sums,
squares), the last being the sum of v^2 in each segment. What a fit decides comes before the noise
is drawn, so `begin_plan` is followed by `plan`.
"""

import math

import numpy as np
from scipy.special import softmax

from tests.reference.betas import Measurements, root_log
from tests.reference.estimators import has_grown, has_reached, log_det, movement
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
        unspent = self.segments_played - freedom
        self.variance = (self.prior + self.residuals()) / (1 + unspent) + self.unseen

    def residuals(self):
        """The sum of their squares over all rows so far, under the last fit."""
        predicted = self.reward_rows @ self.theta.ravel()
        explained = 2 * predicted @ self.reward_targets - self.reward_counts @ predicted**2
        return self.squares - explained

    def reward_movement(self):
        """The largest eigenvalue of Lambda^-1 dLambda since the last fit."""
        return movement(self.reward_gram_since(self.rows_fitted), self.gram)

    def reward_trace(self):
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
        self.measurements, self.betas_p = Measurements(), np.full(horizon, beta_p, float)
        self.estimators = AdaptiveEstimators(
            features, horizon, total_bound=total_bound, is_table=is_table, **settings
        )
        self.horizon, self.is_table, self.total_bound = horizon, is_table, total_bound
        self.ended_reward, self.offered = ended_reward, offered
        self.beta_r, self.beta_p, self.hold, self.growth = beta_r, beta_p, hold, growth
        self.episodes = self.plans = self.loudest = 0
        self.waits = []  # after each fit
        self.widths = np.zeros((horizon, *offered.shape))  # of the last plan

    @property
    def factor(self):
        return growth_factor(self.episodes) if self.growth else 1.0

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

    def movements(self):
        """Those of Lambda and of every Lambda_h since the last fit, [1 + G]."""
        fit = self.estimators
        return np.append(fit.reward_movement(), fit.transition_movements(self.transition_grams))

    def count_plan(self):
        self.plans += 1
        self.is_measuring = self.measurements.is_due(self.episodes) or self.growth
        if self.is_measuring:
            fit = self.estimators
            if fit.unseen and fit.groups > 1:
                mean_square = fit.residuals() / (fit.segments_played + len(fit.gram))
                self.loudest = max(self.loudest, mean_square + fit.unseen)
            self.deviation = math.sqrt(max(self.loudest, fit.variance))
            from_data = self.noise_factor * root_log(self.episodes)
            from_data *= self.deviation / math.sqrt(fit.variance)
            self.beta_r_now = max(self.factor * self.beta_r, from_data)

    def reward_noise_scale(self):
        """The rewards' noise is this times a draw from N(0, Lambda^-1)."""
        return self.beta_r_now * math.sqrt(self.estimators.variance)

    def observe_block(self, rows):
        episodes = sum(count for count, *_ in rows)
        assert episodes == self.block_length(), "the rows must be one whole block"
        self.episodes += episodes
        for row in rows:
            self.estimators.observe_row(*row)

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
        for h in reversed(range(self.horizon)):
            later = self.arrival_values(h + 1, values)
            self.measure(h, later.mean(axis=0))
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

    def measure(self, h, mean_values):
        fit = self.estimators
        self.widths[h] = self.table_widths(h, mean_values) if self.is_table else fit.uncertainty(h)
        if self.is_measuring:
            from_data = 0.0 if self.is_table else self.beta_p_from_data(h, mean_values)
            self.betas_p[h] = max(self.factor * self.beta_p, from_data)

    def table_widths(self, h, mean_values):
        fit = self.estimators
        counts = fit.arrivals[fit.group(h)]
        # Columns that all arrivals of a pair share are not part of what depends on x'.
        varies = np.ptp(fit.outcome_features, axis=2).any(axis=(0, 1))
        worth = mean_values + fit.outcome_features @ (varies * fit.theta[fit.group(h)])
        widths, tried = np.zeros(self.offered.shape), np.argwhere(counts.any(axis=2))
        step_variance = fit.variance * fit.segments / self.horizon
        for pair in map(tuple, tried):
            n, (mean, deviation) = counts[pair].sum(), moments(worth[pair], counts[pair])
            missed = min(self.total_bound, self.horizon - h, worth[counts > 0].max() - mean)
            unseen = min(self.total_bound, self.horizon - h, TOP_REWARD * (self.horizon - h) - mean)
            level = max(0.0, math.log(counts.sum() / (len(tried) * n)))
            rare = math.log(1 + math.sqrt(counts.sum()) / (len(tried) * n))
            widths[pair] = max(
                math.sqrt(2 * (deviation**2 * level + step_variance * rare) / n),
                missed * level / (n + level),
                max(unseen, 0.5) * rare / (n + rare),
            )
        return widths

    def beta_p_from_data(self, h, mean_values):
        fit = self.estimators
        seen = mean_values[fit.arrivals[fit.group(h)].any(axis=(0, 1))]
        span = min(np.ptp(seen), self.horizon - 1 - h, self.total_bound) if len(seen) else 0.0
        of_noise = self.has_bonus * self.noise_factor * self.deviation
        is_default = self.spread_factor > 0
        return is_default * (of_noise + self.spread_factor * span) * root_log(self.episodes)


def moments(values, counts):
    mean = counts @ values / counts.sum()
    return mean, math.sqrt(counts @ (values - mean) ** 2 / counts.sum())


class AutoRELSVI(Auto):
    fits_per_action, has_bonus = 2, True

    def __init__(self, *arguments, clip, beta_clip, clip_factor, lowest_reward, **settings):
        """The clip's limits are measured from `lowest_reward`, as they are from 0 elsewhere."""
        super().__init__(*arguments, **settings)
        self.clip, self.beta_clip, self.lowest_reward = clip, beta_clip, lowest_reward
        self.clip_factor, self.first_values = clip_factor, []

    @property
    def is_due(self):
        return self.plans == 0 or has_reached(self.movements(), self.hold)

    def block_length(self):
        return self.age or max(1, self.waits[-1])

    def begin_plan(self):
        self.refit()
        self.count_plan()

    def clipped(self, h, values):
        steps = self.horizon - h
        widened = self.clip_factor * self.beta_r_now / math.sqrt(self.estimators.precision)
        low, high = clip_bounds(self.clip, steps, max(self.beta_clip, widened))
        return np.clip(values, low + steps * self.lowest_reward, high + steps * self.lowest_reward)

    def plan(self, start, noise):
        """`noise` is [m, G, D]."""

        def bonus(h):
            return np.where(self.offered, self.betas_p[h] * self.widths[h], -np.inf)

        q = self.sweep(noise, bonus, lambda h, q: self.clipped(h, q.max(axis=-1)))
        values = q[:, 0, start].max(axis=-1)
        chosen = int(values.argmax())
        self.first_values.append(values[chosen])
        return EnsemblePlan(values, chosen, q, np.eye(q.shape[-1])[q[chosen].argmax(axis=-1)])


class AutoREPO(Auto):
    fits_per_action, has_bonus = 3, False

    def __init__(self, *arguments, eta_policy, eta_hedge, **settings):
        super().__init__(*arguments, **settings)
        self.eta_policy, self.eta_hedge = eta_policy, eta_hedge
        self.epochs = self.postponed = 0

    def block_length(self):
        return max(1, math.floor(self.hold * self.age))

    def has_moved(self):
        if self.hold > 0:
            return 4 * self.age >= self.fitted_at or has_reached(self.movements(), 1)
        fit = self.estimators
        has_doubled = has_grown(log_det(fit.transition_grams()), log_det(self.transition_grams), 2)
        return bool(has_doubled.any() or fit.reward_trace() >= math.log(2) - 1e-9)

    def begin_plan(self):
        """Returns whether an epoch begins."""
        self.new_epoch = self.epochs == 0 or self.has_moved()
        if self.new_epoch and self.epochs > 0 and self.age < self.waits[-1]:
            self.new_epoch, self.postponed = False, self.postponed + 1
        if self.new_epoch:
            self.epochs += 1
            self.refit()
        self.count_plan()
        return self.new_epoch

    def transition_noise_scale(self, group):
        """The factor on a table's standard normals, or else on N(0, Lambda_h^-1)."""
        steps = slice(None) if self.estimators.tied else [group]
        return math.sqrt((self.betas_p[steps] ** 2).mean())

    def plan(self, start, noise, member):
        """`noise` is that of the columns [m, G, D], and that of a table's pairs [m, G, S * A]."""
        of_columns, of_pairs = noise
        if self.new_epoch:
            self.summed_q = np.zeros((len(of_columns), *self.widths.shape))
            self.summed_q += self.last_plan.q if self.epochs > 1 else 0
            self.summed_values = np.zeros(len(of_columns))
            self.drawn_widths = self.widths.copy()  # of the last plan, and kept for the epoch
        deviation = math.sqrt(self.estimators.variance)
        logits = np.where(self.offered, self.eta_policy / deviation * self.summed_q, -np.inf)
        policies = softmax(logits, axis=-1)
        of_pairs = of_pairs.reshape(len(of_pairs), -1, *self.offered.shape)
        q = self.sweep(
            of_columns,
            lambda h: of_pairs[:, self.estimators.group(h)] * self.drawn_widths[h],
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

"""REPO: each member improves its own policy on fixed noise, and Hedge chooses among them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_softmax

from tests.reference.estimators import Estimators, has_grown, has_reached, log_det, movement
from tests.reference.planning import greedy_plan, offered_mask, with_ended


class HedgePlan(NamedTuple):
    policy: np.ndarray  # [H, S, A]
    q: np.ndarray  # [m, H, S, A]; in the warm-up, the explorer's unclipped [H, S, A]
    values: np.ndarray | None = None  # every member's start value, [m]
    hedge: np.ndarray | None = None  # every member's probability, [m]
    new_epoch: bool = False
    warming_up: bool = False


class REPO:
    def __init__(
        self,
        features,
        horizon,
        *,
        eta_o,
        eta_x,
        ridge_r,
        ridge_p,
        tabular=False,
        warmup=0,
        known_threshold=0.5,
        beta_p=0.0,
        warm_start=False,
        clipped_values=False,
        tied=False,
        segments=1,
        ended_reward=0.0,
        offered=None,
    ):
        """`beta_p` is the warm-up's bonus; afterwards it acts only through the noise."""
        self.estimators = Estimators(
            features, horizon, ridge_r=ridge_r, ridge_p=ridge_p, tied=tied, segments=segments
        )
        self.horizon, self.eta_o, self.eta_x, self.tabular = horizon, eta_o, eta_x, tabular
        self.warmup, self.known_threshold, self.beta_p = warmup, known_threshold, beta_p
        self.ended_reward, self.offered = ended_reward, offered_mask(features, offered)
        self.known = np.ones((horizon, len(features)), bool)
        self.warm_start, self.clipped_values = warm_start, clipped_values
        self.episodes = self.epochs = 0
        self.is_held = False  # `HeldREPO` sets it

    def noise_covariance(self, beta_r, beta_p):
        fit = self.estimators
        reward_part = np.linalg.inv(fit.reward_gram())
        transition_part = np.linalg.inv(block_diag(*fit.transition_grams()))
        return beta_r**2 * reward_part + beta_p**2 * transition_part

    def plan(self, start, noise, member):
        """Play `member`. `noise` [m, G, d] is adopted only if an epoch starts."""
        if self.warming_up():
            return self.explore(start)
        new_epoch = self.epoch_is_due()
        if new_epoch:
            self.start_epoch(noise)
        policies = np.exp(self.log_policies)
        thetas = self.estimators.reward_estimate() + self.noise
        q = np.array([self.evaluate(*pair) for pair in zip(policies, thetas, strict=True)])
        values = (policies * q).sum(axis=-1)[:, 0, start]
        bound = self.horizon if self.clipped_values else np.inf
        self.last_plan = HedgePlan(
            policy=policies[member],
            q=np.where(self.offered, q, -np.inf),
            values=np.clip(values, -bound, bound),
            hedge=np.exp(self.log_hedge),
            new_epoch=new_epoch,
        )
        return self.last_plan

    def observe(self, states, actions, sums):
        self.observe_block([(1, states, actions, sums)])

    def observe_block(self, rows):
        """Take the (count, states, actions, sums) of all the episodes that one plan played."""
        episodes = sum(count for count, *_ in rows)
        if not self.warming_up():
            self.improve(self.last_plan, episodes)
        for count, *episode in rows:
            self.estimators.observe(*episode, count)
        self.episodes += episodes
        if self.episodes == self.warmup:
            self.known = np.array([self.known_states(h) for h in range(self.horizon)])

    def evaluate(self, policy, theta):
        """Q [H, S, A] of one member's policy; it is 0 in the states that are not known."""
        fit = self.estimators
        q = np.empty_like(policy)
        values = np.zeros(fit.n_states + 1)
        for h in reversed(range(self.horizon)):
            rewards = fit.features @ theta[fit.group(h)]
            q[h] = self.known[h, :, None] * (rewards + self.expected_next(h, values))
            values = (policy[h] * q[h]).sum(axis=1)
            if self.clipped_values:
                values = np.clip(values, h - self.horizon, self.horizon - h)
            values = with_ended(values, self.horizon - h, self.ended_reward)
        return q

    def expected_next(self, h, next_values):
        fit = self.estimators
        if self.tabular:
            return fit.empirical_transitions(h) @ next_values
        return fit.features @ fit.transition_estimate(h, next_values)

    def improve(self, plan, episodes):
        q = np.where(self.offered, plan.q, 0)  # eta_o may be 0, and 0 * inf is not a number
        self.log_policies = log_softmax(self.log_policies + episodes * self.eta_o * q, axis=-1)
        self.log_hedge = log_softmax(self.log_hedge + episodes * self.eta_x * plan.values)

    def log_dets(self):
        fit = self.estimators
        return np.append(log_det(fit.reward_gram()), log_det(fit.transition_grams()))

    def movements(self):
        """Those of Lambda and of every Lambda_h since the epoch began, [1 + G]."""
        fit = self.estimators
        of_rewards = movement(fit.reward_gram() - self.epoch_reward_gram, self.epoch_reward_gram)
        return np.append(of_rewards, fit.transition_movements(self.epoch_transition_grams))

    def epoch_is_due(self):
        """Unheld, an epoch ends when a determinant has doubled. Held, it ends when some direction
        has, or when the episodes since the warm-up have grown by a quarter.
        """
        if self.epochs == 0:
            return True
        if self.is_held:
            is_old = self.episodes - self.warmup >= 1.25 * (self.epoch_start - self.warmup)
            return is_old or has_reached(self.movements(), 1)
        return bool(has_grown(self.log_dets(), self.epoch_log_dets, 2).any())

    def start_epoch(self, noise):
        self.epochs += 1
        self.epoch_start, self.epoch_log_dets = self.episodes, self.log_dets()
        self.epoch_reward_gram = self.estimators.reward_gram()
        self.epoch_transition_grams = self.estimators.transition_grams()
        self.noise = np.array(noise)
        uniform = log_softmax(np.where(self.offered, 0, -np.inf), axis=-1)
        self.log_policies = np.tile(uniform, (len(noise), self.horizon, 1, 1))
        if self.warm_start and self.epochs > 1:
            self.log_policies = log_softmax(self.eta_o * self.last_plan.q, axis=-1)
        self.log_hedge = log_softmax(np.zeros(len(noise)))

    def warming_up(self):
        return self.episodes < self.warmup

    def explore(self, start):
        """Optimistic value iteration in which the uncertainty is the reward as well."""

        def backup(h, next_values):
            reward_and_bonus = (1 + self.beta_p) * self.estimators.uncertainty(h)
            return reward_and_bonus + self.expected_next(h, next_values)

        plan = greedy_plan(backup, self.horizon, start, self.offered, clip="tight")
        return HedgePlan(plan.policy, plan.q, warming_up=True)

    def known_states(self, h):
        certain = self.estimators.uncertainty(h) <= self.known_threshold
        return certain.all(axis=1, where=self.offered)

"""Held plans: one policy plays a whole block of episodes.

For each block: call `plan` if `is_due`, play `block_length()` episodes, and hand them all to
`observe_block` as rows (count, states, actions, sums). Noise is handed in as always, so it is the
caller who draws it with betas times `factor`.
"""

import math

import numpy as np

from tests.reference.estimators import gram_matrix
from tests.reference.ucbvi_ts import UCBVITS


def growth_factor(episodes):
    return math.sqrt(max(1, math.log(max(episodes, 1)) / 7))


class Hold:
    """One plan of value iteration, and how far the data have moved since it was made."""

    def __init__(self, estimators, hold, uncertainty):
        fit = self.estimators = estimators
        self.hold, self.episodes = hold, 0
        self.reward_gram, self.first_row = fit.reward_gram(), len(fit.reward_rows)
        width = {
            "ridge": fit.uncertainty,
            "counts": fit.count_uncertainty,
            "none": lambda h: np.zeros((fit.n_states, fit.n_actions)),
        }[uncertainty]
        self.variances = np.array([width(h) ** 2 for h in range(fit.groups)])
        self.first_visits = self.visits()

    def visits(self):
        return np.array([self.estimators.visits(h) for h in range(self.estimators.groups)])

    def traces(self):
        """tr(Lambda^-1 dLambda) of the rewards, then of each group of transitions: [1 + G]."""
        fit, new = self.estimators, slice(self.first_row, None)
        added = gram_matrix(fit.reward_rows[new], 0, fit.reward_counts[new])
        transitions = ((self.visits() - self.first_visits) * self.variances).sum(axis=(1, 2))
        return np.append(np.trace(np.linalg.solve(self.reward_gram, added)), transitions)

    def is_over(self):
        """One-hot traces reach `hold` exactly, hence the margin."""
        return self.episodes > 0 and bool(self.traces().max() >= self.hold - 1e-9)

    def block_length(self):
        return max(1, self.episodes)


class Held:
    def __init__(self, learner, hold, growth):
        self.learner, self.hold, self.growth = learner, hold, growth
        self.episodes = self.plans = 0
        self.current = None  # the Hold of the last greedy plan

    @property
    def factor(self):
        return growth_factor(self.episodes) if self.growth else 1.0

    @property
    def is_due(self):
        return self.current is None or self.current.is_over()

    def count_block(self, rows):
        episodes = sum(count for count, *_ in rows)
        assert episodes == self.block_length(), "the rows must be one whole block"
        self.episodes += episodes
        if self.current is not None:
            self.current.episodes += episodes


class HeldValueIteration(Held):
    """Wraps RELSVI, UCBVITS or a per-step learner, and keeps its own betas grown."""

    def __init__(self, learner, hold, growth, uncertainty="ridge"):
        """The transitions' `uncertainty` is "ridge", "counts", or "none" for a known model."""
        super().__init__(learner, hold, growth)
        self.uncertainty = uncertainty
        self.betas = {k: v for k, v in vars(learner).items() if k in ("beta_r", "beta_p")}

    def plan(self, *arguments, **options):
        self.plans += 1
        self.current = Hold(self.learner.estimators, self.hold, self.uncertainty)
        return self.learner.plan(*arguments, **options)

    def block_length(self):
        return self.current.block_length()

    def observe_block(self, rows):
        self.count_block(rows)
        # UCBVI-TS tests its determinant once a block, or the order of the rows would matter.
        publishes = isinstance(self.learner, UCBVITS)
        observer = self.learner.estimators if publishes else self.learner
        for count, *episode in rows:
            observer.observe(*episode, count)
        if publishes:
            self.learner.refresh()
        # Not left to `plan`, since PSRL's posterior is asked for before it.
        for name, beta in self.betas.items():
            setattr(self.learner, name, beta * self.factor)


class HeldREPO(Held):
    """After the warm-up every block has a plan. `factor` matters only where an epoch starts."""

    def plan(self, start, noise, member):
        self.plans += 1
        plan = self.learner.plan(start, noise, member)
        if plan.warming_up:
            self.current = Hold(self.learner.estimators, self.hold, "ridge")
        if plan.new_epoch:
            self.epoch_start = self.episodes
        return plan

    def block_length(self):
        if self.learner.warming_up():
            return min(self.current.block_length(), self.learner.warmup - self.episodes)
        return max(1, math.floor(self.hold * (self.episodes - self.epoch_start)))

    def observe_block(self, rows):
        self.count_block(rows)
        self.learner.observe_block(rows)
        if not self.learner.warming_up():
            self.current = None

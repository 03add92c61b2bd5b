"""Held plans: one policy plays a whole block of episodes.

For each block: call `plan` if `is_due`, play `block_length()` episodes, and hand them all to
`observe_block` as rows (count, states, actions, sums). Noise is handed in as always, so it is the
caller who draws it with betas times `factor`.
"""

import math

import numpy as np

from tests.reference.estimators import count_movement, has_reached, movement
from tests.reference.ucbvi_ts import UCBVITS


def growth_factor(episodes):
    return math.sqrt(max(1, math.log(max(episodes, 1)) / 7))


class Hold:
    """One plan of value iteration, and how far the data have moved since it was made."""

    def __init__(self, estimators, hold, uncertainty):
        fit = self.estimators = estimators
        self.hold, self.uncertainty, self.episodes = hold, uncertainty, 0
        self.reward_gram, self.first_row = fit.reward_gram(), len(fit.reward_rows)
        self.transition_grams, self.first_visits = fit.transition_grams(), self.visits()

    def visits(self):
        return np.array([self.estimators.visits(h) for h in range(self.estimators.groups)])

    def transition_movements(self):
        if self.uncertainty == "ridge":
            return self.estimators.transition_movements(self.transition_grams)
        if self.uncertainty == "counts":
            pairs = zip(self.visits(), self.first_visits, strict=True)
            return [count_movement(now - first, first) for now, first in pairs]
        assert self.uncertainty == "none"
        return []

    def movements(self):
        """The largest eigenvalue of Lambda^-1 dLambda: the rewards', then each learnt group's."""
        added = self.estimators.reward_gram_since(self.first_row)
        return np.append(movement(added, self.reward_gram), self.transition_movements())

    def is_over(self):
        return self.episodes > 0 and has_reached(self.movements(), self.hold)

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
        """The transitions' `uncertainty` is "ridge", "counts" (no ridge) or "none" (known)."""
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

    def __init__(self, learner, hold, growth):
        super().__init__(learner, hold, growth)
        learner.is_held = hold > 0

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

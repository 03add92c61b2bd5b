"""Plain NumPy learners that count, on a table that is the same at every step.

The pair (s, a) has the index a * S + s. Pairs share their counts between steps only if tied.
"""

import math
from bisect import bisect_right

import numpy as np
from scipy.special import expit

from bench.peers.common import LOGIT_FLOOR, START_STATE
from bench.peers.numpy_common import action_sampler, potter_step
from bench.peers.plain import Counts, Logistic, Ridge, Run, back_up, new_rng


class TableRun(Run):
    """The simulator of transitions [S, A, S] and mean rewards [S, A]."""

    def __init__(self, transitions, rewards, horizon, parameters, seed):
        self.parameters, self.rng = parameters, new_rng(seed)
        self.horizon, (self.n_states, self.n_actions) = horizon, rewards.shape
        self.n_pairs, self.all_states = rewards.size, np.arange(self.n_states)
        self.first_cells = np.arange(horizon) * self.n_pairs
        self.transitions = transitions.transpose(1, 0, 2).reshape(self.n_pairs, -1)
        self.rewards = rewards.T.ravel()
        self.thresholds = self.transitions.cumsum(axis=1)[:, :-1].tolist()
        # The reward is one more column, whose value is 1, so that a backup is a single product.
        self.outcomes = np.column_stack([self.transitions, self.rewards])
        self.final_values = np.append(np.zeros(self.n_states), 1.0)
        q = np.tile(self.rewards, (horizon, 1))
        q = back_up(q, [self.transitions] * horizon, self.n_states)
        self.optimal_value = q[0, :, START_STATE].max()
        self._prepare()

    def _prepare(self):
        """Set up the learner."""

    def _roll_out(self, choose_action):
        """Return an episode's pairs and next states."""
        state, pairs, next_states = START_STATE, [], []
        for step, draw in enumerate(self.rng.random(self.horizon).tolist()):
            pairs.append(pair := choose_action(step, state) * self.n_states + state)
            next_states.append(state := bisect_right(self.thresholds[pair], draw))
        return np.array(pairs), np.array(next_states)

    def _draw_rewards(self, pairs):
        return self.rng.random(self.horizon) < self.rewards[pairs]

    def _regret(self, actions):
        values = self.final_values.copy()
        for outcomes in self.outcomes.take(actions[::-1] * self.n_states + self.all_states, 0):
            values[:-1] = outcomes.dot(values)
        return self.optimal_value - values[START_STATE]

    def _mixed_regret(self, policy):
        """The regret of probabilities [H, A, S]."""
        values = self.final_values.copy()
        for chances in policy[::-1]:
            q = self.outcomes.dot(values).reshape(chances.shape)
            np.add.reduce(chances * q, out=values[:-1])
        return self.optimal_value - values[START_STATE]


class Uniform(TableRun):
    """Its policy never changes, so it is evaluated once."""

    def _prepare(self):
        self.policy = np.full((self.horizon, self.n_actions, self.n_states), 1 / self.n_actions)
        self.regret = self._mixed_regret(self.policy)

    def play_episode(self):
        actions = (self.rng.random(self.horizon) * self.n_actions).astype(int).tolist()
        self._roll_out(lambda step, _: actions[step])
        return self.regret


class UCBVI(TableRun):
    def _prepare(self):
        cells = self.horizon * self.n_pairs
        self.seen, self.reward_sums = Counts(cells, self.n_states), np.zeros(cells)
        self.p_hat = list(self.seen.p_hat.reshape(self.horizon, self.n_pairs, -1))
        self.hopes = np.full(cells, np.inf)

    def play_episode(self):
        q = self.hopes.reshape(self.horizon, -1).copy()
        policy = back_up(q, self.p_hat, self.n_states, highest=1.0).argmax(axis=1)
        pairs, next_states = self._roll_out(policy.item)
        visits = self.seen.add(cells := pairs + self.first_cells, next_states)
        self.reward_sums[cells] = sums = self.reward_sums[cells] + self._draw_rewards(pairs)
        self.hopes[cells] = sums / visits + self.parameters["beta_p"] / np.sqrt(visits)
        return self._regret(policy)


class PSRL(TableRun):
    def _prepare(self):
        shape = self.horizon, self.n_pairs
        self.dirichlet = np.full((*shape, self.n_states), self.parameters["prior"] / self.n_states)
        # Each pair begins with one imagined reward of ½.
        self.visits, self.reward_sums = np.ones(shape), np.full(shape, 0.5)
        self.steps, self.ones = np.arange(self.horizon), np.ones(self.n_states)

    def play_episode(self):
        transitions = self.rng.standard_gamma(self.dirichlet[:-1])  # nothing follows the last step
        transitions /= (transitions @ self.ones)[..., None]
        noise = self.rng.normal(0.0, self.parameters["beta_r"], self.visits.shape)
        q = (self.reward_sums + noise * np.sqrt(self.visits)) / self.visits
        policy = back_up(q, transitions, self.n_states).argmax(axis=1)
        pairs, next_states = self._roll_out(policy.item)
        self.dirichlet[self.steps, pairs, next_states] += 1.0
        self.visits[self.steps, pairs] += 1.0
        self.reward_sums[self.steps, pairs] += self._draw_rewards(pairs)
        return self._regret(policy)


class UCBVITS(TableRun):
    def _prepare(self):
        self.seen, self.fit = Counts(self.n_pairs, self.n_states), self._new_fit()
        # P̂ gives an untried pair no future, so its bonus is all that one could pay.
        self.bonus = np.full(self.n_pairs, float(self.horizon))
        self.q = np.empty((self.horizon, self.n_pairs))

    def _new_fit(self):
        return Ridge(self.n_pairs, self.parameters["ridge_r"])

    def _learn_rewards(self, pairs):
        self.fit.add_visits(pairs, np.count_nonzero(self._draw_rewards(pairs)))

    def play_episode(self):
        noise = self.fit.noise(self.rng, self.parameters["beta_r"])
        self.q[:] = self.fit.estimate + noise + self.bonus
        policy = back_up(self.q, [self.seen.p_hat] * self.horizon, self.n_states).argmax(axis=1)
        pairs, next_states = self._roll_out(policy.item)
        self.bonus[pairs] = self.parameters["beta_p"] / np.sqrt(self.seen.add(pairs, next_states))
        self._learn_rewards(pairs)
        return self._regret(policy)


class SegTS(UCBVITS):
    def _new_fit(self):
        return Logistic(self.n_pairs)

    def _learn_rewards(self, pairs):
        visits = np.bincount(pairs, minlength=self.n_pairs).astype(float)
        self.fit.add(visits, self.rng.logistic() < visits.dot(self.rewards))


class UPO(TableRun):
    """Its transitions are unknown, but its start is known, which spares it one interval."""

    def _prepare(self):
        cells = self.horizon * self.n_pairs
        self.seen, self.episodes = Counts(cells, self.n_states), 0
        self.losses = np.zeros((self.horizon, self.n_actions, self.n_states))
        # Each has the lower ends and then the upper ends, so that one product moves both.
        self.ends = np.zeros((self.horizon, 2, self.n_pairs, self.n_states))
        self.ends[:, 1] = 1.0
        self.occupancies = np.empty((self.horizon, 2, self.n_actions, self.n_states))
        self.start = np.eye(self.n_states)[START_STATE]
        self.slack = np.ones((self.horizon, self.n_pairs, self.n_states))
        self.spare_mass = np.ones((self.horizon, self.n_pairs, 1))
        self.steps = np.arange(self.horizon)

    def play_episode(self):
        horizon, self.episodes = self.horizon, self.episodes + 1
        scale = (horizon * math.sqrt(self.n_pairs) + horizon**2) * math.sqrt(self.episodes)
        eta = self.parameters["eta_policy"] / scale
        gamma = 2 * horizon * eta
        logits = eta * (self.losses.min(axis=1, keepdims=True) - self.losses)
        policy = np.exp(np.maximum(logits, LOGIT_FLOOR))
        policy /= policy.sum(axis=1, keepdims=True)
        low, high = self._occupancy_bounds(policy)
        divisors = high + gamma
        own_bonuses = horizon * (policy * (3 * gamma + high - low) / divisors).sum(axis=1)
        self.losses -= self._bonuses_to_go(policy, own_bonuses)

        pairs, next_states = self._roll_out(action_sampler(self.rng, policy))
        loss, cells = horizon - self._draw_rewards(pairs).sum(), pairs + self.first_cells
        self.losses.ravel()[cells] += loss / divisors.take(cells)
        self._narrow_intervals(pairs, cells, self.seen.add(cells, next_states)[:, None])
        return self._mixed_regret(policy)

    def _occupancy_bounds(self, policy):
        masses = self.start
        for occupancy, chances, ends in zip(self.occupancies, policy, self.ends, strict=True):
            np.multiply(masses, chances, out=occupancy)
            masses = np.minimum(occupancy.reshape(2, 1, -1) @ ends, 1.0)
        return self.occupancies.swapaxes(0, 1)

    def _bonuses_to_go(self, policy, own_bonuses):
        bonuses = np.repeat(own_bonuses[:, None], self.n_actions, axis=1)
        for step in range(self.horizon - 2, -1, -1):
            values = np.add.reduce(policy[step + 1] * bonuses[step + 1])
            # The spare mass fills the best states first. So each rise from one sorted value to the
            # next is earned by as much of it as fits into the states that are that good.
            levels = np.sort(values)
            filled = np.minimum(
                self.slack[step] @ (values[:, None] >= levels), self.spare_mass[step]
            )
            levels[1:] -= levels[:-1]
            largest_means = self.ends[step, 0].dot(values) + filled.dot(levels)
            bonuses[step] += largest_means.reshape(self.n_actions, -1)
        return bonuses

    def _narrow_intervals(self, pairs, cells, visits):
        events = self.horizon * self.n_pairs * self.n_states / self.parameters["delta"]
        level, p_hat = np.log(events * (1 + visits)) / visits, self.seen.p_hat.take(cells, 0)
        width = self.parameters["beta_p"] * (np.sqrt(2 * level * p_hat) + 7 / 3 * level)
        self.ends[self.steps, 0, pairs] = lower = np.maximum(p_hat - width, 0.0)
        self.ends[self.steps, 1, pairs] = upper = np.minimum(p_hat + width, 1.0)
        self.slack[self.steps, pairs] = upper - lower
        self.spare_mass[self.steps, pairs] = 1 - lower.sum(axis=1, keepdims=True)


class _LabelRun(TableRun):
    """Learning from one label an episode, with regret taken over the tree of histories.

    The tree has only histories from the start state. A level's latest pair is its leading axis.
    """

    def _prepare(self):
        starting = np.arange(self.n_actions) * self.n_states + START_STATE
        self.level_pairs = [starting, *[np.arange(self.n_pairs)] * (self.horizon - 1)]
        totals = self._path_sums(np.tile(self.rewards, (self.horizon, 1)))
        self.chances = expit(self.parameters["scale"] * (totals - self.parameters["offset"]))
        no_bonus = np.zeros((self.horizon, self.n_pairs))
        best = self._back_up_tree(self.chances, [self.transitions] * self.horizon, no_bonus)
        self.optimal_value = best[0].max()

        cells = self.horizon * self.n_pairs
        self.seen, self.logistic = Counts(cells, self.n_states), Logistic(cells)
        self.p_hat = list(self.seen.p_hat.reshape(self.horizon, self.n_pairs, -1))
        self.gram = Ridge(cells, self.parameters["ridge_r"])
        self.bonus = np.full(no_bonus.shape, float(self.parameters["beta_p"]))

    def _path_sums(self, terms):
        sums = terms[0, self.level_pairs[0]]
        for later in terms[1:]:
            sums = np.add.outer(later, sums).ravel()
        return sums

    def _back_up_tree(self, scores, transitions, bonus):
        """Return each step's Q [A, states, histories]."""
        q = [scores.reshape(len(self.level_pairs[-1]), -1) + bonus[-1, self.level_pairs[-1], None]]
        for step in range(self.horizon - 2, -1, -1):
            pairs = self.level_pairs[step]
            values = np.maximum.reduce(q[0].reshape(self.n_actions, self.n_states, len(pairs), -1))
            means = np.vecmat(transitions[step][pairs], values.swapaxes(0, 1))
            q.insert(0, means + bonus[step, pairs, None])
        sizes = [len(pairs) // self.n_actions for pairs in self.level_pairs]
        return [level.reshape(self.n_actions, n, -1) for level, n in zip(q, sizes, strict=True)]

    def _play(self, actions_after):
        """`actions_after(step, histories)` gives actions that broadcast to [S, histories].

        Evaluation follows only the S^(H − 1) histories that the policy can reach. One of them,
        drawn by its probability, is the episode.
        """
        histories = actions_after(0, [0])[START_STATE]
        pairs, reach, size = histories * self.n_states + START_STATE, 1.0, self.n_actions
        for step in range(1, self.horizon):
            reach = (self.transitions.take(pairs, 0).T * reach).ravel()
            pairs = actions_after(step, histories) * self.n_states + self.all_states[:, None]
            later = pairs * size + histories
            pairs = np.broadcast_to(pairs, later.shape).ravel()
            histories, size = later.ravel(), size * self.n_pairs
        drawn = reach.cumsum()[:-1].searchsorted(self.rng.random(), "right")
        self._observe(histories.item(drawn))
        return self.optimal_value - reach.dot(self.chances[histories])

    def _observe(self, history):
        label = self.rng.random() < self.chances[history]
        history, first_action = divmod(history, self.n_actions)
        later = [history // self.n_pairs**step % self.n_pairs for step in range(self.horizon - 1)]
        pairs = np.array([first_action * self.n_states + START_STATE, *later])
        visits = self.seen.add(cells := pairs + self.first_cells, pairs[1:] % self.n_states)
        self.bonus.ravel()[cells] = self.parameters["beta_p"] / np.sqrt(visits)
        row = np.zeros(self.bonus.size)
        row[cells] = 1.0
        self.logistic.add(row, label)
        self._add_to_gram(row)


class LabelTS(_LabelRun):
    def _add_to_gram(self, row):
        potter_step(self.gram.root, row.dot(self.gram.root))

    def play_episode(self):
        weights = self.logistic.estimate + self.gram.noise(self.rng, self.parameters["beta_r"])
        q = weights.reshape(self.bonus.shape) + self.bonus
        policy = back_up(q, self.p_hat, self.n_states).argmax(axis=1)
        return self._play(lambda step, _: policy[step, :, None])


class LabelUCBVI(_LabelRun):
    def _prepare(self):
        super()._prepare()
        self.seen.p_hat[:] = 1 / self.n_states
        lengths = self.horizon / self.parameters["ridge_r"]
        self.squared_widths = np.full(len(self.chances), lengths)

    def _add_to_gram(self, row):
        # Σ⁻¹ loses u uᵀ, so each trajectory's squared width loses the square of its sum of u.
        direction, growth = potter_step(self.gram.root, row.dot(self.gram.root))
        losses = self._path_sums(direction.reshape(self.bonus.shape) / math.sqrt(growth))
        self.squared_widths -= np.square(losses, out=losses)

    def play_episode(self):
        # The odds against a label are a product over the steps, so no leaf needs an exponential.
        factors = np.exp(-self.logistic.estimate).reshape(self.bonus.shape)
        odds = factors[0, self.level_pairs[0]]
        for later in factors[1:]:
            odds = np.multiply.outer(later, odds).ravel()
        scores = np.sqrt(self.squared_widths)
        scores *= self.parameters["beta_r"]
        scores += np.reciprocal(np.add(odds, 1.0, out=odds), out=odds)
        q = self._back_up_tree(np.minimum(scores, 1.0, out=scores), self.p_hat, self.bonus)
        return self._play(lambda step, histories: q[step].take(histories, 2).argmax(axis=0))

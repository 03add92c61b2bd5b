"""Plain NumPy for a user's own code and data: RE-LSVI agents, a learner's loop, and a log's fit.

The agents check none of their input. A pair (s, a) has the index a * S + s.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, cholesky, solve_triangular

from bench.peers.common import START_STATE
from bench.peers.numpy_common import draw_normals, potter_step
from bench.peers.plain import Counts, Ridge, add_outer_products, back_up, new_rng
from bench.peers.plain_tables import TableRun

MEMBERS, BETA_R, BETA_P, BETA_CLIP = 27, 0.3, 0.3, 10.0

# Within either limit, a dense product of the episodes' counts beats a sparse one.
_MOST_DENSE_COLUMNS, _MOST_DENSE_ENTRIES = 64, 100_000


def visit_counts(cells, lengths, n_cells):
    """Return X [episodes, cells] and XᵀX, from the episodes' cells one after another."""
    if n_cells > _MOST_DENSE_COLUMNS and len(lengths) * n_cells > _MOST_DENSE_ENTRIES:
        starts = np.append(0, np.cumsum(lengths))
        rows = sparse.csr_array((np.ones(len(cells)), cells, starts), (len(lengths), n_cells))
        return rows, (rows.T @ rows).toarray()
    places = np.repeat(np.arange(len(lengths)) * n_cells, lengths) + cells
    rows = np.bincount(places, minlength=len(lengths) * n_cells).reshape(-1, n_cells).astype(float)
    return rows, rows.T @ rows


class TableAgent:
    """Plans in every episode. It also serves as the learner of an `abfsim.PythonLearner`."""

    def __init__(self, n_states, n_actions, horizon, seed, tied):
        self.n_states, self.horizon, self.rng = n_states, horizon, new_rng(seed)
        n_pairs, groups = n_states * n_actions, 1 if tied else horizon
        self.first_cells = np.arange(horizon) % groups * n_pairs
        self.seen = Counts(groups * n_pairs, n_states)
        self.p_hat = list(self.seen.p_hat.reshape(groups, n_pairs, -1)) * (horizon // groups)
        self.bonus = np.full(groups * n_pairs, float(horizon))
        self.q = np.empty((horizon, n_pairs, MEMBERS))
        self.fit, self.actions = Ridge(groups * n_pairs, ridge=horizon), None

    def _draw_rewards(self):
        normals = draw_normals(self.rng, (len(self.bonus), MEMBERS), BETA_R)
        return self.fit.root @ normals + self.fit.estimate[:, None]

    def policy(self, initial_state):
        if self.actions is None:
            self.q[:] = (self._draw_rewards() + self.bonus[:, None]).reshape(-1, *self.q.shape[1:])
            q = back_up(self.q, self.p_hat, self.n_states, -BETA_CLIP, BETA_CLIP)
            member = np.maximum.reduce(q[0, :, initial_state]).argmax()
            self.actions = q[..., member].argmax(axis=1)
        return self.actions

    def act(self, step, state):
        return (self.actions if step else self.policy(state)).item(step, state)

    def observe(self, states, actions, total_reward, ended=False):
        states, steps = np.asarray(states), len(actions)
        cells = np.asarray(actions) * self.n_states + states[:-1] + self.first_cells[:steps]
        visits = self.seen.add(cells, states[1 : steps + 1 - ended])
        self.bonus[cells] = BETA_P / np.sqrt(visits)
        self.fit.add_visits(cells, total_reward)
        self.actions = None


class HeldTableAgent(TableAgent):
    """The counterpart of preset=auto, which is tied and holds its plans.

    It counts its episodes in blocks of 1, 1, 2, 4, …, and plans again after the block in which
    some pair's visits have doubled. Its rewards are those of pairs, and its bonus is β_p/√n.
    """

    def __init__(self, n_states, n_actions, horizon, seed):
        super().__init__(n_states, n_actions, horizon, seed, tied=True)
        n_pairs = len(self.bonus)
        self.gram, self.moments = np.eye(n_pairs), np.zeros(n_pairs)
        self.planned_visits, self.age, self.block = np.zeros(n_pairs), 0, []

    def _draw_rewards(self):
        upper = cholesky(self.gram, check_finite=False)
        estimate = cho_solve((upper, False), self.moments, check_finite=False)
        normals = draw_normals(self.rng, (len(estimate), MEMBERS), BETA_R)
        return solve_triangular(upper, normals, check_finite=False) + estimate[:, None]

    def observe(self, states, actions, total_reward, ended=False):
        self.block.append((states, actions, total_reward, ended))
        self.age += 1
        if self.age.bit_count() > 1:
            return
        self._count_block()
        visits = self.seen.visits
        if (visits >= np.maximum(2 * self.planned_visits, 1)).any():
            divisors = np.maximum(visits, 1)
            np.divide(self.seen.counts, divisors[:, None], out=self.seen.p_hat)
            self.bonus = np.where(visits > 0, BETA_P / np.sqrt(divisors), self.horizon)
            self.planned_visits, self.age, self.actions = visits.copy(), 0, None

    def _count_block(self):
        (paths, choices, totals, ended), self.block = zip(*self.block, strict=True), []
        lengths = np.array([len(actions) for actions in choices])
        pairs = np.array([action for actions in choices for action in actions]) * self.n_states
        states = np.array([state for path in paths for state in path])
        lasts = np.cumsum(lengths + 1) - 1
        is_acted_in = np.ones(len(states), bool)
        is_acted_in[lasts] = False
        pairs += states[is_acted_in]
        goes_on = np.ones(len(pairs))
        goes_on[np.cumsum(lengths) - 1] -= ended
        np.add.at(self.seen.visits, pairs, 1.0)
        outcomes = pairs * self.n_states + states[1:][is_acted_in[:-1]]
        np.add.at(self.seen.counts.ravel(), outcomes, goes_on)
        rows, gram = visit_counts(pairs, lengths, len(self.gram))
        self.gram += gram
        self.moments += rows.T @ np.array(totals, float)


class FunctionAgent:
    """Untied, on a function from a state to features [A, d]. It stores every next state.

    It keeps the features that it acted on, so it can observe only whole episodes that it played.
    """

    def __init__(self, function, n_actions, dim, horizon, episodes, seed):
        self.function, self.horizon, self.rng = function, horizon, new_rng(seed)
        self.fit, self.episodes = Ridge(horizon * dim, ridge=horizon), 0
        self.inverses = np.tile(np.eye(dim), (horizon, 1, 1))
        self.met = np.empty((horizon, n_actions, episodes + 1, dim))
        self.squared_widths = np.empty(self.met.shape[:3])
        self.taken = np.empty((horizon, episodes + 1, dim))

    def _plan(self):
        """Return every member's weights [H, d, m]."""
        normals = draw_normals(self.rng, (len(self.fit.root), MEMBERS), BETA_R)
        weights = self.fit.root @ normals + self.fit.estimate[:, None]
        weights, stored = weights.reshape(self.horizon, -1, MEMBERS), slice(self.episodes)
        bonuses = BETA_P * np.sqrt(self.squared_widths[:, :, stored, None])
        for step in range(self.horizon - 1, 0, -1):
            q = self.met[step, :, stored] @ weights[step]
            q += bonuses[step]
            values, limit = np.maximum.reduce(q), BETA_CLIP * (self.horizon - step)
            np.minimum(np.maximum(values, -limit, out=values), limit, out=values)
            weights[step - 1] += self.inverses[step - 1] @ (self.taken[step - 1, stored].T @ values)
        return weights

    def act(self, step, state):
        self.met[step, :, self.episodes] = features = self.function(state)
        squared_widths = np.vecdot(features.dot(self.inverses[step]), features)
        self.squared_widths[step, :, self.episodes] = squared_widths
        bonus = BETA_P * np.sqrt(squared_widths)
        if step == 0:
            weights = self._plan()
            member = (features.dot(weights[0]) + bonus[:, None]).max(axis=0).argmax()
            self.weights = weights[:, :, member].copy()
        action = int((features.dot(self.weights[step]) + bonus).argmax())
        self.taken[step, self.episodes] = features[action]
        return action

    def observe(self, states, actions, total_reward, ended=False):
        taken, self.episodes = self.taken[:, self.episodes], self.episodes + 1
        row, stored = taken.ravel(), slice(self.episodes)
        direction, growth = potter_step(self.fit.root, row.dot(self.fit.root))
        self.fit.estimate += direction * ((total_reward - row.dot(self.fit.estimate)) / growth)
        directions = add_outer_products(self.inverses, taken)[:, None]
        self.squared_widths[:, :, stored] -= np.matvec(self.met[:, :, stored], directions) ** 2


class Hosted(TableRun):
    """Plays `parameters["learner"]`, which has the methods that `abfsim.PythonLearner` asks for."""

    def play_episode(self):
        learner = self.parameters["learner"]
        policy = learner.policy(START_STATE)
        pairs, next_states = self._roll_out(policy.item)
        states = np.concatenate([[START_STATE], next_states])
        total = np.count_nonzero(self._draw_rewards(pairs))
        learner.observe(states, pairs // self.n_states, total)
        return self._regret(policy)


def fit_log(states, actions, totals, shape, tied, beta=0.3):
    """Return PARTED's actions [H, S], with ridges of 1, for a log whose episodes have H steps."""
    horizon, n_states, n_actions = shape
    groups, n_pairs = 1 if tied else horizon, n_states * n_actions
    states = states.reshape(-1, horizon)
    cells = actions.reshape(-1, horizon) * n_states + states
    if not tied:
        cells += np.arange(horizon) * n_pairs
    n_cells = groups * n_pairs
    rows, gram = visit_counts(cells.ravel(), np.full(len(totals), horizon), n_cells)
    gram[np.diag_indices(n_cells)] += 1.0
    upper = cholesky(gram, overwrite_a=True, check_finite=False)
    rewards = cho_solve((upper, False), rows.T @ totals, check_finite=False)
    rewards -= beta / np.sqrt(1 + np.bincount(cells.ravel(), minlength=n_cells))

    outcomes = (cells[:, :-1] * n_states + states[:, 1:]).ravel()
    counts = np.bincount(outcomes, minlength=n_cells * n_states).reshape(groups, n_pairs, -1)
    ridged_visits = 1 + counts.sum(axis=2)
    q = np.empty((horizon, n_pairs))
    q[:] = rewards.reshape(groups, -1) - beta / np.sqrt(ridged_visits)
    q[-1] = rewards[-n_pairs:]  # nothing follows the last step
    p_hat = list(counts / ridged_visits[..., None]) * (horizon // groups)
    return back_up(q, p_hat, n_states, -BETA_CLIP, BETA_CLIP).argmax(axis=1)

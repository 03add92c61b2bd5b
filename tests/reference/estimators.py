"""Ridge regressions of the rewards on sums of features, and of the transitions on features."""

import functools

import numpy as np
from scipy.linalg import eigh

ENDED = -1


def one_hot_features(n_states, n_actions):
    return np.eye(n_states * n_actions).reshape(n_states, n_actions, -1)


def gram_matrix(rows, ridge, counts=1):
    return ridge * np.eye(rows.shape[1]) + (counts * rows.T) @ rows


def norm(vectors, matrix):
    """sqrt(x' M x) for each x along the last axis."""
    return np.sqrt(((vectors @ matrix) * vectors).sum(axis=-1))


def log_det(matrix):
    return np.linalg.slogdet(matrix)[1]


def has_grown(log_det_now, log_det_then, factor):
    """Whether a determinant grew by `factor`. One-hot ones do so exactly, hence the margin."""
    return log_det_now - log_det_then > np.log(factor) - 1e-9


def movement(added, gram):
    """The largest eigenvalue of gram^-1 added: the most that any direction has grown by."""
    return eigh(added, gram, eigvals_only=True)[-1]


def count_movement(added, counts):
    """The same for counts with no ridge, where a first visit is infinite growth."""
    if added[counts == 0].any():
        return np.inf
    return np.max(added[counts > 0] / counts[counts > 0], initial=0.0)


def has_reached(movements, limit):
    """Whether any has. One-hot movements reach a limit exactly, hence the margin."""
    return bool(np.max(movements) >= limit - 1e-9)


def until_the_next_transition(method):
    """Remembers a method's array for each step, since every member asks for the same one."""

    @functools.wraps(method)
    def remembered(self, h):
        key = method, h, self.ridge_p
        if key not in self.remembered:
            self.remembered[key] = method(self, h)
            self.remembered[key].setflags(write=False)
        return self.remembered[key]

    return remembered


class Estimators:
    """Keeps every regression row, and computes whatever is asked for from all of them."""

    def __init__(self, features, horizon, *, ridge_r=1.0, ridge_p=1.0, tied=False, segments=1):
        self.features = np.asarray(features, float)
        self.n_states, self.n_actions, self.dimension = self.features.shape
        self.horizon, self.tied, self.segments = horizon, tied, segments
        self.ridge_r, self.ridge_p = ridge_r, ridge_p
        self.groups = 1 if tied else horizon
        self.reward_rows = np.empty((0, self.groups * self.dimension))
        self.reward_targets = np.empty(0)
        self.reward_counts = np.empty(0)
        self.transitions = np.empty((0, 5), int)  # (group, state, action, next state, count)
        self.remembered = {}

    def group(self, h):
        return 0 if self.tied else h

    def observe(self, states, actions, sums, count=1):
        """Take `count` episodes with this trajectory, whose segment sums add up to `sums`."""
        self.observe_rewards(states, actions, sums, count)
        self.observe_transitions(states, actions, count)

    def observe_rewards(self, states, actions, sums, count=1):
        for segment, total in zip(range(self.segments), sums, strict=True):
            row = self.trajectory_features(states, actions, self.segment_steps(segment))
            self.reward_rows = np.vstack([self.reward_rows, row])
            self.reward_targets = np.append(self.reward_targets, total)
            self.reward_counts = np.append(self.reward_counts, count)

    def observe_transitions(self, states, actions, count=1):
        steps = [(self.group(h), states[h], a, states[h + 1], count) for h, a in enumerate(actions)]
        self.transitions = np.vstack([self.transitions, *steps])
        self.remembered = {}

    def segment_steps(self, segment):
        first = segment * self.horizon // self.segments
        return range(first, (segment + 1) * self.horizon // self.segments)

    def trajectory_features(self, states, actions, steps=None):
        """The features of `steps` (all by default), each added into its group: [G * d]."""
        blocks = np.zeros((self.groups, self.dimension))
        for h, action in enumerate(actions):
            if steps is None or h in steps:
                blocks[self.group(h)] += self.features[states[h], action]
        return blocks.ravel()

    def reward_gram(self):
        """Lambda, [G * d, G * d]."""
        return gram_matrix(self.reward_rows, self.ridge_r, self.reward_counts)

    def reward_gram_since(self, first_row):
        """What the rows from `first_row` on have added to Lambda."""
        return gram_matrix(self.reward_rows[first_row:], 0, self.reward_counts[first_row:])

    def reward_estimate(self):
        """theta-hat, [G, d]."""
        theta = np.linalg.solve(self.reward_gram(), self.reward_rows.T @ self.reward_targets)
        return theta.reshape(self.groups, self.dimension)

    def transitions_at(self, h):
        """The states, actions, next states and counts that step h learns from."""
        return self.transitions[self.transitions[:, 0] == self.group(h), 1:].T

    @until_the_next_transition
    def transition_gram(self, h):
        """Lambda_h, [d, d]."""
        states, actions, _, counts = self.transitions_at(h)
        return gram_matrix(self.features[states, actions], self.ridge_p, counts)

    def transition_grams(self):
        """Every distinct Lambda_h, [G, d, d]."""
        return np.array([self.transition_gram(h) for h in range(self.groups)])

    def transition_movements(self, earlier_grams):
        """The movement of every distinct Lambda_h since it was as in `earlier_grams`, [G]."""
        pairs = zip(self.transition_grams(), earlier_grams, strict=True)
        return np.array([movement(now - earlier, earlier) for now, earlier in pairs])

    @until_the_next_transition
    def transition_model(self, h):
        """psi-hat_h, [d, S + 1], with ENDED last."""
        sums = np.tensordot(self.features, self.transition_counts(h), axes=[(0, 1), (0, 1)])
        return np.linalg.solve(self.transition_gram(h), sums)

    def transition_estimate(self, h, next_values):
        """psi-hat_h V, [d], for V given as [S + 1]."""
        return self.transition_model(h) @ next_values

    def mean_next_value(self, h, next_values):
        _, _, next_states, counts = self.transitions_at(h)
        return (counts * next_values[next_states]).sum() / max(counts.sum(), 1)

    @until_the_next_transition
    def uncertainty(self, h):
        """The norm of every feature vector under the inverse of Lambda_h, [S, A]."""
        return norm(self.features, np.linalg.inv(self.transition_gram(h)))

    @until_the_next_transition
    def transition_counts(self, h):
        """[S, A, S + 1], with ENDED last."""
        counts = np.zeros((self.n_states, self.n_actions, self.n_states + 1))
        *outcomes, repeats = self.transitions_at(h)
        np.add.at(counts, tuple(outcomes), repeats)
        return counts

    def visits(self, h):
        """n, [S, A]."""
        return self.transition_counts(h).sum(axis=2)

    @until_the_next_transition
    def empirical_transitions(self, h):
        """P-hat = counts / max(n, 1), [S, A, S + 1]: an untried pair leads nowhere."""
        return self.transition_counts(h) / np.maximum(self.visits(h), 1)[..., None]

    def count_uncertainty(self, h):
        """1 / sqrt(max(n, 1)), [S, A]."""
        return 1 / np.sqrt(np.maximum(self.visits(h), 1))

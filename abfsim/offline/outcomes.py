"""The reward regression of a log, on features of (x, a, x′)."""

import numpy as np
import scipy.sparse
from scipy.sparse import spmatrix

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import ENDED, UNKNOWN, ending

from .estimators import Regression, ridge_fit, selection, visit_matrix
from .log import Log, has_ended, last_states_of, numbered


class LoggedOutcomes:
    """The outcomes (x, a, x′) that a log has. `cells` has each step's group · `pairs` + pair."""

    def __init__(self, log: Log, cells: Ints, pairs: int) -> None:
        self.pairs, self.width = pairs, 2 * len(log.state_labels) + 2
        width = self.width
        keys, outcomes = numbered(cells * width + arrivals_of(log) % width)
        self.tried, self.owners = numbered(keys // width)
        # A last step whose next state is unknown takes φ̄, unless its pair has no other outcome.
        # If flags say that it did not end, it is no fair draw of the outcomes, and is one itself.
        is_kept = (keys % width != UNKNOWN % width) | (np.bincount(self.owners)[self.owners] == 1)
        is_kept |= log.ended is not None
        self.keys, self.owner = keys[is_kept], self.owners[is_kept]
        self.counts = np.bincount(outcomes)[is_kept]
        self.rows = np.where(is_kept, np.cumsum(is_kept) - 1, len(self.owner) + self.owners)
        self.visits = visit_matrix(outcomes, log.lengths, len(keys))

    def features(self, form: str) -> tuple[spmatrix, spmatrix, Floats]:
        """φ of each outcome that is kept, φ̄ of each pair, and the φ of each column of `visits`."""
        owner, counts = self.owner, self.counts
        features = _features(self.keys, self.width, self.pairs, form)
        shares = (counts / np.bincount(owner, counts)[owner], (owner, np.arange(len(owner))))
        means = scipy.sparse.csr_matrix(shares) @ features
        return features, means, scipy.sparse.vstack([features, means], format="csr")[self.rows]


def fit_outcome_rewards(
    log: Log, cells: Ints, totals: Floats, shape: tuple[int, int], form: str, ridge: float
) -> tuple[Floats, Regression]:
    """r̂ = φ̄ᵀθ̂ [groups, S·A], where φ̄ is the mean of a pair's φ, and what was fitted."""
    logged = LoggedOutcomes(log, cells, shape[1])
    visits, tried, owner, counts = logged.visits, logged.tried, logged.owner, logged.counts
    features, means, embedding = logged.features(form)
    theta = ridge_fit(visits, embedding, totals, ridge)
    rewards = np.zeros(shape)
    rewards.flat[tried] = means @ theta
    # φ̄ is a mean over the outcomes that the log happens to have.
    scatter = np.bincount(owner, counts * (features @ theta - rewards.flat[tried][owner]) ** 2)
    places, variances = selection(tried, rewards.size), scatter / np.bincount(owner, counts) ** 2
    regression = Regression(visits, embedding, totals, places @ means, places @ variances)
    return rewards, regression


def arrivals_of(log: Log) -> Ints:
    """Each step's next state. A last one is an `ending`, ENDED or UNKNOWN, as in an `Episode`."""
    ended, states = has_ended(log), last_states_of(log)
    last = np.where(ended, ending(states), states)
    last = np.where(states < 0, np.where(ended, ENDED, UNKNOWN), last)
    arrivals = np.append(log.states[1:], 0).astype(np.int64)
    arrivals[np.cumsum(log.lengths) - 1] = last
    return arrivals


def _features(keys: Ints, width: int, pairs: int, form: str) -> spmatrix:
    """Each outcome's φ. One whose next state is not logged has a column of its own."""
    cells, arrivals = np.divmod(keys, width)
    is_apart = np.isin(arrivals - width, (ENDED, UNKNOWN)) | (form == "outcome")
    kinds = (
        (keys, is_apart),
        (cells, ~is_apart & (form == "additive")),
        (cells // pairs * width + arrivals, ~is_apart),
    )
    pieces = []
    for names, applies in kinds:
        used, columns = np.unique(names[applies], return_inverse=True)
        entries = (np.ones(len(columns)), (np.flatnonzero(applies), columns))
        pieces.append(scipy.sparse.csr_matrix(entries, (len(keys), len(used))))
    return scipy.sparse.hstack(pieces, format="csr")

"""Finding out from a log's totals what its rewards depend on, and whether the step is among it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import spmatrix

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import ENDED, UNKNOWN

from .estimators import gram_matrix, selection
from .likeness import Tally, means_differ, outcomes_differ
from .log import Log, steps_of
from .outcomes import LoggedOutcomes, arrivals_of
from .standard_errors import Span

# A form too large costs only precision, and one too small is biased. The test against `additive`
# is the more lenient, since a reward for arriving shows only at the two ends of an episode.
_LEVELS = {"additive": 0.05, "outcome": 0.01}
# A reward for each outcome is tried up to so many, since that fit takes seconds. Beyond them
# `additive` stands in. Untied, its mean rewards are right in any case, since what it leaves over
# has the mean 0 given the pair, and given the next state. Tied, they need not be.
_MOST_OUTCOMES = 4000
_STEPS_DIFFER = "its steps differ"
_ROUNDING = 1e-20  # of Σ v²
_SINGLE_PRECISION = 1e-5  # of the largest total, which is a sum of rounded rewards


class _Fit(NamedTuple):
    """What an F-test needs of one form's least-squares fit."""

    residuals: Floats  # of least squares
    rank: int


def find_form(log: Log, cells: Ints, pairs: int) -> tuple[str, list[str]]:
    """The simplest `reward_features` that no larger form fits clearly better, and those forms."""
    logged = LoggedOutcomes(log, cells, pairs)
    totals = log.totals / (np.abs(log.totals).max() or 1.0)
    embeddings = {form: logged.features(form)[2] for form in ("next-state", "additive", "outcome")}
    embeddings["pair"] = selection(logged.owners, len(logged.tried)).T.tocsr()
    fits = {
        form: _least_squares(logged.visits, embedding, totals)
        for form, embedding in embeddings.items()
        if form != "outcome" or embedding.shape[1] <= _MOST_OUTCOMES
    }

    def larger(form: str) -> list[str]:
        containing = {"additive": ["outcome"], "outcome": []}.get(form, ["additive", "outcome"])
        return [other for other in containing if other in fits]

    standing = [
        form
        for form in ("pair", "next-state", "additive", "outcome")
        if all(
            _p_value(fits[form], fits[other], totals) >= _LEVELS[other] for other in larger(form)
        )
    ]
    form, additive = standing[0], fits["additive"].rank
    if standing[:2] == ["pair", "next-state"] and fits["pair"].rank < additive < len(totals):
        form = "additive"  # the totals cannot tell the two apart, so neither is assumed
    return form, larger(form)


def against_tying(log: Log, has_features: bool, fits_outcomes: bool = False) -> str | None:
    """What the log shows against `tied`, in where the pairs lead or in what they pay.

    The rewards are fitted in their largest form, so that no other misfit is blamed on the step.
    With features and too many pairs for that, only the transitions are tested.
    """
    actions, steps = len(log.action_labels), steps_of(log)
    tally = Tally.of(pairs := log.states * actions + log.actions, steps, ways := arrivals_of(log))
    early = tally.only(tally.steps < log.horizon - 1)
    # Ends are tested apart, since a step that was cut off shows only that it was none.
    is_end = (early.outcomes != UNKNOWN) & (early.outcomes <= ENDED)
    ends = Tally(early.pairs, early.steps, is_end, early.counts)
    if outcomes_differ(ends) or outcomes_differ(early.only(early.outcomes >= 0)):
        return _STEPS_DIFFER
    logged = LoggedOutcomes(log, pairs, len(log.state_labels) * actions)
    if has_features and len(logged.tried) > _MOST_OUTCOMES:
        return None
    form = "outcome" if fits_outcomes or len(logged.keys) <= _MOST_OUTCOMES else "additive"
    totals = log.totals / (np.abs(log.totals).max() or 1.0)
    residuals = _least_squares(logged.visits, logged.features(form)[2], totals).residuals
    if np.abs(residuals).max() < _SINGLE_PRECISION:
        return None
    # The fit's own error carries the noise of all totals into the residuals of noiseless ones.
    misfit = np.repeat(residuals, log.lengths), float(residuals.var())
    if form == "additive" and means_differ(pairs, ways % logged.width, *misfit):
        return "its rewards depend on more outcomes than a tied fit tries by itself"
    return _STEPS_DIFFER if means_differ(pairs, steps, *misfit) else None


def _least_squares(visits: spmatrix, embedding: spmatrix, totals: Floats) -> _Fit:
    whitener, residuals = Span.of(gram_matrix(visits, embedding)).whitener, totals
    for _ in range(2):  # the second pass removes the rounding of the first
        step = whitener @ (whitener.T @ (embedding.T @ (visits.T @ residuals)))
        residuals = residuals - visits @ (embedding @ step)
    return _Fit(residuals, whitener.shape[1])


def _p_value(fit: _Fit, larger: _Fit, totals: Floats) -> float:
    """Of Fisher's F-test."""
    from scipy.special import fdtrc

    added, freedom = larger.rank - fit.rank, len(totals) - larger.rank
    if min(added, freedom) <= 0:
        return 1.0
    squares, least = (float(own.residuals @ own.residuals) for own in (fit, larger))
    noise = max(least, _ROUNDING * float(totals @ totals), 1e-300) / freedom
    return fdtrc(added, freedom, max(squares - least, 0.0) / added / noise)
